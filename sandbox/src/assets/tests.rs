use std::{
    fs,
    io::{Cursor, Write},
    os::unix::fs::PermissionsExt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use aws_lc_rs::digest::{SHA256, digest};
use indicatif::ProgressDrawTarget;
use reqwest::Url;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use super::*;

const PROGRAM: &[u8] = b"the program";

fn tar() -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for path in ["bin/other", "bin/tool"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(PROGRAM.len() as u64);
        tar.append_data(&mut header, path, PROGRAM).unwrap();
    }
    tar.into_inner().unwrap()
}

fn pin(file: &'static str, archive: Vec<u8>) -> (Package, Vec<u8>) {
    let sha256 = hex::encode(digest(&SHA256, &archive)).leak();
    (Package { file, sha256, bytes: archive.len() as u64, programs: &["tool"] }, archive)
}

fn conda() -> (Package, Vec<u8>) {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("pkg-tool-1.0.tar.zst", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(&zstd::encode_all(tar().as_slice(), 0).unwrap()).unwrap();
    pin("tool-1.0.conda", zip.finish().unwrap().into_inner())
}

fn tar_bz2() -> (Package, Vec<u8>) {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(&tar()).unwrap();
    pin("tool-1.0.tar.bz2", encoder.finish().unwrap())
}

fn response(status: &str, length: usize, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n").as_bytes(), body].concat()
}

fn whole(body: &[u8]) -> Vec<u8> {
    response("200 OK", body.len(), body)
}

/// Answers every request with these bytes and hangs up. Also returns the count of requests.
async fn serve(response: Vec<u8>) -> (Url, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap()).parse().unwrap();
    let requests = Arc::new(AtomicUsize::new(0));
    let count = requests.clone();
    tokio::spawn(async move {
        loop {
            let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
            while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
            count.fetch_add(1, Ordering::SeqCst);
            lines.get_mut().write_all(&response).await.unwrap();
        }
    });
    (url, requests)
}

async fn fetch(package: Package, source: &Url, cache: &Path) -> Result<PathBuf> {
    fetch::cached(package, source, cache, &MultiProgress::with_draw_target(ProgressDrawTarget::hidden())).await
}

fn files(dir: &Path) -> Vec<String> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[tokio::test]
async fn both_formats_yield_the_wanted_program_and_no_other() {
    for (package, archive) in [conda(), tar_bz2()] {
        let cache = tempfile::tempdir().unwrap();
        let home = fetch(package, &serve(whole(&archive)).await.0, cache.path()).await.unwrap();
        assert_eq!(files(&home), ["tool"]);
        assert_eq!(fs::read(home.join("tool")).unwrap(), PROGRAM);
        assert_ne!(home.join("tool").metadata().unwrap().permissions().mode() & 0o100, 0);
    }
}

#[tokio::test]
async fn a_bad_download_leaves_nothing_and_the_next_one_succeeds() {
    let (package, archive) = conda();
    let mut corrupt = archive.clone();
    corrupt[50] ^= 1;
    let cases = [
        (response("200 OK", archive.len(), &archive[..100]), "end of file"),
        (whole(&corrupt), "not the pinned"),
        (whole(&archive.repeat(2)), "longer than the pinned"),
        (response("404 Not Found", 0, b""), "404"),
    ];
    let cache = tempfile::tempdir().unwrap();
    for (response, cause) in cases {
        let error = format!("{:#}", fetch(package, &serve(response).await.0, cache.path()).await.unwrap_err());
        assert!(error.contains(cause) && error.contains(package.file), "{error}");
        assert!(files(&home(package, cache.path())).is_empty());
    }
    let home = fetch(package, &serve(whole(&archive)).await.0, cache.path()).await.unwrap();
    assert_eq!(fs::read(home.join("tool")).unwrap(), PROGRAM);
}

#[tokio::test]
async fn what_an_interrupted_unpacking_left_is_replaced() {
    let ((package, archive), cache) = (conda(), tempfile::tempdir().unwrap());
    let home = home(package, cache.path());
    fs::create_dir(&home).unwrap();
    fs::write(home.join("tool.partial"), PROGRAM.repeat(2)).unwrap();
    fetch(package, &serve(whole(&archive)).await.0, cache.path()).await.unwrap();
    assert_eq!(files(&home), ["tool"]);
    assert_eq!(fs::read(home.join("tool")).unwrap(), PROGRAM);
}

#[tokio::test]
async fn concurrent_and_later_fetches_share_one_download() {
    let ((package, archive), cache) = (conda(), tempfile::tempdir().unwrap());
    let (source, requests) = serve(whole(&archive)).await;
    futures::future::try_join_all((0..4).map(|_| fetch(package, &source, cache.path()))).await.unwrap();
    fetch(package, &source, cache.path()).await.unwrap();
    assert_eq!(requests.load(Ordering::SeqCst), 1);
}

#[test]
fn a_supplied_folder_must_hold_every_program() {
    let dir = tempfile::tempdir().unwrap();
    for program in ["etcd", "kube-apiserver", "kubectl"] {
        fs::write(dir.path().join(program), PROGRAM).unwrap();
    }
    assert!(supplied(dir.path()).unwrap_err().to_string().contains("has no kube-controller-manager"));
    fs::write(dir.path().join("kube-controller-manager"), PROGRAM).unwrap();
    assert_eq!(supplied(dir.path()).unwrap().etcd, dir.path().join("etcd"));
}

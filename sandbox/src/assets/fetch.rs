//! Downloading a package into the cache. A program gets its name there only when it is verified and whole.

use std::{
    fs::File,
    io::{Seek, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::Url;
use tokio::task::spawn_blocking;

use super::{ASSETS_VARIABLE, Package, home, unpack::unpack};
use crate::{folder::create_private_dir, report::note};

const SILENCE_DEADLINE: Duration = Duration::from_secs(60);

/// The folder that holds the package's programs.
pub(super) async fn cached(package: Package, source: &Url, cache: &Path, bars: &MultiProgress) -> Result<PathBuf> {
    let home = home(package, cache);
    let is_complete = || package.programs.iter().all(|program| home.join(program).is_file());
    if is_complete() {
        return Ok(home);
    }
    bars.suspend(|| note(&format!("Fetching {} ({} MB), once", package.name(), package.bytes / 1_000_000)));
    create_private_dir(&home)?;
    // Whoever comes second waits here, and then finds the work done.
    let turn = File::open(&home)?;
    let turn = spawn_blocking(move || turn.lock().map(|()| turn)).await??;
    if is_complete() {
        return Ok(home);
    }
    let style = ProgressStyle::with_template("{msg:38} {wide_bar} {bytes:>10} of {total_bytes:10}")?;
    let bar = ProgressBar::new(package.bytes).with_style(style).with_message(package.name());
    let bar = bars.add(bar.with_finish(ProgressFinish::AndClear));
    let url = source.join(package.file)?;
    let archive = download(package, &url, &home, &bar).await.with_context(|| {
        format!("cannot download {url} (try again, or set {ASSETS_VARIABLE} to a folder with the programs)")
    })?;
    spawn_blocking(move || {
        let _turn = turn;
        unpack(package, archive, &home).with_context(|| format!("cannot unpack into {}", home.display()))?;
        Ok(home)
    })
    .await?
}

/// The file has no name, so nothing is left of it however this process ends.
async fn download(package: Package, url: &Url, dir: &Path, bar: &ProgressBar) -> Result<File> {
    nave_common::process::install_crypto();
    let client = reqwest::Client::builder().connect_timeout(SILENCE_DEADLINE).read_timeout(SILENCE_DEADLINE);
    // The tests' server is on loopback, where no proxy could reach it.
    let client = if cfg!(test) { client.no_proxy() } else { client };
    let answer = client.build()?.get(url.clone()).send().await.and_then(reqwest::Response::error_for_status);
    let mut response = answer.map_err(reqwest::Error::without_url)?;
    let (mut file, mut hash) = (tempfile::tempfile_in(dir)?, digest::Context::new(&digest::SHA256));
    let mut received = 0;
    while let Some(chunk) = response.chunk().await? {
        received += chunk.len() as u64;
        ensure!(received <= package.bytes, "it is longer than the pinned {} bytes", package.bytes);
        hash.update(&chunk);
        file.write_all(&chunk)?;
        bar.set_position(received);
    }
    let sha256 = hex::encode(hash.finish());
    ensure!(sha256 == package.sha256, "its SHA-256 is {sha256}, not the pinned {}", package.sha256);
    file.rewind()?;
    Ok(file)
}

//! Taking programs out of conda's two package formats.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use anyhow::{Result, bail};

use super::Package;

pub(super) fn unpack(package: Package, archive: File, home: &Path) -> Result<()> {
    if package.file.ends_with(".tar.bz2") {
        return extract(package, bzip2::read::BzDecoder::new(archive), home);
    }
    let mut zip = zip::ZipArchive::new(archive)?;
    let content = zip.by_name(&format!("pkg-{}.tar.zst", package.name()))?;
    extract(package, zstd::Decoder::new(content)?, home)
}

fn extract(package: Package, tar: impl Read, home: &Path) -> Result<()> {
    let mut wanted = package.programs.to_vec();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?;
        if let Some(index) = wanted.iter().position(|program| path == Path::new("bin").join(program)) {
            install(&mut entry, &home.join(wanted.swap_remove(index)))?;
        }
        if wanted.is_empty() {
            return Ok(());
        }
    }
    bail!("{} has no {}", package.file, wanted.join(" and no "))
}

/// What an interrupted attempt left under the temporary name is overwritten by the next.
fn install(content: &mut impl Read, program: &Path) -> io::Result<()> {
    let partial = program.with_extension("partial");
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o755).open(&partial)?;
    io::copy(content, &mut file)?;
    file.sync_all()?;
    drop(file);
    fs::rename(partial, program)
}

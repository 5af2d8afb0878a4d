//! Taking, locking and clearing a sandbox's folder, which may also hold files that are not ours.
//!
//! The marker file says what is ours. Once it exists, `bin/` and `logs/` are. While it is not empty, so is everything
//! that `down` removes. It is also the lock.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use crate::{Layout, Part, settings::absent};

const MARKER_TEXT: &[u8] = b"A Nave sandbox is up in this folder. `nave sandbox down` removes it.\n";

/// Sole use of a folder, for `up` and `down`.
pub struct Folder {
    layout: Layout,
    marker: File,
}

impl Folder {
    /// Creates the folder if need be.
    pub fn take(layout: &Layout) -> Result<Self> {
        create_private_dir(layout.dir())?;
        // Looking for the marker second is what makes this right when another `up` is filling the folder.
        let vacant = ensure_vacant([layout.bin(), layout.logs()].into_iter().chain(disposable(layout)));
        if !layout.marker().exists() {
            vacant?;
        }
        let marker = File::options().create(true).append(true).mode(0o600).open(layout.marker());
        Self::lock(layout, marker.with_context(|| format!("cannot write in {}", layout.dir().display()))?)
    }

    /// `None` when no sandbox was ever there.
    pub fn take_existing(layout: &Layout) -> Result<Option<Self>> {
        open_marker(layout)?.map(|marker| Self::lock(layout, marker)).transpose()
    }

    fn lock(layout: &Layout, marker: File) -> Result<Self> {
        explain_lock(layout, marker.try_lock())?;
        Ok(Self { layout: layout.clone(), marker })
    }

    pub fn holds_sandbox(&self) -> Result<bool> {
        Ok(self.marker.metadata()?.len() > 0)
    }

    /// Makes the empty subfolders of a new sandbox, and drops the logs of the last one.
    pub fn furnish(&self) -> Result<()> {
        let layout = &self.layout;
        ensure_vacant(disposable(layout))?;
        (&self.marker).write_all(MARKER_TEXT)?;
        for dir in [layout.bin(), layout.logs(), layout.run(), layout.state(), layout.guests()] {
            create_private_dir(&dir)?;
        }
        remove(&layout.all_ordered_logs())?;
        Part::all().into_iter().try_for_each(|part| remove(&layout.log(part)))
    }

    /// Removes all that the sandbox made but its logs.
    pub fn clear(&self) -> Result<()> {
        if self.holds_sandbox()? {
            disposable(&self.layout).iter().try_for_each(|path| remove(path))?;
            self.marker.set_len(0)?;
        }
        Ok(())
    }
}

/// Keeps `up` and `down` away until the result is dropped. Commands on single parts can run side by side.
pub fn share(layout: &Layout) -> Result<File> {
    let marker = open_marker(layout)?.with_context(|| absent(layout))?;
    explain_lock(layout, marker.try_lock_shared())?;
    ensure!(marker.metadata()?.len() > 0, absent(layout));
    Ok(marker)
}

fn disposable(layout: &Layout) -> [PathBuf; 5] {
    [layout.kubeconfig(), layout.kubectl(), layout.state(), layout.guests(), layout.run()]
}

fn ensure_vacant(paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    match paths.into_iter().find(|path| path.symlink_metadata().is_ok()) {
        Some(path) => {
            bail!("{} is in the way and is not a sandbox's: move it, or choose another --dir", path.display())
        }
        None => Ok(()),
    }
}

fn open_marker(layout: &Layout) -> Result<Option<File>> {
    match File::options().append(true).open(layout.marker()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some).with_context(|| format!("cannot open the sandbox in {}", layout.dir().display())),
    }
}

fn explain_lock(layout: &Layout, attempt: Result<(), TryLockError>) -> Result<()> {
    let dir = layout.dir().display();
    match attempt {
        Err(TryLockError::WouldBlock) => {
            bail!("another `nave sandbox` command is at work in {dir}: wait for it, or choose another --dir")
        }
        attempt => attempt.with_context(|| format!("cannot lock {dir}")),
    }
}

pub fn create_private_dir(dir: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    created.with_context(|| format!("cannot create the folder {}", dir.display()))
}

/// Only the user can read the file, and nobody sees half of it.
pub fn write_private(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(content.as_ref())?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Removes a file or a whole folder, if it is there. Links are never followed.
pub fn remove(path: &Path) -> Result<()> {
    let removed = path
        .symlink_metadata()
        .and_then(|found| if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) });
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn scratch() -> (tempfile::TempDir, Layout) {
        let dir = tempfile::tempdir().unwrap();
        let layout = Layout::new(dir.path());
        (dir, layout)
    }

    #[test]
    fn clearing_keeps_the_logs_and_the_users_files() {
        let (dir, layout) = scratch();
        fs::write(dir.path().join("notes"), "mine").unwrap();
        let folder = Folder::take(&layout).unwrap();
        folder.furnish().unwrap();
        let kept = [layout.log(Part::Controller), layout.bin().join("helm")];
        let gone = [layout.kubeconfig(), layout.kubectl(), layout.settings_file(), layout.pid_file(Part::Controller)];
        kept.iter().chain(&gone).for_each(|path| write_private(path, "x").unwrap());
        folder.clear().unwrap();
        assert!(kept.iter().all(|path| path.exists()) && dir.path().join("notes").exists());
        assert!(!gone.iter().any(|path| path.exists()));
        folder.marker.unlock().unwrap();
        assert!(share(&layout).unwrap_err().to_string().contains("no sandbox is up"));
    }

    #[test]
    fn a_users_file_under_one_of_our_names_is_refused_and_untouched() {
        for name in ["kubeconfig", "bin", "logs", "run", "state", "guests"] {
            let (dir, layout) = scratch();
            fs::write(dir.path().join(name), "mine").unwrap();
            let refusal = Folder::take(&layout).err().unwrap().to_string();
            assert!(refusal.contains(name), "{refusal}");
            assert!(Folder::take_existing(&layout).unwrap().is_none());
            assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
        }
    }

    #[test]
    fn what_the_user_puts_there_after_down_is_not_ours() {
        let (_dir, layout) = scratch();
        let folder = Folder::take(&layout).unwrap();
        folder.furnish().unwrap();
        folder.clear().unwrap();
        fs::write(layout.kubeconfig(), "mine").unwrap();
        assert!(folder.furnish().is_err());
        folder.clear().unwrap();
        assert_eq!(fs::read_to_string(layout.kubeconfig()).unwrap(), "mine");
    }

    #[test]
    fn a_taken_folder_turns_other_commands_away() {
        let (_dir, layout) = scratch();
        let _folder = Folder::take(&layout).unwrap();
        for refusal in [Folder::take(&layout).err(), Folder::take_existing(&layout).err(), share(&layout).err()] {
            assert!(refusal.unwrap().to_string().contains("another `nave sandbox` command"));
        }
    }

    #[test]
    fn other_users_can_read_nothing() {
        let (dir, _) = scratch();
        let layout = Layout::new(dir.path().join("new"));
        Folder::take(&layout).unwrap().furnish().unwrap();
        write_private(&layout.kubeconfig(), "secret").unwrap();
        for path in [layout.dir().to_owned(), layout.state(), layout.logs(), layout.guests(), layout.kubeconfig()] {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
        }
    }
}

//! A file is replaced only by a complete new one.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::{Error, Result};

/// New contents, written beside their file. Dropping it leaves that file as it was.
pub struct Replacement {
    /// With links followed, so that they stay links.
    target: PathBuf,
    file: File,
    state: State,
}

enum State {
    /// The target is a device or a pipe, which is written directly.
    Direct,
    Named(TempPath),
    /// The file has no name yet, so not even a kill leaves it behind.
    #[cfg(target_os = "linux")]
    Nameless,
}

impl Replacement {
    pub fn write(path: &Path, contents: &[u8]) -> Result<Replacement> {
        let write = || Replacement::new(path).and_then(|new| new.file().write_all(contents).map(|()| new));
        write().map_err(|error| Error::from(error).during("write", path))
    }

    /// It starts empty.
    pub(crate) fn new(path: &Path) -> io::Result<Replacement> {
        let existing = fs::metadata(path).ok();
        let target = match &existing {
            Some(file) if file.is_dir() => return Err(ErrorKind::IsADirectory.into()),
            Some(file) if file.permissions().readonly() => return Err(ErrorKind::PermissionDenied.into()),
            Some(file) if !file.is_file() => {
                return Ok(Replacement { target: path.into(), file: File::create(path)?, state: State::Direct });
            }
            Some(_) => fs::canonicalize(path)?,
            None => {
                let path = std::path::absolute(path)?;
                let (folder, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidFilename)?;
                fs::canonicalize(folder)?.join(name)
            }
        };
        let (file, state) = create_beside(&target)?;
        if let Some(old) = existing {
            file.set_permissions(old.permissions())?;
        }
        Ok(Replacement { target, file, state })
    }

    pub(crate) fn target(&self) -> &Path {
        &self.target
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    /// Where the new file is, unless the target is a device or a pipe.
    pub(crate) fn folder(&self) -> Option<&Path> {
        self.target.parent().filter(|_| !matches!(self.state, State::Direct))
    }

    pub fn commit(self) -> Result<()> {
        let Replacement { target, file, state } = self;
        let name: io::Result<TempPath> = match state {
            State::Direct => return Ok(()),
            State::Named(name) => Ok(name),
            #[cfg(target_os = "linux")]
            State::Nameless => {
                use rustix::fs::{AtFlags, CWD, linkat};
                let link = |name: &Path| Ok(linkat(CWD, descriptor_path(&file), CWD, name, AtFlags::SYMLINK_FOLLOW)?);
                name_beside(&target, link).map(|((), name)| name)
            }
        };
        drop(file);
        name.and_then(|name| Ok(name.persist(&target)?)).map_err(|error| Error::from(error).during("write", &target))
    }
}

/// Made like any new file, so that it gets the usual permissions and not a temporary file's.
fn create_beside(target: &Path) -> io::Result<(File, State)> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{OFlags, open};
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let nameless = target.parent().and_then(|folder| open(folder, flags, 0o666.into()).ok()).map(File::from);
        if let Some(file) = nameless.filter(|file| descriptor_path(file).exists()) {
            return Ok((file, State::Nameless));
        }
    }
    name_beside(target, |name| File::create_new(name)).map(|(file, name)| (file, State::Named(name)))
}

fn name_beside<T>(target: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(T, TempPath)> {
    let folder = target.parent().ok_or(ErrorKind::InvalidFilename)?;
    Ok(tempfile::Builder::new().prefix(".miniptx-").make_in(folder, make)?.into_parts())
}

#[cfg(target_os = "linux")]
fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

//! Bytes that may be far more than memory holds, and then live in mapped files.

#[cfg(target_os = "linux")]
mod residence;
mod spool;

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::{MmapOptions, MmapRaw};

pub use self::spool::Spool;

#[cfg(target_os = "linux")]
const HUGE_PAGE: usize = 2 << 20;

/// A larger result is held in a temporary file.
const MOST_RESULT_IN_MEMORY: usize = 128 << 20;

/// Bytes to be filled.
pub struct Space {
    mapping: Arc<MmapRaw>,
    length: usize,
}

impl Space {
    /// A large one is a nameless file in `folder`.
    pub fn new(bytes: usize, folder: &Path) -> io::Result<Space> {
        if bytes > MOST_RESULT_IN_MEMORY {
            tempfile::tempfile_in(folder).and_then(|file| Space::in_file(&file, bytes)).map_err(|error| {
                let folder = folder.display();
                io::Error::other(format!("a result of {bytes} bytes needs a temporary file in {folder}: {error}"))
            })
        } else {
            Space::in_memory(bytes)
        }
    }

    /// It takes only as much memory as is touched.
    fn in_memory(length: usize) -> io::Result<Space> {
        let mapping = MmapOptions::new().len(length.max(1)).map_anon()?.into();
        prefer_huge_pages(&mapping);
        Ok(Space { mapping: Arc::new(mapping), length })
    }

    /// The contents of the empty `file`, which nothing else has open.
    pub fn in_file(file: &File, bytes: usize) -> io::Result<Space> {
        reserve(file, bytes as u64)?;
        let mapping = MmapRaw::map_raw(file)?;
        prefer_huge_pages(&mapping);
        Ok(Space::of_file(mapping))
    }

    fn of_file(mapping: MmapRaw) -> Space {
        let mapping = Arc::new(mapping);
        #[cfg(target_os = "linux")]
        residence::watch(&mapping);
        Space { length: mapping.len(), mapping }
    }

    pub fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: a space that is not yet `Bytes` maps memory or a file of our own, for writing. The only other user
        // of the mapping gives advice that changes no contents.
        unsafe { std::slice::from_raw_parts_mut(self.mapping.as_mut_ptr(), self.length) }
    }

    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Space {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: we never write to an input's file: an output is a new file that takes its name. As with any program
        // that maps its input, another process must not change the file meanwhile.
        unsafe { std::slice::from_raw_parts(self.mapping.as_ptr(), self.length) }
    }
}

/// The contents of a regular file.
pub fn map(file: &File) -> io::Result<Bytes> {
    Ok(Space::of_file(MmapOptions::new().map_raw_read_only(file)?).freeze())
}

/// Takes the room on the disk now. Finding it full during a store to mapped memory would end the process.
fn reserve(mut file: &File, bytes: u64) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    match rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, bytes) {
        Err(rustix::io::Errno::OPNOTSUPP) => {}
        outcome => return Ok(outcome?),
    }
    io::copy(&mut io::Read::take(io::repeat(0), bytes), &mut file).map(drop)
}

/// Small pages are only slower, but for the first few: a huge one takes long to clear, and they may be all that is used.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn prefer_huge_pages(mapping: &MmapRaw) {
    #[cfg(target_os = "linux")]
    if let Some(rest) = mapping.len().checked_sub(HUGE_PAGE) {
        let _ = mapping.advise_range(memmap2::Advice::HugePage, HUGE_PAGE, rest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_without_room_is_named_by_its_size_and_folder() {
        let folder = tempfile::tempdir().unwrap();
        let missing = folder.path().join("missing");
        let message = Space::new(1 << 30, &missing).err().unwrap().to_string();
        assert!(
            message
                .starts_with(&format!("a result of 1073741824 bytes needs a temporary file in {}:", missing.display()))
        );
    }
}

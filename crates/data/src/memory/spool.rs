//! Bytes whose number is not known until they have all been decoded.

use std::fs::File;
use std::io::{self, Write};

use memmap2::MmapRaw;

use super::Space;

/// Of what is decoded from one file.
const MOST_SPOOLED_IN_MEMORY: usize = 256 << 20;

/// Bytes that are written in order, and move to a temporary file once they are many.
pub enum Spool {
    Memory { space: Space, filled: usize },
    File(File),
}

impl Spool {
    /// One of `count` that share the memory for a file.
    pub fn one_of(count: usize) -> io::Result<Spool> {
        Ok(Spool::Memory { space: Space::in_memory(MOST_SPOOLED_IN_MEMORY / count)?, filled: 0 })
    }

    pub fn finish(self) -> io::Result<Space> {
        Ok(match self {
            Spool::Memory { space, filled } => Space { length: filled, ..space },
            Spool::File(file) => Space::of_file(MmapRaw::map_raw(&file)?),
        })
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Spool::File(file) => file.write_all(bytes),
            Spool::Memory { space, filled } if bytes.len() <= space.length - *filled => {
                space.as_mut()[*filled..][..bytes.len()].copy_from_slice(bytes);
                *filled += bytes.len();
                Ok(())
            }
            Spool::Memory { space, filled } => {
                let mut file = tempfile::tempfile()?;
                file.write_all(&space.as_mut()[..*filled])?;
                *self = Spool::File(file);
                self.append(bytes)
            }
        }
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes).map(|()| bytes.len()).map_err(|error| {
            io::Error::other(format!("{error}, in the folder for temporary files {}", std::env::temp_dir().display()))
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spool_keeps_its_bytes_when_it_moves_to_a_file() {
        let bytes: Vec<u8> = (0..250).collect();
        for length in [0, 127, 128, 129, 250] {
            let mut spool = Spool::one_of(MOST_SPOOLED_IN_MEMORY / 128).unwrap();
            bytes[..length].chunks(50).for_each(|part| spool.write_all(part).unwrap());
            assert_eq!(matches!(spool, Spool::File(_)), length > 128);
            assert_eq!(spool.finish().unwrap().freeze(), bytes[..length]);
        }
    }
}

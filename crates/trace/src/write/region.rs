//! A reserved part of a stream file, mapped where that is safe and buffered elsewhere.
//!
//! No descriptor stays open: programs close and reuse descriptors that they do not own.

#[cfg(target_os = "linux")]
use super::mapped;
use crate::platform::check_size_limit;
use std::fs::{File, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// Bytes of a file with one writer.
#[derive(Debug)]
pub enum Region {
    /// Stores reach the page cache at once, and survive a kill.
    #[cfg(target_os = "linux")]
    Mapped(mapped::Mapping),
    /// For network and copy-on-write file systems, where a store to a reserved page can still fault.
    Buffered { bytes: Vec<u8>, path: Arc<Path>, offset: u64 },
}

impl Region {
    /// Reserves `len` bytes at `offset`, which is on a page boundary.
    pub fn reserve(path: &Arc<Path>, offset: u64, len: usize) -> io::Result<Self> {
        check_size_limit(offset + len as u64)?;
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        #[cfg(target_os = "linux")]
        if mapped::is_safe(&file) {
            return mapped::Mapping::new(&file, offset, len).map(Self::Mapped);
        }
        let bytes = vec![0; len];
        write_at(&file, offset, &bytes)?;
        Ok(Self::Buffered { bytes, path: Arc::clone(path), offset })
    }

    #[inline]
    pub fn store(&mut self, at: usize, new: &[u8]) {
        match self {
            #[cfg(target_os = "linux")]
            Self::Mapped(mapping) => mapping.store(at, new),
            Self::Buffered { bytes, .. } => bytes[at..at + new.len()].copy_from_slice(new),
        }
    }

    /// Stores a word in one piece, after every earlier store.
    #[inline]
    pub fn publish(&mut self, at: usize, value: u32) {
        match self {
            #[cfg(target_os = "linux")]
            Self::Mapped(mapping) => {
                mapping.word(at).store(value.to_le(), std::sync::atomic::Ordering::Release)
            }
            Self::Buffered { bytes, .. } => bytes[at..at + 4].copy_from_slice(&value.to_le_bytes()),
        }
    }

    /// Makes sure that the file holds these ranges, writing them in order.
    pub fn flush(&self, ranges: impl IntoIterator<Item = Range<usize>>) -> io::Result<()> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Mapped(_) => Ok(()),
            Self::Buffered { bytes, path, offset } => {
                let file = OpenOptions::new().write(true).open(path)?;
                ranges.into_iter().try_for_each(|range| {
                    check_size_limit(offset + range.end as u64)?;
                    write_at(&file, offset + range.start as u64, &bytes[range])
                })
            }
        }
    }
}

fn write_at(mut file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)
}

//! A reserved part of a stream file, mapped where that is safe and buffered elsewhere.
//!
//! No descriptor stays open: programs close and reuse descriptors that they do not own.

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
    pub fn bytes(&mut self) -> &mut [u8] {
        match self {
            #[cfg(target_os = "linux")]
            Self::Mapped(mapping) => mapping.bytes(),
            Self::Buffered { bytes, .. } => bytes,
        }
    }

    /// Stores a word in one piece, after every earlier store.
    #[inline]
    pub fn publish(&mut self, at: usize, value: u32) {
        match self {
            #[cfg(target_os = "linux")]
            Self::Mapped(mapping) => mapping.publish(at, value),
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

#[cfg(target_os = "linux")]
mod mapped {
    use std::fs::File;
    use std::io;
    use std::mem::MaybeUninit;
    use std::os::fd::AsRawFd;
    use std::sync::atomic::{AtomicU32, Ordering};

    /// Whether blocks that were reserved on this file's file system stay reserved.
    pub fn is_safe(file: &File) -> bool {
        const EXT4_XFS_TMPFS_OVERLAY: [u32; 4] = [0xef53, 0x5846_5342, 0x0102_1994, 0x794c_7630];
        let mut info = MaybeUninit::<libc::statfs>::uninit();
        // SAFETY: the descriptor is open, and `info` is read only if the call filled it.
        unsafe {
            libc::fstatfs(file.as_raw_fd(), info.as_mut_ptr()) == 0
                && EXT4_XFS_TMPFS_OVERLAY.contains(&(info.assume_init().f_type as u32))
        }
    }

    #[derive(Debug)]
    pub struct Mapping {
        start: *mut u8,
        len: usize,
    }

    // SAFETY: the mapping belongs to the process, and only its owner touches it.
    unsafe impl Send for Mapping {}

    impl Mapping {
        pub fn new(file: &File, offset: u64, len: usize) -> io::Result<Self> {
            let (descriptor, offset) = (file.as_raw_fd(), offset as libc::off_t);
            // A store to a sparse page on a full disk would kill the program with SIGBUS.
            loop {
                // SAFETY: the descriptor is open.
                match unsafe { libc::posix_fallocate(descriptor, offset, len as libc::off_t) } {
                    0 => break,
                    libc::EINTR => {}
                    errno => return Err(io::Error::from_raw_os_error(errno)),
                }
            }
            let access = libc::PROT_READ | libc::PROT_WRITE;
            // SAFETY: the kernel picks a free address, and the file has just been given these bytes.
            let start = unsafe {
                libc::mmap(std::ptr::null_mut(), len, access, libc::MAP_SHARED, descriptor, offset)
            };
            if start == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            Ok(Self { start: start.cast(), len })
        }

        #[inline]
        pub fn bytes(&mut self) -> &mut [u8] {
            // SAFETY: the bytes stay mapped while `self` lives, and no one else writes this region.
            unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
        }

        #[inline]
        pub fn publish(&mut self, at: usize, value: u32) {
            let word = self.bytes()[at..at + 4].as_mut_ptr().cast::<u32>();
            assert!(word.is_aligned());
            // SAFETY: the word is aligned, in bounds and borrowed exclusively.
            unsafe { AtomicU32::from_ptr(word) }.store(value.to_le(), Ordering::Release);
        }
    }

    impl Drop for Mapping {
        fn drop(&mut self) {
            // SAFETY: this is the range that `new` mapped, and no borrow of it is left.
            unsafe { libc::munmap(self.start.cast(), self.len) };
        }
    }
}

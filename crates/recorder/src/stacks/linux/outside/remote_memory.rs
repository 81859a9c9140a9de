//! Reading another process's memory while it runs.

use super::super::memory::{Memory, PAGE};
use std::io;

/// The most pages that are kept for one sample.
const MAX_PAGES: usize = 512;

/// Reads are small and close together, so whole pages are copied, and kept until [`Self::forget`].
pub struct RemoteMemory {
    pid: u32,
    pages: Vec<u64>,
    bytes: Vec<u8>,
}

impl RemoteMemory {
    pub fn new(pid: u32) -> Self {
        Self { pid, pages: Vec::new(), bytes: Vec::new() }
    }

    pub fn forget(&mut self) {
        self.pages.clear();
    }

    fn page(&mut self, page: u64) -> Option<&[u8]> {
        let known = self.pages.iter().rposition(|&other| other == page);
        if known.is_none() && self.pages.len() == MAX_PAGES {
            self.forget();
        }
        let start = known.unwrap_or(self.pages.len()) * PAGE as usize;
        let place = start..start + PAGE as usize;
        if known.is_none() {
            self.bytes.resize(self.bytes.len().max(place.end), 0);
            read(self.pid, page, &mut self.bytes[place.clone()]).ok()?;
            self.pages.push(page);
        }
        Some(&self.bytes[place])
    }
}

pub fn read(pid: u32, address: u64, into: &mut [u8]) -> io::Result<()> {
    let ours = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let theirs = libc::iovec { iov_base: address as *mut _, iov_len: into.len() };
    // SAFETY: the kernel writes only to `into`, and checks the other process's address itself.
    match unsafe { libc::process_vm_readv(pid.cast_signed(), &ours, 1, &theirs, 1, 0) } {
        -1 => Err(io::Error::last_os_error()),
        len if len as usize == into.len() => Ok(()),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

impl Memory for RemoteMemory {
    fn read(&mut self, address: u64, into: &mut [u8]) -> Option<()> {
        let offset = (address % PAGE) as usize;
        if offset + into.len() > PAGE as usize {
            return read(self.pid, address, into).ok();
        }
        into.copy_from_slice(&self.page(address / PAGE * PAGE)?[offset..offset + into.len()]);
        Some(())
    }
}

//! The modules of another process, each read when a stack first reaches it.

use super::super::elf::{Bytes, Image, program_headers};
use super::super::memory::Memory;
use super::super::modules::Modules;
use super::remote_memory::RemoteMemory;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use warpglass_runtime::interpose::{Mapping, mappings_in};

/// Reading the map holds up the program's `mmap`, so it is done at most this often.
const MAP_INTERVAL: Duration = Duration::from_millis(250);

/// No module's unwind tables are larger.
const MAX_TABLE_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub struct RemoteModules {
    pub modules: Modules,
    map: Option<(Instant, Vec<Mapping>)>,
}

impl RemoteModules {
    /// Whether a library has been unloaded, or replaced by another at its address.
    pub fn is_stale(&self, memory: &mut RemoteMemory) -> bool {
        !self.modules.all().iter().all(|module| module.is_in(memory))
    }

    /// Adds the module that has a part at `address`, and gives an address of its code. `thread` is the
    /// folder of one of the process's threads in `/proc`, since the first may have ended.
    pub fn load(
        &mut self,
        thread: &std::path::Path,
        memory: &mut RemoteMemory,
        address: u64,
    ) -> Option<u64> {
        let holds = |it: &Mapping| it.addresses.contains(&(address as usize));
        let is_outdated = |(read, map): &mut (Instant, Vec<Mapping>)| {
            read.elapsed() > MAP_INTERVAL
                && !map.iter().any(|it| holds(it) && it.path != PathBuf::new())
        };
        self.map.take_if(is_outdated);
        let (_, map) =
            self.map.get_or_insert_with(|| (Instant::now(), mappings_in(&thread.join("maps"))));
        let place = map.iter().position(holds)?;
        let path = Some(&map[place].path).filter(|path| **path != PathBuf::new())?;
        let parts = map[..=place].iter().rev().filter(|it| it.path == *path);
        let mut starts = parts.map(|it| it.addresses.start as u64);
        let start = starts.find(|&start| memory.array(start) == Some(*b"\x7fELF\x02"))?;
        let image = read_image(memory, start)?;
        let code = image.code.start;
        if self.modules.find(code).is_none() {
            let is_program = std::fs::read_link(thread.join("exe")).is_ok_and(|exe| exe == *path);
            self.modules.add(path.to_string_lossy().into_owned(), is_program, image);
        }
        Some(code)
    }
}

fn read_image(memory: &mut RemoteMemory, start: u64) -> Option<Image> {
    let (_, headers) = program_headers(memory, start)?;
    let first = headers.iter().find(|header| header.p_type == libc::PT_LOAD)?;
    let bias = start.wrapping_sub(first.p_vaddr.wrapping_sub(first.p_offset));
    Image::new(bias, &headers, |part| {
        let len = part.end.checked_sub(part.start).filter(|&len| len <= MAX_TABLE_BYTES)?;
        memory.bytes(part.start, len).map(Bytes::Owned)
    })
}

//! Giving back the disk space of what was trimmed, once no reader needs it.
//!
//! A reader holds back only what the trace kept when it opened it. So one that never finishes costs
//! the disk that much once, and newer events are still freed.

use crate::layout::stream_paths;
use crate::platform::{private_file, punch_hole};
use crate::trimmed::Revision;
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// What readers no longer see of a stream.
#[derive(Debug)]
pub struct Garbage {
    pub stream: PathBuf,
    /// None for the whole file.
    pub bytes: Option<Range<u64>>,
}

/// A revision that a reader still has open.
#[derive(Debug)]
struct Pin {
    revision: Revision,
    number: u64,
    /// The length of each stream when it was replaced. Its reader knows nothing past that.
    lengths: BTreeMap<PathBuf, u64>,
}

#[derive(Debug, Default)]
pub struct FreeList {
    /// How many revisions have been stored.
    revisions: u64,
    pins: Vec<Pin>,
    /// Each with the number of the last revision that kept it.
    waiting: Vec<(u64, Garbage)>,
}

impl FreeList {
    /// Takes what the revision that has just been `replaced` kept, and the new one does not.
    pub fn add(&mut self, folder: &Path, replaced: Revision, garbage: Vec<Garbage>) {
        let number = self.revisions;
        self.revisions += 1;
        if replaced.is_pinned() {
            let paths = stream_paths(folder).unwrap_or_default().into_iter();
            let lengths = paths.filter_map(|path| Some((path.metadata().ok()?.len(), path)));
            let lengths = lengths.map(|(len, path)| (path, len)).collect();
            self.pins.push(Pin { revision: replaced, number, lengths });
        }
        self.waiting.extend(garbage.into_iter().map(|garbage| (number, garbage)));
    }

    /// Whether a reader keeps something on the disk that has been cut.
    pub fn is_held_up(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Frees all that is not pinned, and tells `deleted` of each stream that is gone.
    pub fn free(&mut self, mut deleted: impl FnMut(&Path)) -> io::Result<()> {
        self.pins.retain(|pin| pin.revision.is_pinned());
        let is_free = |(last_kept, garbage): &mut (u64, Garbage)| {
            let start = garbage.bytes.as_ref().map_or(0, |bytes| bytes.start);
            let mut pins = self.pins.iter().filter(|pin| pin.number <= *last_kept);
            !pins.any(|pin| pin.lengths.get(&garbage.stream).is_some_and(|&len| start < len))
        };
        for (_, Garbage { stream, bytes }) in self.waiting.extract_if(.., is_free) {
            let freed = match &bytes {
                Some(bytes) => private_file().create_new(false).open(&stream).and_then(|file| {
                    punch_hole(&file, bytes.start, bytes.end.saturating_sub(bytes.start))
                }),
                None => fs::remove_file(&stream),
            };
            match freed {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ if bytes.is_none() => deleted(&stream),
                _ => {}
            }
        }
        Ok(())
    }
}

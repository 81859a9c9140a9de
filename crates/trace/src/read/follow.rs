//! Reading a trace's folder while it is being written.

use super::source::{chunk_at, read_at, stream_header, stream_paths};
use super::{Catalog, Replay, Window};
use crate::Event;
use crate::layout::{header, lane, u32_at};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// Enough clock samples to place the latest events.
const KEPT_CLOCK_SAMPLES: usize = 256;

/// A chunk that is this full, and not the newest, has most likely been left by its writer, and is
/// seldom looked at.
const NEARLY_FULL_BYTES: u64 = 128;
const POLLS_BETWEEN_LOOKS: u64 = 16;

const RECORDS_AT: u64 = crate::layout::chunk::RECORDS as u64;

/// Gives the events of a running recording as they are committed.
///
/// Times come from the clock samples seen so far, so they can differ slightly from the final ones.
#[derive(Debug)]
pub struct Follower {
    folder: PathBuf,
    streams: BTreeMap<PathBuf, FollowedStream>,
    polls: u64,
}

#[derive(Debug)]
struct FollowedStream {
    catalog: Catalog,
    chunks: Vec<FollowedChunk>,
    next_chunk: u64,
}

#[derive(Debug)]
struct FollowedChunk {
    offset: u64,
    lane: u32,
    room: u64,
    committed: u32,
    seen: u32,
    seems_left: bool,
    replay: Replay,
}

impl Follower {
    /// Follows `folder` from the start of every stream.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), streams: BTreeMap::new(), polls: 0 }
    }

    /// Visits the events that have arrived since the last call.
    pub fn poll(&mut self, visitor: impl FnMut(&Catalog, Event<'_>)) -> io::Result<()> {
        self.polls += 1;
        self.read(self.polls.is_multiple_of(POLLS_BETWEEN_LOOKS), visitor)
    }

    /// Visits all that is left once the recording is over.
    pub fn drain(&mut self, visitor: impl FnMut(&Catalog, Event<'_>)) -> io::Result<()> {
        self.read(true, visitor)
    }

    fn read(
        &mut self,
        every_chunk: bool,
        mut visitor: impl FnMut(&Catalog, Event<'_>),
    ) -> io::Result<()> {
        for path in stream_paths(&self.folder)? {
            if !self.streams.contains_key(&path)
                && let Some(stream) = FollowedStream::open(&path, self.streams.len())?
            {
                self.streams.insert(path, stream);
            }
        }
        self.streams.iter_mut().try_for_each(|(path, stream)| {
            stream.read(&File::open(path)?, every_chunk, &mut visitor)
        })
    }
}

impl FollowedStream {
    fn open(path: &Path, index: usize) -> io::Result<Option<Self>> {
        Ok(stream_header(read_at(&File::open(path)?, 0, header::LEN, &mut Vec::new())?).map(
            |header| {
                let mut catalog = Catalog::new(&header);
                catalog.index = index;
                Self {
                    catalog,
                    chunks: Vec::new(),
                    next_chunk: u32_at(&header, header::HEADER_LEN).into(),
                }
            },
        ))
    }

    fn read(
        &mut self,
        file: &File,
        every_chunk: bool,
        visitor: &mut impl FnMut(&Catalog, Event<'_>),
    ) -> io::Result<()> {
        // Settle how many events to read before reading definitions, so that all they name is known.
        self.measure(file, lane::EVENTS, every_chunk)?;
        self.measure(file, lane::DEFINITIONS, true)?;
        let mut buffer = Vec::new();
        for wanted in [lane::DEFINITIONS, lane::EVENTS] {
            for chunk in self
                .chunks
                .iter_mut()
                .filter(|chunk| chunk.lane == wanted && chunk.seen < chunk.committed)
            {
                let records = read_at(
                    file,
                    chunk.offset + RECORDS_AT + u64::from(chunk.seen),
                    (chunk.committed - chunk.seen) as usize,
                    &mut buffer,
                )?;
                chunk.seen = chunk.committed;
                let catalog = &mut self.catalog;
                let is_whole = if wanted == lane::DEFINITIONS {
                    let learnt = catalog.learn(records);
                    catalog.fit_clocks(KEPT_CLOCK_SAMPLES);
                    learnt.is_ok()
                } else {
                    chunk.replay.resume(catalog, records, &mut |event| {
                        visitor(catalog, event);
                        Ok::<(), Infallible>(())
                    }) == Ok(true)
                };
                if !is_whole {
                    return Err(io::Error::new(io::ErrorKind::InvalidData, "a stream is damaged"));
                }
            }
        }
        Ok(())
    }

    /// Finds new chunks, and how much of each chunk of one lane is committed.
    fn measure(&mut self, file: &File, lane: u32, every_chunk: bool) -> io::Result<()> {
        while let Some((block, next)) = chunk_at(file, self.next_chunk)? {
            let (offset, room, replay) =
                (self.next_chunk, next - block.offset, Replay::new(Window::ALL));
            self.chunks.push(FollowedChunk {
                offset,
                lane: block.lane,
                room,
                committed: 0,
                seen: 0,
                seems_left: false,
                replay,
            });
            self.next_chunk = next;
        }
        let chunks = self.chunks.iter_mut().rev().filter(|chunk| chunk.lane == lane);
        for (age, chunk) in chunks.enumerate() {
            if (every_chunk || !chunk.seems_left)
                && let Some((block, _)) = chunk_at(file, chunk.offset)?
                && let Some(free) = chunk.room.checked_sub(block.raw_len.into())
            {
                chunk.committed = chunk.committed.max(block.raw_len);
                chunk.seems_left = age > 0 && free <= NEARLY_FULL_BYTES;
            }
        }
        Ok(())
    }
}

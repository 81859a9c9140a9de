//! Reading a trace's folder while it is being written.

use super::source::{chunk_at, read_at, stream_header, stream_paths};
use super::{Block, Catalog, Replay, Window};
use crate::Event;
use crate::layout::{header, lane, u32_at, u64_at};
use crate::trim::{Cut, FolderLock, Trimmed};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// Enough clock samples to place the latest events.
const KEPT_CLOCK_SAMPLES: usize = 256;

/// Gives the events of a running recording as they are committed, in memory that stays flat.
///
/// Times come from the clock samples seen so far, so they can differ slightly from the final ones.
/// What is [trimmed](crate::Trimmer) before a poll has reached it is not given.
#[derive(Debug)]
pub struct Follower {
    folder: PathBuf,
    streams: BTreeMap<PathBuf, FollowedStream>,
    next_index: usize,
}

#[derive(Debug)]
struct FollowedStream {
    catalog: Catalog,
    /// Those that may still grow, or have not been read.
    chunks: Vec<FollowedChunk>,
    next_chunk: u64,
    /// What had been trimmed when the following began, which the file may still hold.
    cut: Cut,
    /// Its process is gone and all has been read.
    is_finished: bool,
}

#[derive(Debug)]
struct FollowedChunk {
    block: Block,
    seen: u32,
    replay: Replay,
}

impl Follower {
    /// Follows `folder` from the start of every stream.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), streams: BTreeMap::new(), next_index: 0 }
    }

    /// The streams that were in the folder at the last poll. No [`Catalog::index`] is given twice.
    pub fn catalogs(&self) -> impl Iterator<Item = &Catalog> {
        self.streams.values().map(|stream| &stream.catalog)
    }

    /// Visits the events that have arrived since the last call.
    pub fn poll(&mut self, mut visitor: impl FnMut(&Catalog, Event<'_>)) -> io::Result<()> {
        let _lock = FolderLock::for_reading(&self.folder);
        let paths = stream_paths(&self.folder)?;
        let trimmed = if self.next_index == 0 { Trimmed::load(&self.folder)? } else { None };
        self.streams.retain(|path, _| paths.binary_search(path).is_ok());
        for path in paths {
            if self.streams.get(&path).is_some_and(|stream| stream.is_finished) {
                continue;
            }
            let file = File::open(&path)?;
            let Some(header) = stream_header(read_at(&file, 0, header::LEN, &mut Vec::new())?)
            else {
                continue;
            };
            let stream = self.streams.entry(path.clone()).or_insert_with(|| {
                self.next_index += 1;
                let cut = trimmed.as_ref().and_then(|trimmed| trimmed.cut_of(&path));
                FollowedStream::new(&header, self.next_index - 1, cut.cloned().unwrap_or_default())
            });
            // Both are settled first, so that they imply that all before them has been given.
            stream.catalog.ended = u32_at(&header, header::ENDED) != 0;
            let is_gone = stream.catalog.is_gone();
            stream.read(&path, &file, u64_at(&header, header::FILE_LEN), &mut visitor)?;
            stream.is_finished = is_gone;
        }
        Ok(())
    }

    /// Visits all that is left once the recording is over.
    pub fn drain(&mut self, visitor: impl FnMut(&Catalog, Event<'_>)) -> io::Result<()> {
        self.streams.values_mut().for_each(|stream| stream.is_finished = false);
        self.poll(visitor)
    }
}

impl FollowedStream {
    fn new(header: &[u8; header::LEN], index: usize, cut: Cut) -> Self {
        let mut catalog = Catalog::new(header);
        catalog.index = index;
        let next_chunk = u32_at(header, header::HEADER_LEN).into();
        Self { catalog, chunks: Vec::new(), next_chunk, cut, is_finished: false }
    }

    fn read(
        &mut self,
        path: &Path,
        file: &File,
        file_len: u64,
        visitor: &mut impl FnMut(&Catalog, Event<'_>),
    ) -> io::Result<()> {
        // Settle how many events to read before reading definitions, so that all they name is known.
        for lane in [lane::EVENTS, lane::DEFINITIONS] {
            self.find_chunks(path, file, file_len)?;
            self.measure(file, lane)?;
        }
        let mut buffer = Vec::new();
        let catalog = &mut self.catalog;
        for wanted in [lane::DEFINITIONS, lane::EVENTS] {
            let mut has_learnt = false;
            for FollowedChunk { block, seen, replay } in &mut self.chunks {
                if block.lane != wanted || *seen >= block.raw_len {
                    continue;
                }
                let (offset, len) = (block.offset + u64::from(*seen), block.raw_len - *seen);
                let records = read_at(file, offset, len as usize, &mut buffer)?;
                *seen = block.raw_len;
                let is_whole = if wanted == lane::DEFINITIONS {
                    has_learnt = true;
                    catalog.learn(records, &mut |_| {}).is_ok()
                } else {
                    let skipped = self.cut.skipped.remove(&block.chunk()).unwrap_or(0) as usize;
                    let (gone, kept) = records.split_at(skipped.min(records.len()));
                    [(gone, false), (kept, !self.cut.is_whole)].into_iter().all(
                        |(part, is_kept)| {
                            replay.resume(catalog, part, &mut |event| {
                                is_kept.then(|| visitor(catalog, event));
                                Ok::<(), Infallible>(())
                            }) == Ok(true)
                        },
                    )
                };
                if !is_whole {
                    return Err(io::Error::new(io::ErrorKind::InvalidData, "a stream is damaged"));
                }
            }
            if has_learnt {
                catalog.refit_clocks(KEPT_CLOCK_SAMPLES);
            }
        }
        self.chunks.retain(|chunk| !(chunk.block.is_full() && chunk.seen >= chunk.block.raw_len));
        Ok(())
    }

    fn find_chunks(&mut self, path: &Path, file: &File, file_len: u64) -> io::Result<()> {
        let mut trimmed = None;
        loop {
            self.next_chunk = self.cut.next_kept(self.next_chunk);
            if let Some(block) = chunk_at(file, self.next_chunk)? {
                let replay = Replay::new(Window::ALL);
                self.chunks.push(FollowedChunk { block: block.until(0), seen: 0, replay });
                self.next_chunk = block.chunk_end();
                continue;
            }
            if self.next_chunk < file_len && trimmed.is_none() {
                trimmed = Trimmed::load(path.parent().unwrap_or(path))?;
            }
            let cut = trimmed.as_ref().and_then(|trimmed| trimmed.cut_of(path));
            match cut.map(|cut| cut.next_kept(self.next_chunk)) {
                Some(kept) if kept > self.next_chunk => self.next_chunk = kept,
                _ => return Ok(()),
            }
        }
    }

    /// Finds how much of each chunk of one lane is committed. The newest go first, so that a writer's
    /// events stay in order.
    fn measure(&mut self, file: &File, lane: u32) -> io::Result<()> {
        for index in (0..self.chunks.len()).rev() {
            let known = self.chunks[index].block;
            if known.lane == lane {
                match chunk_at(file, known.chunk())? {
                    Some(block) => self.chunks[index].block = block,
                    None => drop(self.chunks.remove(index)),
                }
            }
        }
        Ok(())
    }
}

//! Reading a trace's folder while it is being written.

use super::catalog::Catalog;
use super::events::EventReader;
use super::index::Block;
use super::own_start::Predecessors;
use super::trace::Trace;
use crate::layout::{StreamHeader, content, header, stream_paths};
use crate::platform::{can_keep_open, read_at};
use crate::trimmed::{Cut, Trimmed};
use crate::{Event, Window};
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
/// A kernel that waited for its [predecessor](Predecessors) starts when that one ends.
/// What is [trimmed](crate::Trimmer) before a poll has reached it is not given.
#[derive(Debug)]
pub struct Follower {
    folder: PathBuf,
    streams: BTreeMap<PathBuf, FollowedStream>,
    next_index: usize,
    /// What counts as trimmed at the first poll, if that is not what the folder says by then.
    start: Option<Trimmed>,
    skips_events: bool,
}

#[derive(Debug)]
struct FollowedStream {
    catalog: Catalog,
    /// Kept open while its process lives, so that its last events outlast the packing of the folder.
    file: Option<File>,
    /// The chunks that may still grow, or have not been read.
    chunks: Vec<FollowedChunk>,
    next_chunk: u64,
    predecessors: Predecessors,
    /// What had been trimmed when the following began, which the file may still hold.
    cut: Cut,
    /// Its process is gone and all has been read.
    is_finished: bool,
}

#[derive(Debug)]
struct FollowedChunk {
    block: Block,
    seen: u32,
    events: EventReader,
}

impl Follower {
    /// Follows `folder` from the start of every stream.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            streams: BTreeMap::new(),
            next_index: 0,
            start: None,
            skips_events: false,
        }
    }

    /// Follows only the definitions in `folder`, for its [catalogs](Self::catalogs).
    pub fn of_definitions(folder: impl Into<PathBuf>) -> Self {
        Self { skips_events: true, ..Self::new(folder) }
    }

    /// Follows `folder` from the first event that `trace`, which was opened from it, still holds.
    /// If `trace` stays open for the first poll, each event is either given or in [`Trace::trimmed`].
    pub fn after(folder: impl Into<PathBuf>, trace: &Trace) -> Self {
        Self { start: Some(trace.trimmed_part().cloned().unwrap_or_default()), ..Self::new(folder) }
    }

    /// The streams that were in the folder at the last poll. No [`Catalog::index`] is given twice.
    pub fn catalogs(&self) -> impl Iterator<Item = &Catalog> {
        self.streams.values().map(|stream| &stream.catalog)
    }

    /// Visits the events that have arrived since the last call. If the folder is gone, as it is once
    /// it has been packed, this fails after visiting the last events of the streams that it knew.
    pub fn poll(&mut self, mut visitor: impl FnMut(&Catalog, Event<'_>)) -> io::Result<()> {
        let found = self.find_streams();
        for (path, stream) in self.streams.iter_mut().filter(|(_, stream)| !stream.is_finished) {
            let file = match stream.file.take().map_or_else(|| File::open(path), Ok) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                file => file?,
            };
            stream.read(path, &file, self.skips_events, &mut visitor)?;
            stream.file = Some(file).filter(|file| !stream.is_finished && can_keep_open(file));
        }
        let paths = found?;
        self.streams.retain(|path, _| paths.binary_search(path).is_ok());
        Ok(())
    }

    /// Frees the kernels that the program has finished with, which would pile up in a program that
    /// keeps making new ones. Every [`KernelId`](crate::KernelId) given so far loses its meaning.
    pub fn forget_released_kernels(&mut self) {
        self.streams.values_mut().for_each(|stream| stream.catalog.kernels.forget_released());
    }

    /// Starts to follow the streams that are new, and gives the paths of all.
    fn find_streams(&mut self) -> io::Result<Vec<PathBuf>> {
        let paths = stream_paths(&self.folder)?;
        let trimmed = match self.start.take() {
            None if self.next_index == 0 => Trimmed::load(&self.folder)?,
            start => start,
        };
        for path in &paths {
            if self.streams.contains_key(path) {
                continue;
            }
            let header = match File::open(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                file => read_header(&file?)?,
            };
            let Some(header) = header else { continue };
            let mut catalog = Catalog::new(header, Some(path.clone()));
            catalog.index = self.next_index;
            self.next_index += 1;
            let cut = trimmed.as_ref().and_then(|trimmed| trimmed.cut_of(path));
            let stream = FollowedStream::new(catalog, cut.cloned().unwrap_or_default());
            self.streams.insert(path.clone(), stream);
        }
        Ok(paths)
    }

    /// Visits all that is left once the recording is over.
    pub fn drain(&mut self, visitor: impl FnMut(&Catalog, Event<'_>)) -> io::Result<()> {
        self.streams.values_mut().for_each(|stream| stream.is_finished = false);
        self.poll(visitor)
    }
}

fn read_header(file: &File) -> io::Result<Option<StreamHeader>> {
    Ok(StreamHeader::parse(read_at(file, 0, header::LEN, &mut Vec::new())?))
}

impl FollowedStream {
    fn new(catalog: Catalog, cut: Cut) -> Self {
        let next_chunk = catalog.header.u32(header::HEADER_LEN).into();
        let (chunks, predecessors) = Default::default();
        Self { catalog, file: None, chunks, next_chunk, predecessors, cut, is_finished: false }
    }

    fn read(
        &mut self,
        path: &Path,
        file: &File,
        skips_events: bool,
        visitor: &mut impl FnMut(&Catalog, Event<'_>),
    ) -> io::Result<()> {
        // The end is looked for before the events, so that none can come between the two.
        self.catalog.header = read_header(file)?.unwrap_or(self.catalog.header);
        let is_gone = self.catalog.is_gone();
        // Events are measured before definitions, so that everything they refer to is read too.
        for content in [content::EVENTS, content::DEFINITIONS] {
            self.find_chunks(path, file)?;
            self.chunks.retain(|chunk| !skips_events || chunk.block.content != content::EVENTS);
            self.measure(file, content)?;
        }
        let mut buffer = Vec::new();
        let catalog = &mut self.catalog;
        for wanted in [content::DEFINITIONS, content::EVENTS] {
            let mut has_definitions = false;
            for FollowedChunk { block, seen, events } in &mut self.chunks {
                if block.content != wanted || *seen >= block.raw_len {
                    continue;
                }
                let (offset, len) = (block.offset + u64::from(*seen), block.raw_len - *seen);
                let records = read_at(file, offset, len as usize, &mut buffer)?;
                *seen = block.raw_len;
                // A chunk that the trimmer has freed meanwhile reads as zeros, from its header on.
                if block.reread(file)?.is_none() {
                    continue;
                }
                let is_whole = if wanted == content::DEFINITIONS {
                    has_definitions = true;
                    catalog.add_records(records, &mut |_| {}).is_ok()
                } else {
                    let skipped = self.cut.skipped.remove(&block.chunk()).unwrap_or(0) as usize;
                    let (gone, kept) = records.split_at(skipped.min(records.len()));
                    [(gone, false), (kept, !self.cut.is_whole)].into_iter().all(
                        |(part, is_kept)| {
                            events.resume(catalog, part, &mut |event| {
                                self.predecessors.pass_on(event, |event| {
                                    is_kept.then(|| visitor(catalog, event));
                                });
                                Ok::<(), Infallible>(())
                            }) == Ok(true)
                        },
                    )
                };
                if !is_whole {
                    return Err(io::Error::new(io::ErrorKind::InvalidData, "a stream is damaged"));
                }
            }
            if has_definitions {
                catalog.refit_clocks(KEPT_CLOCK_SAMPLES);
                self.predecessors.add_new_queues(catalog);
            }
        }
        self.chunks.retain(|chunk| !(chunk.block.is_full() && chunk.seen >= chunk.block.raw_len));
        self.catalog.add_header_loss();
        self.is_finished = is_gone;
        Ok(())
    }

    fn find_chunks(&mut self, path: &Path, file: &File) -> io::Result<()> {
        let stream = self.catalog.header;
        let mut trimmed = None;
        loop {
            self.next_chunk = self.cut.holes.next_absent(self.next_chunk);
            if let Some(block) = Block::at(file, self.next_chunk, stream.has_checksums())? {
                let events = EventReader::new(Window::ALL);
                self.chunks.push(FollowedChunk { block: block.until(0), seen: 0, events });
                self.next_chunk = block.chunk_end();
                continue;
            }
            if self.next_chunk < stream.u64(header::FILE_LEN) && trimmed.is_none() {
                trimmed = Trimmed::load(path.parent().unwrap_or(path))?;
            }
            let cut = trimmed.as_ref().and_then(|trimmed| trimmed.cut_of(path));
            match cut.map(|cut| cut.holes.next_absent(self.next_chunk)) {
                Some(kept) if kept > self.next_chunk => self.next_chunk = kept,
                _ => return Ok(()),
            }
        }
    }

    /// Finds how much of each chunk with this content is committed. The newest go first, so that a writer's
    /// events stay in order.
    fn measure(&mut self, file: &File, content: u32) -> io::Result<()> {
        for index in (0..self.chunks.len()).rev() {
            let known = self.chunks[index].block;
            if known.content == content {
                match known.reread(file)? {
                    Some(block) => self.chunks[index].block = block,
                    None => drop(self.chunks.remove(index)),
                }
            }
        }
        Ok(())
    }
}

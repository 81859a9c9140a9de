//! Writing definitions, and holding them back while the file cannot grow.
//!
//! An event must never reach the file before a definition that it refers to. So events are dropped
//! for as long as any definition is waiting, and are taken again once all have been written.

use super::chunks::ChunkWriter;
use super::file::StreamFile;
use super::lock::lock;
use crate::Loss;
use crate::codec::Encoder;
use crate::definition::Definition;
use crate::layout::content;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// Definitions that share chunks. Clock samples and kernels have their own, so that the flight
/// recorder can free old ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Series {
    General,
    Kernels,
    ClockSamples,
    Stacks,
}

impl Series {
    fn chunk_len(self) -> usize {
        match self {
            Self::General => 256 << 10,
            Self::Kernels | Self::Stacks => 64 << 10,
            Self::ClockSamples => 16 << 10,
        }
    }

    /// A definition is given up if this many bytes are waiting. The least needed go first.
    fn backlog_limit(self) -> usize {
        match self {
            Self::General => 32 << 20,
            Self::Kernels | Self::Stacks => 16 << 20,
            Self::ClockSamples => 1 << 20,
        }
    }
}

/// The writer of all of a stream's definitions.
#[derive(Debug)]
pub struct DefinitionWriter {
    file: Arc<StreamFile>,
    state: Mutex<State>,
    /// Whether the file lacks a definition that has been made.
    is_behind: AtomicBool,
    lacks_checksums: AtomicBool,
}

#[derive(Debug)]
struct State {
    /// By [`Series`].
    writers: [ChunkWriter; 4],
    /// Encoded definitions that found no room, oldest first.
    backlog: VecDeque<(Series, Vec<u8>)>,
    backlog_bytes: usize,
    /// Whether a general definition was given up. Those are numbered by position, so nothing may follow.
    is_broken: bool,
    has_ended: bool,
}

impl DefinitionWriter {
    pub fn new(file: Arc<StreamFile>) -> Self {
        let writers = [Series::General, Series::Kernels, Series::ClockSamples, Series::Stacks]
            .map(|series| ChunkWriter::new(&file, content::DEFINITIONS, series.chunk_len()));
        let backlog = VecDeque::new();
        let state =
            State { writers, backlog, backlog_bytes: 0, is_broken: false, has_ended: false };
        let (is_behind, lacks_checksums) = Default::default();
        Self { file, state: Mutex::new(state), is_behind, lacks_checksums }
    }

    #[inline]
    pub fn file(&self) -> &Arc<StreamFile> {
        &self.file
    }

    /// Whether events may be written, which they may once no definition is waiting.
    #[inline]
    pub fn is_up_to_date(&self) -> bool {
        !self.is_behind.load(Relaxed) || self.retry()
    }

    #[cold]
    fn retry(&self) -> bool {
        self.write_backlog(&mut lock(&self.state))
    }

    /// Writes a definition now, or as soon as there is room.
    pub fn write(&self, series: Series, encode: impl Fn(&mut Encoder)) {
        let state = &mut *lock(&self.state);
        if self.write_now(state, series, &encode) {
            return;
        }
        self.is_behind.store(true, Relaxed);
        let mut encoder = Encoder::default();
        encode(&mut encoder);
        if !state.is_broken && state.backlog_bytes + encoder.out.len() <= series.backlog_limit() {
            state.backlog_bytes += encoder.out.len();
            state.backlog.push_back((series, encoder.out));
        } else if series == Series::General {
            (state.is_broken, state.backlog) = (true, VecDeque::new());
        }
    }

    /// Writes a loss if there is room now, and says whether there was.
    pub fn write_loss(&self, loss: Loss) -> bool {
        self.write_loss_now(&mut lock(&self.state), loss)
    }

    /// Does what a definition need not wait for: the writers of events call this after each batch,
    /// which keeps it off the program's threads.
    #[inline]
    pub fn tidy(&self) {
        if self.lacks_checksums.load(Relaxed) || self.file.past_drops().is_some() {
            self.tidy_now(&mut lock(&self.state));
        }
    }

    /// Makes a last attempt at all that is waiting. Later definitions get their checksums at once.
    pub fn end(&self) {
        let state = &mut *lock(&self.state);
        state.has_ended = true;
        self.file.retry_now();
        self.write_backlog(state);
        self.tidy_now(state);
    }

    fn tidy_now(&self, state: &mut State) {
        // The header has room for one stretch of drops, so each becomes a definition once it is over.
        if let Some(loss) = self.file.past_drops() {
            let count = loss.count;
            if self.write_loss_now(state, loss) {
                self.file.uncount_dropped(count);
            }
        }
        self.lacks_checksums.store(false, Relaxed);
        for writer in &mut state.writers {
            self.is_behind.fetch_or(!writer.checksum_and_flush(), Relaxed);
        }
    }

    fn write_loss_now(&self, state: &mut State, loss: Loss) -> bool {
        let loss = Definition::Loss(loss);
        self.write_now(state, Series::General, &|encoder| encoder.definition(&loss))
    }

    fn write_now(&self, state: &mut State, series: Series, encode: &dyn Fn(&mut Encoder)) -> bool {
        if self.is_behind.load(Relaxed) && !self.write_backlog(state) {
            return false;
        }
        let writer = &mut state.writers[series as usize];
        if !writer.append(encode) {
            return false;
        }
        let is_written = if state.has_ended { writer.checksum_and_flush() } else { writer.flush() };
        self.is_behind.store(!is_written, Relaxed);
        self.lacks_checksums.store(true, Relaxed);
        true
    }

    fn write_backlog(&self, state: &mut State) -> bool {
        while let Some((series, record)) = state.backlog.front() {
            if !state.writers[*series as usize].append(|encoder| encoder.out.extend(record)) {
                return false;
            }
            state.backlog_bytes -= record.len();
            state.backlog.pop_front();
        }
        let is_written =
            !state.is_broken && state.writers.iter_mut().all(ChunkWriter::checksum_and_flush);
        self.is_behind.store(!is_written, Relaxed);
        is_written
    }
}

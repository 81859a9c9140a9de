//! Where a stream's records go: to one file, or to a new one each time that it stops standing by.

use super::definitions::{DefinitionWriter, Series};
use super::events::{EventFile, EventWriter};
use super::lock::lock;
use crate::codec::Encoder;
use crate::definition::{ClockId, Definition, KernelId, Process};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// An [`EventWriter`]'s part of the present file, which another thread may give and take away.
pub type SharedEventFile = Arc<Mutex<Option<EventFile>>>;

#[derive(Debug)]
pub enum Output {
    File(Arc<DefinitionWriter>),
    Standby(Mutex<Standby>),
}

/// What a later definition with the same key replaces. Kept definitions are written in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Numbered(u64),
    Kernel(KernelId),
    ClockSample(ClockId),
}

#[derive(Debug, Default)]
pub struct Standby {
    file: Option<Arc<DefinitionWriter>>,
    /// The encoded definitions that each new file needs.
    kept: BTreeMap<Key, (Series, Vec<u8>)>,
    numbered: u64,
    writers: Vec<SharedEventFile>,
}

impl Output {
    /// Writes a definition that holds for the rest of the run.
    pub fn write(&self, series: Series, encode: impl Fn(&mut Encoder)) {
        self.write_as(None, series, encode);
    }

    /// Writes a definition that holds until its key is used again or [withdrawn](Self::withdraw).
    pub fn write_as(&self, key: Option<Key>, series: Series, encode: impl Fn(&mut Encoder)) {
        match self {
            Self::File(file) => file.write(series, encode),
            Self::Standby(standby) => {
                let (mut encoder, mut standby) = (Encoder::default(), lock(standby));
                encode(&mut encoder);
                standby.numbered += 1;
                let key = key.unwrap_or(Key::Numbered(standby.numbered));
                standby.kept.insert(key, (series, encoder.out));
                standby.file.iter().for_each(|file| file.write(series, &encode));
            }
        }
    }

    /// Leaves a definition out of later files, and tells the present one so with `encode`.
    pub fn withdraw(&self, key: Key, series: Series, encode: impl Fn(&mut Encoder)) {
        if let Self::Standby(standby) = self {
            lock(standby).kept.remove(&key);
        }
        self.with_file(|file| file.write(series, encode));
    }

    /// Runs `work` unless the stream stands by.
    pub fn with_file<R>(&self, work: impl FnOnce(&DefinitionWriter) -> R) -> Option<R> {
        match self {
            Self::File(file) => Some(work(file)),
            Self::Standby(standby) => lock(standby).file.as_deref().map(work),
        }
    }

    pub fn writer(&self) -> EventWriter {
        match self {
            Self::File(file) => EventWriter::own(EventFile::new(file)),
            Self::Standby(standby) => {
                let mut standby = lock(standby);
                let shared = Arc::new(Mutex::new(standby.file.as_ref().map(EventFile::new)));
                standby.writers.retain(|writer| Arc::strong_count(writer) > 1);
                standby.writers.push(Arc::clone(&shared));
                EventWriter::shared(shared)
            }
        }
    }

    /// Has a stream that stands by write to `file`, which names its process only after `on_open`.
    pub fn open(&self, file: Arc<DefinitionWriter>, process: Process, on_open: impl FnOnce()) {
        let Self::Standby(standby) = self else { return };
        let mut standby = lock(standby);
        for (series, record) in standby.kept.values() {
            file.write(*series, |encoder| encoder.out.extend(record));
        }
        standby.writers.iter().for_each(|writer| *lock(writer) = Some(EventFile::new(&file)));
        on_open();
        let process = Definition::Process(process);
        file.write(Series::General, |encoder| encoder.definition(&process));
        standby.file = Some(file);
    }

    /// Ends the file that [`Self::open`] began, and keeps no descriptor or mapping of it.
    pub fn close(&self) {
        let Self::Standby(standby) = self else { return };
        let mut standby = lock(standby);
        standby.writers.iter().for_each(|writer| *lock(writer) = None);
        if let Some(definitions) = standby.file.take() {
            let file = Arc::clone(definitions.file());
            definitions.end();
            drop(definitions);
            file.set_ended(true);
        }
    }
}

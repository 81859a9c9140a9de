//! What has been trimmed from a trace, and the lock under which that changes.

use super::Totals;
use crate::layout::{MAX_CHUNK_LEN, TRIMMED_FILE};
use crate::platform::check_size_limit;
use crate::write::private_file;
use crate::{Loss, Note};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

/// All that is left of the trimmed part of a trace. A folder's is replaced in one step, before any
/// byte is freed, so each event is at every moment either in the totals or in a stream.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Trimmed {
    pub totals: Totals,
    /// These three are of streams that are gone.
    pub losses: Vec<Loss>,
    pub notes: Vec<Note>,
    pub unclosed: u64,
    /// Chunks that could not be read to their end.
    pub damaged: u64,
    /// By file name. A packed file has none.
    pub streams: BTreeMap<String, Cut>,
}

/// The parts of one stream that readers pass over.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cut {
    /// All of it, though its file may not have been deleted yet.
    pub is_whole: bool,
    /// Runs of chunks, from one offset to another.
    pub holes: BTreeMap<u64, u64>,
    /// By a chunk's offset, the length of its first records.
    pub skipped: BTreeMap<u64, u32>,
    /// Records of what was in flight at the cut, which come before the rest.
    pub in_flight: Vec<u8>,
}

impl Cut {
    /// The offset of the first chunk that is kept, from `offset` on.
    pub fn next_kept(&self, offset: u64) -> u64 {
        self.holes.range(..=offset).next_back().map_or(offset, |(_, &end)| end.max(offset))
    }

    pub fn add_hole(&mut self, from: u64, to: u64) {
        self.skipped.remove(&from);
        let to = self.holes.remove(&to).unwrap_or(to);
        let before = self.holes.range(..from).next_back().filter(|(_, end)| **end == from);
        self.holes.insert(before.map_or(from, |(&start, _)| start), to);
    }
}

impl Trimmed {
    /// That of a folder, unless it was never trimmed.
    pub fn load(folder: &Path) -> io::Result<Option<Self>> {
        let (path, mut json) = (folder.join(TRIMMED_FILE), Vec::new());
        if !path.is_file() {
            return Ok(None);
        }
        File::open(path)?.take(MAX_CHUNK_LEN as u64).read_to_end(&mut json)?;
        Ok(Some(serde_json::from_slice(&json)?))
    }

    pub fn store(&self, folder: &Path) -> io::Result<()> {
        let (path, json) = (folder.join(TRIMMED_FILE), serde_json::to_vec(self)?);
        let next = path.with_extension("next");
        check_size_limit(json.len() as u64)?;
        private_file()
            .create_new(false)
            .create(true)
            .truncate(true)
            .open(&next)?
            .write_all(&json)?;
        fs::rename(next, path)
    }

    pub fn cut_of(&self, stream: &Path) -> Option<&Cut> {
        self.streams.get(&*stream.file_name()?.to_string_lossy())
    }
}

/// Keeps trimming and reading of a folder apart, on the file systems that have locks.
#[derive(Debug, Default)]
pub struct FolderLock(Option<File>);

impl FolderLock {
    /// Gives up on a trimmer that takes so long, since it must have been stopped.
    pub fn for_reading(folder: &Path) -> Self {
        Self::take(folder, File::try_lock_shared, Duration::from_secs(10)).unwrap_or_default()
    }

    /// Gives none while the folder is being read.
    pub fn for_trimming(folder: &Path) -> Option<Self> {
        Self::take(folder, File::try_lock, Duration::from_millis(100))
    }

    fn take(
        folder: &Path,
        try_lock: fn(&File) -> Result<(), TryLockError>,
        patience: Duration,
    ) -> Option<Self> {
        let Some(Ok(file)) = folder.is_dir().then(|| File::open(folder)) else {
            return Some(Self(None));
        };
        let start = Instant::now();
        while let Err(TryLockError::WouldBlock) = try_lock(&file) {
            if start.elapsed() > patience {
                return None;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Some(Self(Some(file)))
    }
}

impl Drop for FolderLock {
    /// Closing is not enough while a child that is being started shares the descriptor.
    fn drop(&mut self) {
        let _ = self.0.as_ref().map(File::unlock);
    }
}

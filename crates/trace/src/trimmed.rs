//! What has been trimmed from a trace, and how a reader keeps the rest from being freed.

use crate::layout::{MAX_CHUNK_LEN, TRIMMED_FILE};
use crate::platform::{check_size_limit, file_status, private_file};
use crate::ranges::Ranges;
use crate::{Loss, Note, Totals};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::Path;

/// All that is left of the trimmed part of a trace. A folder's is replaced in one step, before any
/// byte is freed, so each event is at every moment either in the totals or in a stream.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Trimmed {
    pub totals: Totals,
    /// The losses of the streams that were deleted.
    pub losses: Vec<Loss>,
    /// Their notes.
    pub notes: Vec<Note>,
    /// How many of them had not ended.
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
    /// Whether all of it is trimmed. Its file may not have been deleted yet.
    pub is_whole: bool,
    /// Runs of chunks, from one offset to another.
    pub holes: Ranges,
    /// By a chunk's offset, how many bytes of its records are trimmed.
    pub skipped: BTreeMap<u64, u32>,
    /// Records of the work that was pending at the cut, which come before the rest.
    #[serde(rename = "in_flight")]
    pub pending: Vec<u8>,
    /// The ids of released kernels, since the records that said so may lie in holes.
    #[serde(skip_serializing_if = "Ranges::is_empty")]
    pub released_kernels: Ranges,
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

/// One state of a folder's trimming: a `trimmed.json`, or before the first the folder itself.
///
/// A reader pins the revision that it has read with a shared lock. Trimming goes on meanwhile, but
/// what that revision kept is not freed until the reader is done.
#[derive(Debug, Default)]
pub struct Revision(Option<File>);

impl Revision {
    /// The present one. A path that is no folder has an empty revision.
    pub fn of(folder: &Path) -> Self {
        let json = folder.join(TRIMMED_FILE);
        let path = if json.is_file() { &json } else { folder };
        Self(folder.is_dir().then(|| File::open(path).ok()).flatten())
    }

    /// The present one, pinned on the file systems that have locks.
    pub fn pin(folder: &Path) -> Self {
        let revision = Self::of(folder);
        // The trimmer locks only revisions that it has replaced, which `is_current` then shows.
        let _ = revision.0.as_ref().map(File::try_lock_shared);
        revision
    }

    /// False once the folder has been trimmed further, packed or removed.
    pub fn is_current(&self, folder: &Path) -> bool {
        let identity = |it: &Self| Some(file_status(it.0.as_ref()?).ok()?.identity);
        identity(self) == identity(&Self::of(folder))
    }

    /// Whether a reader has pinned it.
    pub fn is_pinned(&self) -> bool {
        self.0.as_ref().is_some_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }
}

impl Drop for Revision {
    /// Closing is not enough while a child that is being started shares the descriptor.
    fn drop(&mut self) {
        let _ = self.0.as_ref().map(File::unlock);
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_link_in_the_folder_does_not_lead_the_totals_into_another_file() {
        let (folder, outside) =
            (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
        let next = folder.path().join(TRIMMED_FILE).with_extension("next");
        std::os::unix::fs::symlink(outside.path(), next).unwrap();
        assert!(Trimmed::default().store(folder.path()).is_err());
        assert!(fs::read(outside.path()).unwrap().is_empty());
    }
}

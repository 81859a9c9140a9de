//! The files that snapshots go to.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::{fs, io};
use warpglass_runtime::warn;
use warpglass_trace::Note;

/// The snapshots of one recording, which lie beside it: `run.wgt` has `run-snapshot-1.wgt`.
pub struct Snapshots {
    folder: PathBuf,
    limit: NonZeroUsize,
    number: u64,
    /// The snapshots that this recorder has saved. It deletes no other file.
    saved: Vec<PathBuf>,
}

impl Snapshots {
    pub fn new(folder: &Path, limit: NonZeroUsize) -> Self {
        Self { folder: folder.to_owned(), limit, number: 0, saved: Vec::new() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The next numbered name that is not in use.
    pub fn next_path(&mut self) -> PathBuf {
        let has_ours = self.folder.extension().is_some_and(|extension| extension == "wgt");
        let stem = if has_ours { self.folder.file_stem() } else { self.folder.file_name() };
        loop {
            self.number += 1;
            let mut name = stem.unwrap_or_default().to_owned();
            name.push(format!("-snapshot-{}.wgt", self.number));
            let path = self.folder.with_file_name(name);
            if path.symlink_metadata().is_err() {
                return path;
            }
        }
    }

    /// Saves a snapshot and tells the user. The first is never deleted, since later trouble often
    /// follows from it.
    pub fn save(&mut self, reason: &str) {
        let path = self.next_path();
        if let Err(error) = take(&self.folder, &path, reason) {
            return warn(&format!("{reason}, but {path:?} cannot be written: {error}"));
        }
        warn(&format!("{reason}: snapshot saved to {path:?}"));
        self.saved.push(path);
        if self.saved.len() > self.limit.get() {
            let _ = fs::remove_file(self.saved.remove(usize::from(self.limit.get() > 1)));
        }
    }
}

pub fn take(folder: &Path, path: &Path, reason: &str) -> io::Result<()> {
    let message = format!("This is a snapshot of a running recording, taken because {reason}.");
    let note = Note { code: "snapshot".to_owned(), message };
    warpglass_trace::snapshot(folder, path, note, warpglass_analysis::stacks::missing_symbols)
}

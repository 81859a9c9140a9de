//! Saving a trace whose folder was deleted or moved during the run.
//!
//! A file lives for as long as it is open, so `record` holds each stream open.

use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use warpglass_runtime::warn;
use warpglass_trace::{Note, Origin, Trace, Trimmer, is_part_of_folder};

/// Well under the least usual limit on descriptors, which is macOS's 256.
const MAX_HELD: usize = 128;

/// The open files of a trace's folder.
pub struct Held {
    folder: PathBuf,
    files: BTreeMap<OsString, File>,
    /// The stream of `record` itself, which no flight recorder deletes.
    own: BTreeSet<OsString>,
    has_lost_any: bool,
}

impl Held {
    pub fn new(folder: &Path) -> Self {
        let (folder, files) = (folder.to_owned(), BTreeMap::new());
        let mut held = Self { folder, files, own: BTreeSet::new(), has_lost_any: false };
        held.refresh();
        let trace = Trace::open(&held.folder);
        let own = trace.iter().flat_map(Trace::catalogs);
        let own = own.filter(|catalog| catalog.process().origin == Origin::Recorder);
        held.own = own.filter_map(|own| Some(own.file()?.file_name()?.to_owned())).collect();
        held
    }

    pub fn has_lost_any(&self) -> bool {
        self.has_lost_any
    }

    /// Opens new files, and notices those that are gone.
    pub fn refresh(&mut self) {
        let present = self.names();
        if !self.has_lost_any && self.own.is_subset(&present) && Trimmer::has_started(&self.folder)
        {
            self.files.retain(|name, _| present.contains(name));
        }
        if !self.has_lost_any && self.files.keys().any(|name| !present.contains(name)) {
            self.has_lost_any = true;
            warn(&format!(
                "the trace's folder {:?} is gone, or files in it are; what survives will be saved \
                 elsewhere when the program ends",
                self.folder
            ));
        }
        for name in present {
            // The totals are replaced, where streams only grow.
            let is_totals = Path::new(&name).extension().is_some_and(|ending| ending == "json");
            if (is_totals || (self.files.len() < MAX_HELD && !self.files.contains_key(&name)))
                && let Ok(file) = File::open(self.folder.join(&name))
            {
                self.files.insert(name, file);
            }
        }
    }

    fn names(&self) -> BTreeSet<OsString> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let names = entries.map(|entry| entry.file_name());
        names.filter(|name| is_part_of_folder(&name.to_string_lossy())).collect()
    }

    /// Packs them, with any that have come since, into a new private folder, and gives the trace.
    pub fn rescue(self) -> Result<PathBuf> {
        let private = || {
            let mut builder = tempfile::Builder::new();
            builder
                .prefix("warpglass-rescued-")
                .permissions(Permissions::from_mode(0o700))
                .tempdir()
        };
        let save = || {
            let (links, home) = (private()?, private()?);
            for (name, file) in &self.files {
                let open = crate::platform::path_of_descriptor(file.as_raw_fd());
                symlink(open, links.path().join(name))?;
            }
            for name in self.names().into_iter().filter(|name| !self.files.contains_key(name)) {
                symlink(self.folder.join(&name), links.path().join(name))?;
            }
            let path = home.path().join(self.folder.file_name().unwrap_or_default());
            let message =
                "The trace's folder vanished during the run. This is what survived: later \
                           events, and processes that had only just started, may be missing."
                    .to_owned();
            let note = Note { code: "rescued".to_owned(), message };
            warpglass_trace::snapshot(
                links.path(),
                &path,
                note,
                warpglass_analysis::stacks::missing_symbols,
            )?;
            let _ = home.keep();
            std::io::Result::Ok(path)
        };
        save().context("what survives of the trace cannot be saved (TMPDIR names another place)")
    }
}

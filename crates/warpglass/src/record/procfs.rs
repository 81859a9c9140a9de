//! What Linux shows of another process in `/proc`. On other systems every answer is empty.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A process, which may end at any moment.
pub struct Process(PathBuf);

impl Process {
    /// This command.
    pub fn this() -> Self {
        Self("/proc/self".into())
    }

    /// The process with this id, if there is one.
    pub fn with_id(pid: u32) -> Self {
        Self(Path::new("/proc").join(pid.to_string()))
    }

    /// Whether it exists and has not ended. Its main thread may have.
    pub fn is_running(&self) -> bool {
        let status = fs::read(self.0.join("status")).unwrap_or_default();
        let is_zombie = String::from_utf8_lossy(&status).contains("\nState:\tZ");
        self.last_number_in_status("Threads:").is_some_and(|threads| threads > 1 || !is_zombie)
    }

    /// Whether one of its threads has this name.
    pub fn has_thread(&self, name: &str) -> bool {
        let threads = fs::read_dir(self.0.join("task")).into_iter().flatten().flatten();
        let mut names = threads.filter_map(|it| fs::read(it.path().join("comm")).ok());
        names.any(|own| own.trim_ascii_end() == name.as_bytes())
    }

    /// Its children, their children, and so on.
    pub fn descendants(&self) -> Vec<Self> {
        let (mut found, mut next) = (self.children(), 0);
        while let Some(children) = found.get(next).map(Self::children) {
            found.extend(children);
            next += 1;
        }
        found
    }

    fn children(&self) -> Vec<Self> {
        let threads = fs::read_dir(self.0.join("task")).into_iter().flatten().flatten();
        let lists = threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok());
        let pids: String = lists.collect();
        pids.split_whitespace().map(|pid| Self(Path::new("/proc").join(pid))).collect()
    }

    /// The path of its executable file, for opening.
    pub fn executable(&self) -> PathBuf {
        self.0.join("exe")
    }

    /// The name of its executable file.
    pub fn name(&self) -> Option<OsString> {
        Some(fs::read_link(self.executable()).ok()?.file_name()?.to_owned())
    }

    /// Its id as it sees that itself, in its own namespace.
    pub fn own_pid(&self) -> Option<u32> {
        self.last_number_in_status("NSpid:")
    }

    /// The user as whom it opens files.
    pub fn user(&self) -> Option<u32> {
        self.last_number_in_status("Uid:")
    }

    fn last_number_in_status(&self, key: &str) -> Option<u32> {
        let status = fs::read(self.0.join("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let numbers = status.lines().find_map(|line| line.strip_prefix(key))?;
        numbers.split_whitespace().last()?.parse().ok()
    }

    /// The variables that it was started with. They are unknown once it has written over them, as
    /// a program does that changes its title.
    pub fn variables(&self) -> Option<HashMap<OsString, OsString>> {
        let bytes = fs::read(self.0.join("environ")).ok()?;
        let variable = |entry: &[u8]| {
            let entry = entry.strip_suffix(b"\0")?;
            let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
            Some((OsStr::from_bytes(name).to_owned(), OsStr::from_bytes(&value[1..]).to_owned()))
        };
        bytes.split_inclusive(|&byte| byte == 0).map(variable).collect()
    }

    /// The names of the files in its memory, such as its libraries.
    pub fn mapped_files(&self) -> Vec<String> {
        let maps = fs::read(self.0.join("maps")).unwrap_or_default();
        let maps = String::from_utf8_lossy(&maps);
        maps.lines().filter_map(|line| Some(line.rsplit_once('/')?.1.to_owned())).collect()
    }

    /// Whether it has its own mounts or root, in which the absolute `path` is not the file that it is here.
    pub fn is_cut_off_from(&self, path: &Path) -> bool {
        let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let root = self.0.join("root");
        let there = root.join(path.strip_prefix("/").unwrap_or(path));
        identity(path).is_some_and(|here| identity(&there) != Some(here))
            && identity(&root).is_some()
    }
}

/// What an ELF file was built for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Architecture {
    /// 32 or 64.
    pub bits: u32,
    machine: [u8; 2],
}

impl Architecture {
    /// Reads it from the file's header, if the file is an ELF file.
    pub fn of(path: &Path) -> Option<Self> {
        let mut header = [0; 20];
        // Opening a pipe or a device could wait, or take the program's input.
        path.is_file().then(|| File::open(path).ok())??.read_exact(&mut header).ok()?;
        let bits = match header.strip_prefix(b"\x7fELF")? {
            [1, ..] => 32,
            [2, ..] => 64,
            _ => return None,
        };
        Some(Self { bits, machine: [header[18], header[19]] })
    }
}

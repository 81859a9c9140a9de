//! How `attach` asks a process and its descendants to record.
//!
//! A request is a symbolic link, named after the process, in a folder that only its user can enter. The
//! link's text is the request, so it appears in one step and is read without a file descriptor. It holds
//! while a thread of its sender lives, so no way of killing `attach` leaves a program recording.

use crate::thread::Status;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

/// What `attach` asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// The sender's thread, as a path in `/proc`.
    sender: PathBuf,
    pub(super) duration_ns: u64,
    pub(super) trace: PathBuf,
}

/// A request that holds until this is dropped.
#[derive(Debug)]
pub struct Posted {
    link: PathBuf,
    _keeps_thread: mpsc::Sender<()>,
}

impl Request {
    /// Asks process `pid` and its descendants to record into the folder `trace`, for `duration` at most.
    /// This fails with [`ErrorKind::AlreadyExists`] if another request holds for it or an ancestor.
    pub fn post(pid: u32, trace: &Path, duration: Duration) -> io::Result<Posted> {
        let names = lineage(&pid.to_string());
        let name = names.first().ok_or(ErrorKind::NotFound)?;
        if !Self::all_for(&names).is_empty() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let ((keeps_thread, end), (tell, told)) = (mpsc::channel(), mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            let _ = (tell.send(fs::read_link("/proc/thread-self")), end.recv());
        })?;
        let request = Self {
            sender: told.recv().map_err(io::Error::other)??,
            duration_ns: duration.as_nanos().try_into().unwrap_or(u64::MAX),
            trace: std::path::absolute(trace)?,
        };
        let link = folder().join(name);
        request.write(&link).map(|()| Posted { link, _keeps_thread: keeps_thread })
    }

    fn write(&self, link: &Path) -> io::Result<()> {
        let folder = folder();
        DirBuilder::new().mode(0o700).create(&folder).or_else(|error| match error.kind() {
            ErrorKind::AlreadyExists => Ok(()),
            _ => Err(io::Error::new(error.kind(), format!("cannot create {folder:?}: {error}"))),
        })?;
        if !is_private(&folder)? {
            return Err(io::Error::other(format!("{folder:?} is not a private folder of yours")));
        }
        let mut text = self.sender.clone().into_os_string();
        text.push(format!(" {} ", self.duration_ns));
        text.push(&self.trace);
        symlink(text, link)
    }

    fn read(link: &Path) -> Option<Self> {
        let text = fs::read_link(link).ok()?;
        let mut parts = text.as_os_str().as_bytes().splitn(3, |&byte| byte == b' ');
        let mut next = || parts.next().map(OsStr::from_bytes);
        Some(Self {
            sender: next()?.into(),
            duration_ns: next()?.to_str()?.parse().ok()?,
            trace: next()?.into(),
        })
    }

    /// The requests that hold for the processes with these [names](lineage). Where nobody has
    /// attached, this is one system call.
    pub(super) fn all_for(names: &[String]) -> Vec<Self> {
        let folder = folder();
        let names = if is_private(&folder).unwrap_or(false) { names } else { &[] };
        let holding = |link: PathBuf| {
            let request = Self::read(&link)?;
            if request.has_sender() {
                return Some(request);
            }
            // It would hold again once another thread got its sender's id.
            let _ = (Self::read(&link)? == request).then(|| fs::remove_file(link));
            None
        };
        names.iter().map(|name| folder.join(name)).filter_map(holding).collect()
    }

    /// Unlike its process, which stays until it is waited for, a thread is gone once it is killed.
    fn has_sender(&self) -> bool {
        Path::new("/proc").join(&self.sender).exists()
    }
}

impl Drop for Posted {
    fn drop(&mut self) {
        // The folder stays, so that no other user can put one in its place while a process reads it.
        let _ = fs::remove_file(&self.link);
    }
}

/// Unlike `/tmp`, this is shared with services and is writable in a read-only container.
const PARENT: &str = "/dev/shm";

fn folder() -> PathBuf {
    format!("{PARENT}/warpglass-{}", user()).into()
}

fn user() -> u32 {
    // SAFETY: this call takes no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

fn is_private(folder: &Path) -> io::Result<bool> {
    let folder = fs::symlink_metadata(folder)?;
    Ok(folder.is_dir() && folder.uid() == user() && folder.mode() & 0o077 == 0)
}

/// The start tells a process from an earlier one with its id.
fn link_name(process: &Status) -> String {
    format!("{}-{}", process.id, process.start)
}

/// The names under which requests reach a process: its own, and those of its ancestors. `process` is
/// its name in `/proc`.
pub(super) fn lineage(process: &str) -> Vec<String> {
    let parent = |child: &Status| Status::read(format!("/proc/{}", child.parent).as_ref());
    let processes = std::iter::successors(Status::read(&Path::new("/proc").join(process)), parent);
    processes.map(|process| link_name(&process)).collect()
}

//! All that recording does differently on Linux and on macOS.

use std::env;
use std::path::PathBuf;

/// The user's folder for files that can be made again.
pub fn cache_folder() -> Option<PathBuf> {
    let usual = if cfg!(target_vendor = "apple") { "Library/Caches" } else { ".cache" };
    env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(usual)))
}

/// Whether [`adopt_orphans`] works. Where it does not, only the trace tells who is still running.
pub const ADOPTS_ORPHANS: bool = cfg!(target_os = "linux");

/// Makes this process the parent of its descendants' orphans, so that it sees them end.
pub fn adopt_orphans() {
    // SAFETY: this call takes no pointers.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
    }
}

/// A path that opens one of this process's descriptors anew, even if its file has been deleted.
pub fn path_of_descriptor(descriptor: i32) -> PathBuf {
    let folder = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
    format!("{folder}/{descriptor}").into()
}

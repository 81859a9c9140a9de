//! All that the store asks of the operating system, but for mapping.

use std::fs::File;
use std::io;
use std::path::Path;

/// On Apple's systems this is `mach_absolute_time`, on which Metal gives host times.
#[cfg(unix)]
#[inline]
pub fn host_ns() -> u64 {
    #[cfg(not(target_vendor = "apple"))]
    use libc::CLOCK_MONOTONIC as CLOCK;
    #[cfg(target_vendor = "apple")]
    use libc::CLOCK_UPTIME_RAW as CLOCK;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid out-pointer, and this clock always exists.
    unsafe { libc::clock_gettime(CLOCK, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Counted from the first call, with room for a GPU's times from before it.
#[cfg(not(unix))]
pub fn host_ns() -> u64 {
    const FIRST_NS: u64 = 1 << 50;
    static ORIGIN: std::sync::OnceLock<std::time::Instant> = std::sync::OnceLock::new();
    FIRST_NS + ORIGIN.get_or_init(std::time::Instant::now).elapsed().as_nanos() as u64
}

/// Writing past `ulimit -f` would kill the program with SIGXFSZ.
#[cfg(unix)]
pub fn check_size_limit(file_len: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is a valid out-pointer.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    match libc::rlim_t::try_from(file_len) {
        Ok(len) if len <= limit.rlim_cur => Ok(()),
        _ => Err(io::Error::from_raw_os_error(libc::EFBIG)),
    }
}

#[cfg(not(unix))]
pub fn check_size_limit(_file_len: u64) -> io::Result<()> {
    Ok(())
}

/// The unit in which a stream's parts are reserved.
pub fn page_size() -> usize {
    #[cfg(target_os = "linux")]
    // SAFETY: `sysconf` only returns a number.
    if let Ok(size) = usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }) {
        return size;
    }
    4096
}

/// A number that processes share if their process ids mean the same: not across machines or containers.
pub fn pid_space() -> u32 {
    static SPACE: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    use std::sync::atomic::Ordering::Relaxed;
    if SPACE.load(Relaxed) == 0 {
        SPACE.store(ask_pid_space(), Relaxed);
    }
    SPACE.load(Relaxed)
}

/// As [`pid_space`], for a process that may have been forked into a container since.
pub fn ask_pid_space() -> u32 {
    let mut identity = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    identity.extend(namespace.as_os_str().as_encoded_bytes());
    crc32fast::hash(&identity).max(1)
}

/// Whether a process with this id exists, if that can be asked.
#[cfg(unix)]
pub fn process_exists(pid: u32) -> Option<bool> {
    let Ok(pid @ 1..) = i32::try_from(pid) else { return Some(false) };
    // SAFETY: signal 0 only checks.
    let answer = checked(unsafe { libc::kill(pid, 0) }.into());
    Some(answer.err().is_none_or(|error| error.raw_os_error() != Some(libc::ESRCH)))
}

#[cfg(not(unix))]
pub fn process_exists(_pid: u32) -> Option<bool> {
    None
}

/// Gives the disk space of whole pages back. They read as zeros from then on.
#[cfg(unix)]
pub fn punch_hole(file: &File, offset: u64, len: u64) -> io::Result<()> {
    let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
    let (offset, len) = (offset as libc::off_t, len as libc::off_t);
    #[cfg(not(target_vendor = "apple"))]
    let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
    #[cfg(not(target_vendor = "apple"))]
    // SAFETY: the descriptor is open.
    let result = unsafe { libc::fallocate(descriptor, mode, offset, len) };
    #[cfg(target_vendor = "apple")]
    let hole = libc::fpunchhole_t { fp_flags: 0, reserved: 0, fp_offset: offset, fp_length: len };
    #[cfg(target_vendor = "apple")]
    // SAFETY: the descriptor is open, and this command takes such a structure.
    let result = unsafe { libc::fcntl(descriptor, libc::F_PUNCHHOLE, &raw const hole) };
    checked(result.into())
}

#[cfg(not(unix))]
pub fn punch_hole(_file: &File, _offset: u64, _len: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Swaps two names in one step, which not every file system can.
#[cfg(unix)]
pub fn swap(one: &Path, other: &Path) -> io::Result<()> {
    let c_string = |path: &Path| std::ffi::CString::new(path.as_os_str().as_encoded_bytes());
    let (one, other) = (c_string(one)?, c_string(other)?);
    let (one, other, here) = (one.as_ptr(), other.as_ptr(), libc::AT_FDCWD);
    #[cfg(not(target_vendor = "apple"))]
    // SAFETY: both paths are valid C strings. Old C libraries have no wrapper for this call.
    let result = unsafe {
        libc::syscall(libc::SYS_renameat2, here, one, here, other, libc::RENAME_EXCHANGE)
    };
    #[cfg(target_vendor = "apple")]
    // SAFETY: both paths are valid C strings.
    let result = unsafe { libc::renameatx_np(here, one, here, other, libc::RENAME_SWAP) }.into();
    checked(result)
}

#[cfg(not(unix))]
pub fn swap(_one: &Path, _other: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(unix)]
fn checked(result: libc::c_long) -> io::Result<()> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

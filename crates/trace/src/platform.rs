//! All that this crate asks of the operating system, except for mapping files.

use std::fs::{File, OpenOptions};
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

/// When a process started, in a unit of the system's, which tells it from others with the same id.
/// Without an id, it is this process.
#[cfg(target_os = "linux")]
pub fn process_start(pid: Option<u32>) -> Option<u64> {
    let name = pid.map_or("self".to_owned(), |pid| pid.to_string());
    let status = std::fs::read(format!("/proc/{name}/stat")).ok()?;
    // It is the 22nd field. The second is the program's name in brackets, and can hold any text.
    let after_name = status.rsplit(|&byte| byte == b')').next()?;
    std::str::from_utf8(after_name).ok()?.split_whitespace().nth(19)?.parse().ok()
}

#[cfg(target_os = "macos")]
pub fn process_start(pid: Option<u32>) -> Option<u64> {
    let pid = pid.unwrap_or_else(std::process::id).cast_signed();
    let size = size_of::<libc::proc_bsdinfo>() as libc::c_int;
    // SAFETY: the structure holds only integers, and the call is given its size.
    let (filled, info) = unsafe {
        let mut info: libc::proc_bsdinfo = std::mem::zeroed();
        (libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), size), info)
    };
    (filled == size).then(|| info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn process_start(_pid: Option<u32>) -> Option<u64> {
    None
}

/// A value that changes when the calling thread is given its first system-call filter, or takes the
/// step that lets it add one.
pub fn confinement() -> [i32; 2] {
    #[cfg(target_os = "linux")]
    return [libc::PR_GET_SECCOMP, libc::PR_GET_NO_NEW_PRIVS].map(|option| {
        let unused: libc::c_ulong = 0;
        // SAFETY: these options only return a number.
        unsafe { libc::prctl(option, unused, unused, unused, unused) }
    });
    #[cfg(not(target_os = "linux"))]
    [0; 2]
}

/// Options that create a new file which only its owner can read. They follow no link, since a
/// sandboxed program may write to the trace's folder.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    {
        use std::os::unix::fs::OpenOptionsExt;
        options.mode(0o600).custom_flags(libc::O_NOFOLLOW);
    }
    options.write(true).create_new(true);
    options
}

/// Which file a descriptor stands for.
#[derive(Clone, Copy, Debug, Default)]
pub struct FileStatus {
    /// Its device and inode.
    pub identity: (u64, u64),
    pub is_deleted: bool,
}

/// The standard library would call `statx`, which system-call filters allow less often than `fstat`.
#[cfg(unix)]
#[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
pub fn file_status(file: &File) -> io::Result<FileStatus> {
    // SAFETY: `stat` holds only integers, and the call only fills it in.
    let (result, status) = unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        (libc::fstat(std::os::fd::AsRawFd::as_raw_fd(file), &mut status), status)
    };
    checked(result.into())?;
    let identity = (status.st_dev as u64, status.st_ino as u64);
    Ok(FileStatus { identity, is_deleted: status.st_nlink == 0 })
}

#[cfg(not(unix))]
pub fn file_status(_file: &File) -> io::Result<FileStatus> {
    Ok(FileStatus::default())
}

#[cfg(unix)]
fn descriptor_limit() -> libc::rlimit {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is a valid out-pointer.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit
}

/// Moves a file to a descriptor far above those that the program is given, where there is one.
#[cfg(unix)]
pub fn with_high_descriptor(file: File) -> io::Result<File> {
    use std::os::fd::{AsRawFd, FromRawFd};
    const AFTER_STANDARD_ERROR: libc::c_int = 3;
    let high = (descriptor_limit().rlim_cur.min(1024) * 3 / 4) as libc::c_int;
    for least in [high.max(AFTER_STANDARD_ERROR), AFTER_STANDARD_ERROR] {
        if file.as_raw_fd() >= least {
            return Ok(file);
        }
        // SAFETY: the descriptor is open, and nothing else owns its copy.
        unsafe {
            if let copy @ 0.. = libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, least) {
                return Ok(File::from_raw_fd(copy));
            }
        }
    }
    Err(io::Error::last_os_error())
}

#[cfg(not(unix))]
pub fn with_high_descriptor(file: File) -> io::Result<File> {
    Ok(file)
}

/// Whether a reader can keep `file` open and still have descriptors to spare. The soft limit on
/// descriptors is raised if that is what it takes.
#[cfg(unix)]
pub fn can_keep_open(file: &File) -> bool {
    let limit = descriptor_limit();
    let spare = (limit.rlim_cur / 4).min(128);
    let needed = std::os::fd::AsRawFd::as_raw_fd(file) as libc::rlim_t + spare;
    let raised = libc::rlimit { rlim_cur: (2 * needed).min(limit.rlim_max), ..limit };
    needed < limit.rlim_cur
        // SAFETY: the call only reads `raised`.
        || (needed < raised.rlim_cur && unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &raised) } == 0)
}

#[cfg(not(unix))]
pub fn can_keep_open(_file: &File) -> bool {
    true
}

/// Up to `len` bytes at `offset`; fewer at the end of the file. Threads may share the file.
pub fn read_at<'a>(
    file: &File,
    offset: u64,
    len: usize,
    buffer: &'a mut Vec<u8>,
) -> io::Result<&'a [u8]> {
    #[cfg(unix)]
    use std::os::unix::fs::FileExt;
    #[cfg(windows)]
    use std::os::windows::fs::FileExt;
    // The buffer grows in steps, so that a false length takes no memory.
    const STEP: usize = 1 << 20;
    let mut filled = 0;
    while filled < len {
        buffer.resize(len.min(filled + STEP), 0);
        let (rest, at) = (&mut buffer[filled..], offset.saturating_add(filled as u64));
        #[cfg(unix)]
        let read = file.read_at(rest, at);
        #[cfg(windows)]
        let read = file.seek_read(rest, at);
        match read {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    buffer.truncate(filled);
    Ok(buffer)
}

#[cfg(unix)]
pub fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(not(unix))]
pub fn write_at(mut file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    io::Write::write_all(&mut file, bytes)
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

/// How many more bytes the file system of `file` takes, if it says.
#[cfg(unix)]
pub fn free_space(file: &File) -> Option<u64> {
    let mut info = std::mem::MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: the descriptor is open, and a call that succeeds fills `info`.
    let info = unsafe {
        let result = libc::fstatvfs(std::os::fd::AsRawFd::as_raw_fd(file), info.as_mut_ptr());
        (result == 0).then(|| info.assume_init())?
    };
    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    (info.f_blocks > 0).then(|| (info.f_bavail as u64).saturating_mul(info.f_frsize as u64))
}

#[cfg(not(unix))]
pub fn free_space(_file: &File) -> Option<u64> {
    None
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

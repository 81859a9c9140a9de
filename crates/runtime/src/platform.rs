//! All that the runtime asks of the operating system.

use std::io;
use std::thread::{Builder, JoinHandle};

/// The system's id of the calling thread.
#[inline]
pub fn thread_id() -> u32 {
    thread_local! {
        static CACHED: std::cell::Cell<Option<(crate::Generation, u32)>> = const { std::cell::Cell::new(None) };
    }
    match CACHED.get() {
        Some((generation, id)) if generation.is_current() => id,
        _ => {
            let id = ask_thread_id();
            CACHED.set(Some((crate::Generation::current(), id)));
            id
        }
    }
}

#[cfg(target_os = "linux")]
fn ask_thread_id() -> u32 {
    // SAFETY: this call takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

#[cfg(target_vendor = "apple")]
fn ask_thread_id() -> u32 {
    let mut id = 0;
    // SAFETY: the thread is this one, and `id` is a valid out-pointer.
    unsafe { libc::pthread_threadid_np(libc::pthread_self(), &mut id) };
    id as u32
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
fn ask_thread_id() -> u32 {
    static NEXT: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(1);
    NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
}

/// Starts a thread that is never handed one of the program's signals.
pub fn spawn_quiet_thread(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    with_signals_blocked(|| Builder::new().name(name.to_owned()).spawn(work))
}

#[cfg(unix)]
fn with_signals_blocked<R>(work: impl FnOnce() -> R) -> R {
    let (mut all, mut before) = (std::mem::MaybeUninit::uninit(), std::mem::MaybeUninit::uninit());
    // SAFETY: each set is filled by one call before another reads it.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        result
    }
}

#[cfg(not(unix))]
fn with_signals_blocked<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// Has `handler` run when the process exits, before those registered earlier.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the C library runs the handler before it unloads the code that registered it.
    unsafe { libc::atexit(handler) };
}

#[cfg(unix)]
pub fn in_forked_child(handler: extern "C" fn()) {
    // SAFETY: the handler only touches an atomic, which is allowed after a fork.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

#[cfg(not(unix))]
pub fn in_forked_child(_handler: extern "C" fn()) {}

#[cfg(unix)]
pub fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the length given is within the buffer.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    std::ffi::CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(not(unix))]
pub fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or_default()
}

/// The time service's bound on the wall clock's error, if the clock is synchronised.
pub fn wall_clock_error_ns() -> Option<u64> {
    #[cfg(target_os = "linux")]
    {
        // A service manager's system-call filter may kill a process for this call.
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        status.lines().find(|line| line.split_whitespace().eq(["Seccomp:", "0"]))?;
        // SAFETY: `timex` holds only integers, and with no mode set the call only fills it in.
        let (state, clock) = unsafe {
            let mut clock: libc::timex = std::mem::zeroed();
            (libc::adjtimex(&mut clock), clock)
        };
        let is_synchronised = state >= 0 && state != libc::TIME_ERROR;
        u64::try_from(clock.maxerror).ok().filter(|_| is_synchronised).map(|micros| micros * 1000)
    }
    #[cfg(not(target_os = "linux"))]
    None
}

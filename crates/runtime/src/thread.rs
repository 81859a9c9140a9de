//! The program's threads, and ours among them.

use crate::per_process::Generation;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

/// The system's id of the calling thread.
#[inline]
pub fn thread_id() -> u32 {
    thread_local! {
        static CACHED: std::cell::Cell<Option<(Generation, u32)>> = const { std::cell::Cell::new(None) };
    }
    match CACHED.get() {
        Some((generation, id)) if generation.is_current() => id,
        _ => {
            let id = ask_thread_id();
            CACHED.set(Some((Generation::current(), id)));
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
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// The name of the collector thread, with which those of our other threads begin.
pub(crate) const COLLECTOR: &str = "warpglass";

/// A new thread may need a lock of the dynamic linker that its starter holds.
const START_PATIENCE: Duration = Duration::from_millis(50);

/// Starts a thread that is never handed one of the program's signals, and does not keep the process
/// alive once the program's own threads have ended. `name` begins with `warpglass`.
///
/// It has set itself up by the time this returns, so the program may then forbid the system calls
/// which that takes.
pub fn spawn_quiet_thread(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let has_started = Arc::new(AtomicBool::new(false));
    let started = Arc::clone(&has_started);
    let run = move || {
        shrink_heap_once();
        started.store(true, Ordering::Release);
        work();
    };
    let handle = with_signals_blocked(|| Builder::new().name(name.to_owned()).spawn(run))?;
    wait_until(START_PATIENCE, || has_started.load(Ordering::Acquire));
    Ok(handle)
}

/// The first time that glibc shrinks a thread's heap, it opens a file in `/proc`. That must not happen
/// after the program has forbidden it. The blocks are too small to be mapped, and are never written.
fn shrink_heap_once() {
    if cfg!(all(target_os = "linux", target_env = "gnu")) {
        let blocks = Vec::from_iter((0..64).map(|_| Vec::<u8>::with_capacity(120 << 10)));
        drop(std::hint::black_box(blocks));
    }
}

/// Sleeps until `is_done`, or for `patience` at most. This is safe in a signal handler.
pub(crate) fn wait_until(patience: Duration, is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() && start.elapsed() < patience {
        std::thread::sleep(Duration::from_micros(100));
    }
}

/// What the kernel says of one thread.
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux can stand by"))]
pub(crate) struct Status {
    pub id: u32,
    pub parent: u32,
    /// When it started, in a unit of the system's.
    pub start: u64,
    name: Vec<u8>,
    has_ended: bool,
    threads_in_process: usize,
    blocks_all_signals: bool,
}

impl Status {
    pub fn read(folder: &Path) -> Option<Self> {
        // The first 31 signals, but for SIGKILL and SIGSTOP.
        const ALL_SIGNALS: u64 = 0x7ffb_feff;
        let line = std::fs::read(folder.join("stat")).ok()?;
        // The name is in parentheses, and may hold any character.
        let start = line.iter().position(|&byte| byte == b'(')? + 1;
        let end = line.iter().rposition(|&byte| byte == b')')?;
        let fields: Vec<_> = str::from_utf8(&line[end + 1..]).ok()?.split_whitespace().collect();
        let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
        Some(Self {
            id: str::from_utf8(&line[..start - 1]).ok()?.trim().parse().ok()?,
            parent: number(1)? as u32,
            start: number(19)?,
            name: line.get(start..end)?.to_vec(),
            has_ended: *fields.first()? == "Z",
            threads_in_process: number(17)? as usize,
            blocks_all_signals: number(29)? & ALL_SIGNALS == ALL_SIGNALS,
        })
    }

    /// A program that links the zones library and is also recorded has two copies of this crate, so our
    /// threads are recognised and not counted.
    fn is_ours(&self) -> bool {
        self.name.starts_with(COLLECTOR.as_bytes()) && self.blocks_all_signals
    }
}

/// Whether the main thread has left by `pthread_exit`.
pub(crate) fn main_has_ended() -> bool {
    Status::read("/proc/self".as_ref()).is_some_and(|main| main.has_ended)
}

/// Whether only threads of ours are left, and the caller is the one collector thread among them that is
/// to end the process. `None` if `/proc` cannot be read, as in a program that has confined itself.
pub(crate) fn is_last_collector() -> Option<bool> {
    const MOST_OF_OURS: usize = 16;
    let main = || Status::read("/proc/self".as_ref());
    if main().map(|main| !main.has_ended || main.threads_in_process > MOST_OF_OURS)? {
        return Some(false);
    }
    let ours: Vec<(u32, Status)> = std::fs::read_dir("/proc/self/task")
        .ok()?
        .flatten()
        .filter_map(|it| Some((it.file_name().to_str()?.parse().ok()?, Status::read(&it.path())?)))
        .filter(|(_, status)| status.is_ours() && !status.has_ended)
        .collect();
    let names = [COLLECTOR, crate::standby::THREAD].map(str::as_bytes);
    let collectors = ours.iter().filter(|(_, status)| names.contains(&&*status.name));
    // This `/proc` may number threads as another namespace does.
    let own = std::fs::read_link("/proc/thread-self").ok()?.file_name()?.to_str()?.parse().ok();
    // The main thread is still counted after it has ended.
    Some(main()?.threads_in_process == ours.len() + 1 && collectors.map(|it| it.0).min() == own)
}

/// Runs `work` while the calling thread takes no signal.
#[cfg(unix)]
pub fn with_signals_blocked<R>(work: impl FnOnce() -> R) -> R {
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

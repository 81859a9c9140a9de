//! Running the program as if we were not there: its signals, its exit status, its children.

use super::witness::Witness;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::time::Duration;

const FORWARDED: [i32; 7] = [
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGHUP,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
];

/// How long a service manager gets to signal the rest of our group, which it does one by one.
const GROUP_DELAY: Duration = Duration::from_millis(20);

/// Set in a queued signal that the program is known to have.
const HAS_IT_ALREADY: u8 = 0x80;
/// Set in one that came while no program ran.
const MISSED_IT: u8 = 0x40;

/// The program's process id while it runs.
static PROGRAM: AtomicI32 = AtomicI32::new(0);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);
/// The ends of a queue that holds a byte for each signal, from the handler to [`Child::wait`].
static QUEUE: OnceLock<(UnixStream, UnixStream)> = OnceLock::new();

extern "C" fn enqueue(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `info`.
    let (program, sender) = (PROGRAM.load(SeqCst), unsafe { (*info).si_pid() });
    let stops = [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP].contains(&signal);
    INTERRUPTED.fetch_or(stops, SeqCst);
    // The terminal's keys reach the whole process group.
    let is_key = sender == 0 && [libc::SIGINT, libc::SIGQUIT].contains(&signal);
    let byte = match program {
        0 => signal as u8 | MISSED_IT,
        _ if sender == program || is_key => signal as u8 | HAS_IT_ALREADY,
        _ => signal as u8,
    };
    if let Some((input, _)) = QUEUE.get() {
        // SAFETY: `write` may be called in a handler, and this one never blocks.
        unsafe { libc::write(input.as_raw_fd(), (&raw const byte).cast(), 1) };
    }
}

extern "C" fn disregard(_: i32, _: *mut libc::siginfo_t, _: *mut libc::c_void) {}

/// Handlers, unlike ignored or blocked signals, are not passed on to the program.
fn handle(signal: i32, handler: extern "C" fn(i32, *mut libc::siginfo_t, *mut libc::c_void)) {
    // SAFETY: all-zero is a valid `sigaction`, and our handlers are async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        // What `nohup` ignores stays ignored, but children cannot be waited for if SIGCHLD is.
        if action.sa_sigaction != libc::SIG_IGN || signal == libc::SIGCHLD {
            action.sa_sigaction = handler as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

/// Turns a write past `ulimit -f` into an error, where it would end this command.
pub fn survive_file_size_limit() {
    handle(libc::SIGXFSZ, disregard);
}

/// Whether the user has asked us to stop.
pub fn was_interrupted() -> bool {
    INTERRUPTED.load(SeqCst)
}

/// The running program.
pub struct Child {
    pid: i32,
    signals: &'static UnixStream,
    witness: Witness,
}

impl Child {
    /// Starts the program. From here on, signals go to it, and no longer end this command.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let ends = UnixStream::pair()?;
        ends.0.set_nonblocking(true)?;
        let (_, signals) = QUEUE.get_or_init(|| ends);
        FORWARDED.into_iter().chain([libc::SIGCHLD]).for_each(|signal| handle(signal, enqueue));
        crate::platform::adopt_orphans();
        let witness = Witness::start();
        let pid = command.spawn()?.id() as i32;
        PROGRAM.store(pid, SeqCst);
        Ok(Self { pid, signals, witness })
    }

    /// Waits for the program itself, and passes on the signals that only we were sent.
    pub fn wait(mut self) -> io::Result<ExitStatus> {
        // If SIGCHLD came to us blocked, no signal tells of the end.
        self.signals.set_read_timeout(Some(Duration::from_millis(250)))?;
        loop {
            match reap(-1, libc::WNOHANG)? {
                (0, _) => self.forward(),
                (pid, status) if pid == self.pid => {
                    PROGRAM.store(0, SeqCst);
                    return Ok(status);
                }
                (pid, status) => self.witness.child_ended(pid, status),
            }
        }
    }

    /// Waits for signals, and deals with them.
    fn forward(&mut self) {
        let mut queued = [0; 64];
        let len = self.signals.read(&mut queued).unwrap_or(0);
        let signal_of = |byte: u8| i32::from(byte & !(HAS_IT_ALREADY | MISSED_IT));
        let mut queued = queued[..len].to_vec();
        queued.retain(|&byte| signal_of(byte) != libc::SIGCHLD);
        if queued.is_empty() {
            return;
        }
        std::thread::sleep(GROUP_DELAY);
        let seen = self.witness.shared(&Vec::from_iter(queued.iter().copied().map(signal_of)));
        // SAFETY: the process is our child, and has not been waited for.
        unsafe {
            let is_in_our_group = libc::getpgid(self.pid) == libc::getpgrp();
            for byte in queued.into_iter().filter(|byte| byte & HAS_IT_ALREADY == 0) {
                if byte & MISSED_IT != 0 || !is_in_our_group || !seen.contains(&signal_of(byte)) {
                    libc::kill(self.pid, signal_of(byte));
                }
            }
        }
    }
}

/// Whether any child of ours is still running.
pub fn has_descendants() -> bool {
    loop {
        match reap(-1, libc::WNOHANG) {
            Ok((0, _)) => return true,
            Ok(_) => {}
            Err(_) => return false,
        }
    }
}

/// `waitpid`.
pub fn reap(pid: i32, options: i32) -> io::Result<(i32, ExitStatus)> {
    let mut status = 0;
    // SAFETY: `status` is a valid out-pointer.
    match unsafe { libc::waitpid(pid, &mut status, options) } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok((pid, ExitStatus::from_raw(status))),
    }
}

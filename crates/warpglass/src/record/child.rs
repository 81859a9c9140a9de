//! Running the program as if we were not there: its signals, its exit status, its children.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

const FORWARDED: [i32; 7] = [
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGHUP,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
];

/// The program's process id while it runs.
static PROGRAM: AtomicI32 = AtomicI32::new(0);
/// The last signal that came while no program ran.
static UNDELIVERED: AtomicI32 = AtomicI32::new(0);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

extern "C" fn forward(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `info`; `kill` may be called in a handler.
    unsafe {
        let (program, sender) = (PROGRAM.load(SeqCst), (*info).si_pid());
        INTERRUPTED
            .fetch_or(![libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM].contains(&signal), SeqCst);
        // The terminal's keys reach the whole process group, so the program has those already.
        let has_it_already =
            sender == program || (sender == 0 && [libc::SIGINT, libc::SIGQUIT].contains(&signal));
        if program == 0 {
            UNDELIVERED.store(signal, SeqCst);
        } else if !has_it_already {
            libc::kill(program, signal);
        }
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
pub struct Child(i32);

impl Child {
    /// Starts the program. From here on, signals go to it, and no longer end this command.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        FORWARDED.into_iter().for_each(|signal| handle(signal, forward));
        handle(libc::SIGCHLD, disregard);
        // SAFETY: this only makes us the parent of the program's orphans, so that we see them end.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        }
        let pid = command.spawn()?.id() as i32;
        PROGRAM.store(pid, SeqCst);
        if let signal @ 1.. = UNDELIVERED.swap(0, SeqCst) {
            // SAFETY: the process is our child, and has not been waited for.
            unsafe { libc::kill(pid, signal) };
        }
        Ok(Self(pid))
    }

    /// Waits for the program itself.
    pub fn wait(self) -> io::Result<ExitStatus> {
        loop {
            match reap(0) {
                Ok((pid, status)) if pid == self.0 => {
                    PROGRAM.store(0, SeqCst);
                    return Ok(status);
                }
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
    }
}

/// Whether any process that the program started is still running.
pub fn has_descendants() -> bool {
    loop {
        match reap(libc::WNOHANG) {
            Ok((0, _)) => return true,
            Ok(_) => {}
            Err(_) => return false,
        }
    }
}

/// Whether a process with this id exists.
pub fn is_running(pid: u32) -> bool {
    // SAFETY: signal 0 only checks.
    i32::try_from(pid).is_ok_and(|pid| pid > 0 && unsafe { libc::kill(pid, 0) } == 0)
}

fn reap(options: i32) -> io::Result<(i32, ExitStatus)> {
    let mut status = 0;
    // SAFETY: `status` is a valid out-pointer.
    match unsafe { libc::waitpid(-1, &mut status, options) } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok((pid, ExitStatus::from_raw(status))),
    }
}

//! Saving what has finished when SIGTERM is about to end the process.
//!
//! Python ends the idle workers of a pool that way, just after their last result. Our handler stands
//! in only for the default action, which it then takes. The program never sees it.

use crate::exit_hooks::Departure;
use crate::interpose::Redirect;
use crate::thread::{wait_until, with_signals_blocked};
use libc::{SIG_DFL, SIGTERM, c_int, sighandler_t};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::time::Duration;
use std::{mem, ptr};

type Sigaction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
type Signal = unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t;

type Kill = unsafe extern "C" fn(libc::pid_t, c_int) -> c_int;

/// How long a signal that a process sends itself is left to the thread that the kernel chose for it.
const DELIVERY: Duration = Duration::from_millis(50);

/// The id of this process, once the signal has come.
static TERMINATED: AtomicU32 = AtomicU32::new(0);
static KILL: AtomicUsize = AtomicUsize::new(0);
static SIGACTION: AtomicUsize = AtomicUsize::new(0);
static SIGNAL: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

/// The functions through which a program could learn of our handler, or outrun it.
pub(crate) fn redirects() -> [Redirect; 4] {
    let redirect =
        |name, hook: *const (), original| Redirect { name, replacement: hook as usize, original };
    [
        redirect("kill", our_kill as _, &KILL),
        redirect("sigaction", our_sigaction as _, &SIGACTION),
        redirect("signal", our_signal::<0> as _, &SIGNAL[0]),
        redirect("__sysv_signal", our_signal::<1> as _, &SIGNAL[1]),
    ]
}

/// Catches SIGTERM if it would end the process. Call this once the [`redirects`] are in place, and
/// whenever the program changes its action: LLVM's handler puts the default back and raises it again.
pub(crate) fn catch() {
    // The default action of a container's first process is to ignore the signal.
    if SIGACTION.load(Ordering::Acquire) != 0
        && std::process::id() != 1
        && action() == Some(SIG_DFL)
    {
        // SAFETY: all-zero is a valid action, and the handler is async-signal-safe.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = ours();
            // So the signal that the handler raises, or a second one, ends the process at once.
            action.sa_flags = libc::SA_RESETHAND | libc::SA_NODEFER | libc::SA_ONSTACK;
            original_sigaction()(SIGTERM, &action, ptr::null_mut());
        }
    }
}

fn original_sigaction() -> Sigaction {
    // SAFETY: nothing here runs before `sigaction` has been redirected, which stores its address.
    unsafe { mem::transmute::<usize, Sigaction>(SIGACTION.load(Ordering::Acquire)) }
}

/// The action for SIGTERM, unless a filter forbids asking.
fn action() -> Option<sighandler_t> {
    // SAFETY: all-zero is a valid action, and without a new one the call only reads.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (original_sigaction()(SIGTERM, ptr::null(), &mut action) == 0)
            .then_some(action.sa_sigaction)
    }
}

fn ours() -> sighandler_t {
    on_signal as *const () as sighandler_t
}

extern "C" fn on_signal(_: c_int) {
    // The kernel puts the default back as it delivers the signal. Without that there was none for
    // us: a program that found us by a raw system call may call us from a handler of its own.
    if action().is_none_or(|action| action == SIG_DFL) {
        TERMINATED.store(std::process::id(), Ordering::Release);
        crate::before_departure(Departure::Exit);
    }
}

fn has_come() -> bool {
    TERMINATED.load(Ordering::Acquire) == std::process::id()
}

/// Ends the process if SIGTERM has come, so that no thread leaves with a status of its own meanwhile.
pub(crate) fn complete() {
    if has_come() {
        // SAFETY: these calls take no pointers. Each later one serves if a filter refuses the others.
        unsafe {
            libc::raise(SIGTERM);
            libc::syscall(libc::SYS_kill, libc::getpid(), SIGTERM);
            libc::syscall(libc::SYS_exit_group, 128 + SIGTERM);
        }
    }
}

/// A thread that terminates its own process does not run on while another takes the signal.
unsafe extern "C" fn our_kill(pid: libc::pid_t, signal: c_int) -> c_int {
    // SAFETY: the address is `kill`'s, and no call here takes pointers.
    unsafe {
        let is_own = || [0, libc::getpid(), -libc::getpgrp()].contains(&pid);
        let is_fatal = signal == SIGTERM && is_own() && action() == Some(ours());
        let result = mem::transmute::<usize, Kill>(KILL.load(Ordering::Acquire))(pid, signal);
        if is_fatal && result == 0 {
            wait_until(DELIVERY, has_come);
            // The chosen thread may not get to run. A change of mask makes this one take the signal
            // if it is still pending, and otherwise the action shows whether it was delivered.
            with_signals_blocked(|| ());
            on_signal(SIGTERM);
        }
        result
    }
}

unsafe extern "C" fn our_sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the arguments are the program's, and a call that succeeds has filled `old` if it is not null.
    unsafe {
        let result = original_sigaction()(signal, new, old);
        if result == 0 && !old.is_null() && (*old).sa_sigaction == ours() {
            old.write(mem::zeroed());
        }
        if signal == SIGTERM && !new.is_null() {
            catch();
        }
        result
    }
}

unsafe extern "C" fn our_signal<const INDEX: usize>(
    signal: c_int,
    new: sighandler_t,
) -> sighandler_t {
    // SAFETY: the address is that of a function of this type, and the arguments are the program's.
    let old = unsafe {
        mem::transmute::<usize, Signal>(SIGNAL[INDEX].load(Ordering::Acquire))(signal, new)
    };
    if signal == SIGTERM {
        catch();
    }
    if old == ours() { SIG_DFL } else { old }
}

//! What the kernel may refuse, and the fix for each.

use super::perf_event::PerfEvent;
use super::remote_memory;
use crate::stacks::Obstacle;
use std::io;
use std::process::{Command, Stdio};
use warpglass_trace::Stream;

pub fn perf_refused(error: &io::Error) -> Option<Obstacle> {
    let cause = format!(
        "threads are not sampled while they run native code: perf events are refused ({error})"
    );
    let fix = "`sysctl kernel.perf_event_paranoid=2`, and in a container --cap-add PERFMON";
    (error.raw_os_error() != Some(libc::ESRCH)).then_some(Obstacle { cause, fix })
}

/// Gives `None` if the thread has only ended.
pub fn reading_refused(error: &io::Error) -> Option<Obstacle> {
    let cause = format!("threads are not sampled: reading them from outside is refused ({error})");
    let fix = "`sysctl kernel.yama.ptrace_scope=1` (0 for `attach`), and in a container --cap-add SYS_PTRACE";
    let has_ended =
        error.kind() == io::ErrorKind::NotFound || error.raw_os_error() == Some(libc::ESRCH);
    (!has_ended).then_some(Obstacle { cause, fix })
}

pub fn note(stream: &Stream, obstacle: Option<Obstacle>) {
    if let Some(Obstacle { cause, fix }) = obstacle {
        stream.note("not-sampled", &format!("Some {cause}. Fix: {fix}."));
    }
}

/// Fails if a process's memory may not be read. The address need not exist for that to show.
pub fn check_reading(pid: u32) -> io::Result<()> {
    match remote_memory::read(pid, 0, &mut [0]) {
        Err(error) if error.raw_os_error() != Some(libc::EFAULT) => Err(error),
        _ => Ok(()),
    }
}

/// What keeps threads from being sampled here, as a child process shows.
pub fn sampling_obstacles() -> Vec<Obstacle> {
    let Ok(mut child) = Command::new("/bin/sh").stdin(Stdio::piped()).spawn() else {
        return Vec::new();
    };
    let has_call = std::fs::read(format!("/proc/{}/syscall", child.id())).map_err(io::Error::other);
    let reading = has_call.and_then(|_| check_reading(child.id())).err();
    let perf = PerfEvent::open(child.id()).err();
    // It ends with its input, which waiting closes.
    let _ = child.wait();
    Vec::from_iter(reading.and_then(|it| reading_refused(&it)).or_else(|| perf_refused(&perf?)))
}

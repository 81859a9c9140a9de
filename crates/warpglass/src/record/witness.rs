//! Telling a signal that was sent to our whole process group from one that was sent to us alone.
//!
//! The program has the first kind already, and nothing in a signal says which kind it is. So an idle
//! process stands in the group, and dies of whatever the group is sent. It is `cat` and no copy of
//! this command, so that `pkill warpglass` passes it by.

use std::io::PipeWriter;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// A signal that has not reached us by then was sent to the witness alone.
const MEMORY: Duration = Duration::from_secs(5);

/// Without `cat` it sees nothing, and every signal counts as ours alone.
#[derive(Default)]
pub struct Witness {
    /// Its id, and the pipe whose closing ends it, also if we are killed.
    process: Option<(i32, PipeWriter)>,
    /// What it has died of, and when. Our own copy of a signal may reach us later than the news.
    seen: Vec<(i32, Instant)>,
}

impl Witness {
    pub fn start() -> Self {
        Self { process: spawn(), seen: Vec::new() }
    }

    /// Those of `signals`, which we have been sent, that the whole group was sent.
    pub fn shared(&mut self, signals: &[i32]) -> Vec<i32> {
        let next = spawn();
        self.dismiss();
        self.process = next;
        let shared = self.seen.extract_if(.., |(signal, _)| signals.contains(signal));
        let shared = shared.filter(|(_, when)| when.elapsed() < MEMORY);
        shared.map(|(signal, _)| signal).collect()
    }

    fn note(&mut self, end: ExitStatus) {
        self.seen.extend(end.signal().map(|signal| (signal, Instant::now())));
    }

    /// Takes note of a child that someone else has waited for, if it is the witness.
    pub fn child_ended(&mut self, pid: i32, status: ExitStatus) {
        if self.process.take_if(|(own, _)| *own == pid).is_some() {
            self.note(status);
        }
    }

    /// A signal that is on its way ends the process before the end of its input can.
    fn dismiss(&mut self) {
        if let Some((pid, input)) = self.process.take() {
            drop(input);
            // SAFETY: the process is our child, and has not been waited for.
            unsafe { libc::kill(pid, libc::SIGCONT) };
            if let Ok((_, end)) = super::child::reap(pid, 0) {
                self.note(end);
            }
        }
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.dismiss();
    }
}

fn spawn() -> Option<(i32, PipeWriter)> {
    let (reader, writer) = std::io::pipe().ok()?;
    let mut command = Command::new("cat");
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or("/bin".into()));
    command.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: `setrlimit` is a plain system call, which may be made between fork and exec.
    unsafe {
        command.pre_exec(|| {
            // SIGQUIT must leave no core file of ours.
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            Ok(())
        });
    }
    Some((command.spawn().ok()?.id() as i32, writer))
}

//! Telling a signal that was sent to our whole process group from one that was sent to us alone.
//!
//! The program has the first kind already, and nothing in a signal says which kind it is. So an idle
//! process stands in the group, and dies of whatever the group is sent. It is `cat` and no copy of
//! this command, so that `pkill warpglass` passes it by.

use std::io::PipeWriter;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};

/// Without `cat` it sees nothing, and every signal counts as ours alone.
#[derive(Default)]
pub struct Witness {
    /// Its id, and the pipe whose closing ends it, also if we are killed.
    process: Option<(i32, PipeWriter)>,
    seen: Vec<i32>,
}

impl Witness {
    pub fn start() -> Self {
        Self { process: spawn(), seen: Vec::new() }
    }

    /// The signals that the group has been sent since the last call.
    pub fn take_seen(&mut self) -> Vec<i32> {
        let next = spawn();
        self.dismiss();
        self.process = next;
        std::mem::take(&mut self.seen)
    }

    /// Takes note of a child that someone else has waited for, if it is the witness.
    pub fn child_ended(&mut self, pid: i32, status: ExitStatus) {
        if self.process.take_if(|(own, _)| *own == pid).is_some() {
            self.seen.extend(status.signal());
        }
    }

    /// A signal that is on its way ends the process before the end of its input can.
    fn dismiss(&mut self) {
        if let Some((pid, input)) = self.process.take() {
            drop(input);
            // SAFETY: the process is our child, and has not been waited for.
            unsafe { libc::kill(pid, libc::SIGCONT) };
            self.seen.extend(super::child::reap(pid, 0).ok().and_then(|(_, end)| end.signal()));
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

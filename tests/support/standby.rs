//! A program that stands by and works on request, and `warpglass attach`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Finished, Record, Report, Running, wait_until, warpglass};

/// A program that carries out each line of its input, and then prints `done` and the line's number.
pub struct Server {
    /// The process.
    pub running: Running,
    record: Record,
    lines: usize,
}

impl Server {
    /// Starts it under `record --standby`.
    pub fn start(record: Record) -> Self {
        let record = record.options(["--standby"]);
        Self::start_as(record.command(), record)
    }

    /// Starts it by `command`, in the folder of `record`.
    pub fn start_as(mut command: Command, record: Record) -> Self {
        Self { running: Running::start(command.stdin(Stdio::piped())), record, lines: 0 }
    }

    pub fn pid(&self) -> u32 {
        self.running.child.id()
    }

    /// Its working folder.
    pub fn folder(&self) -> &Path {
        self.record.folder()
    }

    /// Has it carry out `line`, and waits for that.
    #[track_caller]
    pub fn ask(&mut self, line: &str) {
        self.lines += 1;
        writeln!(self.running.child.stdin.as_ref().expect("a pipe"), "{line}").expect("it runs");
        self.running.wait_for_stdout(&format!("done {}\n", self.lines));
    }

    /// The command line that attaches to it, and the trace that this saves.
    pub fn attach_command(&self) -> (Command, PathBuf) {
        let (mut command, trace) = (warpglass(), self.folder().join("window.wgt"));
        command.args(["attach", &self.pid().to_string(), "--force", "-o"]).arg(&trace);
        (command, trace)
    }

    /// Attaches, and waits until the window is open.
    #[track_caller]
    pub fn attach(&self) -> Attached {
        let (mut command, trace) = self.attach_command();
        let mut running = Running::start(command.stdin(Stdio::null()));
        wait_until("attach records", || {
            let has_ended = running.child.try_wait().expect("the child is ours").is_some();
            assert!(!has_ended, "attach ended: {}", running.stderr());
            running.stderr().contains("recording process")
        });
        Attached { running, trace }
    }

    /// Records just these lines.
    #[track_caller]
    pub fn window(&mut self, lines: &[&str]) -> Report {
        let attached = self.attach();
        lines.iter().for_each(|line| self.ask(line));
        attached.finish()
    }

    /// Ends its input, after which it must succeed.
    #[track_caller]
    pub fn finish(&mut self) -> Finished {
        drop(self.running.child.stdin.take());
        let finished = self.running.wait();
        finished.assert_success();
        finished
    }
}

/// A `warpglass attach` that is recording.
pub struct Attached {
    pub running: Running,
    pub trace: PathBuf,
}

impl Attached {
    /// Ends it as Ctrl-C does, and gives the report of its trace, which must be whole.
    #[track_caller]
    pub fn finish(mut self) -> Report {
        self.running.signal(libc::SIGINT);
        self.running.wait().assert_success().assert_says("trace saved");
        let report = Report::of(&self.trace, &[]);
        assert!(self.trace.is_file() && report.complete && report.dropped == 0, "{report:?}");
        report
    }
}

//! `top`, on recordings that the tests themselves write, in a real terminal.

mod metrics;

use support::traces;
use warpglass_tests as support;

use std::path::{Path, PathBuf};
use std::process::Command;
use support::{Finished, run, wait_until, warpglass};
use tempfile::TempDir;
use traces::{HOSTILE, Program};
use warpglass_trace::*;

/// A recording of this process.
struct Recording {
    path: PathBuf,
    program: Program,
    frames: u64,
}

impl Recording {
    fn start(folder: &Path, name: &str) -> Self {
        let path = folder.join(name);
        std::fs::create_dir(&path).unwrap();
        let program = Program::start(&path, traces::process(std::process::id()), Api::Vulkan);
        Self { path, program, frames: 0 }
    }

    /// Frames of a minute, in which `name` runs for 45 s: long, so that the pace of the machine does
    /// not count.
    fn present(&mut self, name: &str, frames: u64) {
        const SECOND: u64 = 1_000_000_000;
        for index in self.frames + 1..=self.frames + frames {
            let (program, at) = (&mut self.program, index * 60 * SECOND);
            program.dispatch(name, at, at + 45 * SECOND);
            let time = program.interval(at, at + 60 * SECOND);
            program.writer.frame(&Frame { queue: program.queue, swapchain: 0, index, time });
        }
        self.frames += frames;
        self.program.writer.flush();
    }

    /// Steps of 5 ms of work and then a pause. Times are in milliseconds.
    fn train(&mut self, from: u64, steps: u64, pause: u64) {
        const MS: u64 = 1_000_000;
        for at in (0..steps).map(|step| (from + step * (5 + pause)) * MS) {
            self.program.dispatch("forward", at, at + 2 * MS);
            self.program.dispatch("backward", at + 2 * MS, at + 5 * MS);
        }
        self.program.writer.flush();
    }
}

fn once(folder: &Path, arguments: &[&str]) -> Finished {
    let mut command = warpglass();
    command.current_dir(folder).env_remove("COLUMNS").env_remove("CLICOLOR_FORCE");
    run(command.args(["top", "--once", "--interval", "100ms"]).args(arguments))
}

fn words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// A terminal of 80 by 24 with a shell, on a tmux server of its own.
struct Tmux(PathBuf);

impl Tmux {
    fn start(folder: &Path) -> Self {
        let tmux = Self(folder.join("tmux"));
        let variable = format!("WG={}", warpglass_tests::binary().display());
        let place = ["-c", folder.to_str().unwrap(), "-e", &variable, "-e", "HISTFILE="];
        let shell = "exec bash --norc --noprofile";
        tmux.run(&[&["new-session", "-d", "-x", "80", "-y", "24"], &place[..], &[shell]].concat());
        tmux
    }

    fn command(&self) -> Command {
        let mut command = Command::new("tmux");
        command.env_remove("COLUMNS").env("LC_ALL", "C.UTF-8");
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(&self.0);
        command
    }

    fn run(&self, arguments: &[&str]) -> String {
        run(self.command().args(arguments)).assert_success().stdout.clone()
    }

    fn enter(&self, line: &str) {
        self.run(&["send-keys", line, "Enter"]);
    }

    #[track_caller]
    fn wait_for(&self, text: &str) -> String {
        let mut screen = String::new();
        wait_until(text, || {
            screen = self.run(&["capture-pane", "-p"]);
            words(&screen).contains(text)
        });
        screen
    }

    /// Whether it shows the alternate screen, shows the cursor, and wraps lines.
    fn modes(&self) -> String {
        self.run(&["display-message", "-p", "#{alternate_on}#{cursor_flag}#{wrap_flag}"])
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        let _ = self.command().arg("kill-server").output();
    }
}

#[test]
fn a_terminal_shows_busy_time_frames_and_kernels_as_they_come_and_names_stay_text() {
    let folder = TempDir::new().unwrap();
    let mut recording = Recording::start(folder.path(), "app.wgt");
    recording.present("blur", 2);
    let tmux = Tmux::start(folder.path());
    tmux.enter("$WG top --interval 2s; echo status $?");
    tmux.wait_for("Run 2 commands, 2 frames");
    assert_eq!(tmux.modes(), "100\n");

    // One frame after each stretch that had one gives the pace of the events themselves.
    wait_until("the load is shown", || {
        recording.present("blur", 1);
        words(&tmux.run(&["capture-pane", "-p"])).contains("GPU busy 75.0% of the last")
    });
    HOSTILE.iter().for_each(|name| recording.present(name, 1));
    let screen = tmux.wait_for(r"\u{1b}[2J");
    assert!(screen.starts_with("warpglass top: app.wgt") && screen.contains("blur"), "{screen}");
    assert!(!tmux.run(&["display-message", "-p", "#{pane_title}"]).contains("title"));

    tmux.run(&["resize-window", "-x", "44", "-y", "12"]);
    tmux.wait_for("warpglass top: app.wgt");
    recording.program.stream.end();
    pack(&recording.path).unwrap();
    assert!(tmux.wait_for("status 0").contains("the recording has ended"));
    assert_eq!(tmux.modes(), "011\n");
}

#[test]
fn the_terminal_is_given_back_as_it_was_after_keys_signals_and_suspension() {
    let folder = TempDir::new().unwrap();
    let mut recording = Recording::start(folder.path(), "app.wgt");
    recording.present("blur", 1);
    let tmux = Tmux::start(folder.path());
    let check = r#"[ "$(stty -g)" = "$BEFORE" ] && echo restored $STATUS"#;
    for (key, status) in [("q", 0), ("C-c", 0), ("", 143)] {
        let top = "sh -c 'echo $$ > pid; exec $WG top'; STATUS=$?";
        tmux.enter(&format!("clear; BEFORE=$(stty -g); {top}; {check}"));
        tmux.wait_for("q to quit");
        if key.is_empty() {
            let pid = std::fs::read_to_string(folder.path().join("pid")).unwrap();
            // SAFETY: the id is that of the command above, which is still running.
            unsafe { libc::kill(pid.trim().parse().unwrap(), libc::SIGTERM) };
        } else {
            tmux.run(&["send-keys", key]);
        }
        tmux.wait_for(&format!("restored {status}"));
        assert_eq!(tmux.modes(), "011\n");
    }
    tmux.enter("clear; $WG top");
    tmux.wait_for("q to quit");
    tmux.run(&["send-keys", "C-z"]);
    tmux.wait_for("Stopped");
    assert_eq!(tmux.modes(), "011\n");
    tmux.enter("fg");
    tmux.wait_for("q to quit");
}

#[test]
fn the_totals_of_a_flight_recording_include_what_went_before_top_began() {
    let folder = TempDir::new().unwrap();
    let mut recording = Recording::start(folder.path(), "app.wgt");
    recording.present("blur", 7);
    recording.program.let_go(&recording.path);
    recording.present("blur", 3);
    let text = words(&once(folder.path(), &[]).assert_success().stdout);
    assert!(
        text.contains("Run 10 commands, 10 frames") && text.contains("blur 450 s 10"),
        "{text}"
    );
    assert!(!text.contains('\x1b'));
}

#[test]
fn steps_and_findings_are_those_of_the_latest_work() {
    let folder = TempDir::new().unwrap();
    let mut recording = Recording::start(folder.path(), "app.wgt");
    recording.train(0, 40, 5);
    recording.train(100_000, 40, 17);
    let text = words(&once(folder.path(), &[]).assert_success().stdout);
    assert!(text.contains("Step 22.0 ms") && text.contains("Verdict bound by the host"), "{text}");
    assert!(text.contains("Finding") && text.contains("Run 160 commands"), "{text}");
}

#[test]
fn under_a_budget_times_are_marked_as_estimates() {
    let folder = TempDir::new().unwrap();
    let mut recording = Recording::start(folder.path(), "app.wgt");
    traces::submissions(&mut recording.program, 10, 100);
    recording.program.writer.flush();
    let text = words(&once(folder.path(), &[]).assert_success().stdout);
    assert!(text.contains("blur ~159 ms 1,600") && text.contains("rare - 1"), "{text}");
}

#[test]
fn it_says_which_recordings_are_running_and_that_a_finished_one_is_not() {
    let folder = TempDir::new().unwrap();
    let [first, _second] = ["a.wgt", "b.wgt"].map(|name| Recording::start(folder.path(), name));
    once(folder.path(), &[]).assert_code(2).assert_says("a.wgt").assert_says("b.wgt");
    first.program.stream.end();
    assert!(once(folder.path(), &[]).assert_success().stdout.contains("top: b.wgt"));
    once(folder.path(), &["a.wgt"]).assert_code(2).assert_says("nothing is being recorded");
    once(folder.path(), &["c.wgt"]).assert_code(2).assert_says("cannot read");
}

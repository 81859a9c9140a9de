//! Helpers shared by the end-to-end tests, which drive the real `warpglass` binary.

pub mod marked;
mod output;
mod process;
pub mod renderdoc;
pub mod standby;
pub mod subject;
pub mod traces;
pub mod trial;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

pub use self::{
    output::{Event, Report, Row},
    process::{Finished, Running, run, wait_until},
};

/// The built `warpglass`. Cargo builds another package's binaries only when asked to.
pub fn binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let test = std::env::current_exe().expect("the test's own path");
        let profile = test.ancestors().nth(2).expect("tests are in PROFILE/deps");
        // With a separate build directory, the binaries are not beside the tests.
        let folder = match std::env::var_os("CARGO_TARGET_DIR") {
            Some(target) => root().join(target).join(profile.file_name().expect("a profile")),
            None => profile.to_owned(),
        };
        let path = folder.join("warpglass");
        assert!(path.exists(), "{} is missing: run scripts/test", path.display());
        path
    });
    &BINARY
}

/// The root of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this package is in the checkout")
}

/// The `warpglass` command, without any settings from the caller's environment.
pub fn warpglass() -> Command {
    without_settings(Command::new(binary()))
}

fn without_settings(mut command: Command) -> Command {
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"WARPGLASS_") {
            command.env_remove(name);
        }
    }
    command
}

/// A shell that runs `script`, in which `"$@"` is whatever arguments are added.
pub fn shell(launcher: &[&str], script: &str) -> Command {
    let mut command = Command::new(launcher[0]);
    command.args(&launcher[1..]).args(["-c", script, "sh"]);
    command
}

/// The path of a built example program.
pub fn example(name: &str) -> PathBuf {
    let binary = binary();
    let path = binary.with_file_name("examples").join(name);
    assert!(
        path.exists(),
        "{} is missing: run `cargo build --examples`, or scripts/test",
        path.display()
    );
    path
}

/// The path of a built `cdylib` example.
pub fn example_library(name: &str) -> PathBuf {
    use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
    let stem = name.replace('-', "_");
    example(&format!("{DLL_PREFIX}{stem}{DLL_SUFFIX}"))
}

/// A file of the checkout, such as `tests/vulkan/programs/x.py`.
pub fn source(relative: &str) -> PathBuf {
    root().join(relative)
}

/// The folder that `scripts/setup test` fills.
pub fn tools() -> PathBuf {
    std::env::var_os("WARPGLASS_TEST_TOOLS").map_or_else(|| source("target/tools"), PathBuf::from)
}

/// A file in [`tools`], such as `venv/bin/python`. Its absence fails the test.
pub fn tool(relative: &str) -> PathBuf {
    let path = tools().join(relative);
    assert!(path.exists(), "{} is missing: run `scripts/setup test`", path.display());
    path
}

/// The Python that has the tests' packages.
pub fn python() -> PathBuf {
    tool("venv/bin/python")
}

/// Compiles a C file into `folder`. `flags` follow the source, so libraries can go there.
pub fn compile_c(source: &Path, folder: &Path, flags: &[&str]) -> PathBuf {
    let output = folder.join(source.file_stem().expect("the source has a name"));
    let compiler = std::env::var_os("CC").unwrap_or_else(|| "cc".into());
    let mut command = Command::new(compiler);
    command.args(["-Wall", "-o"]).arg(&output).arg(source);
    run(command.args(flags)).assert_success();
    output
}

/// A `warpglass record` invocation, to be run in a temporary folder of its own.
pub struct Record {
    folder: TempDir,
    options: Vec<OsString>,
    program: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
}

impl Record {
    /// Prepares to record `program`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            folder: TempDir::new().expect("a temporary folder"),
            options: Vec::new(),
            program: vec![program.as_ref().into()],
            variables: Vec::new(),
        }
    }

    /// Adds an argument for the program.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    /// Adds arguments for the program.
    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        (self.program).extend(arguments.into_iter().map(|word| word.as_ref().into()));
        self
    }

    /// Adds options for `record` itself, such as `["--detail", "command"]`.
    pub fn options(mut self, options: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        (self.options).extend(options.into_iter().map(|word| word.as_ref().into()));
        self
    }

    /// Sets a variable for `record`, and so for the program.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        (self.variables).push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// The working folder of the run.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Where the trace goes.
    pub fn trace(&self) -> PathBuf {
        self.folder().join("trace.wgt")
    }

    /// The whole command line, for tests that start it themselves and then call [`Self::finish`].
    pub fn command(&self) -> Command {
        self.command_at(binary())
    }

    /// The whole command line as the arguments of `launcher`, such as a [`shell`].
    pub fn through(&self, mut launcher: Command) -> Command {
        launcher.arg(binary());
        self.with_arguments(launcher)
    }

    /// The whole command line, for a copy of warpglass.
    pub fn command_at(&self, warpglass: &Path) -> Command {
        self.with_arguments(Command::new(warpglass))
    }

    fn with_arguments(&self, command: Command) -> Command {
        let mut command = without_settings(command);
        command.arg("record").arg("-o").arg(self.trace());
        command.args(&self.options).arg("--").args(&self.program);
        self.prepare(command)
    }

    /// The same program with the same variables, without the profiler.
    pub fn unprofiled(&self) -> Command {
        let mut command = Command::new(&self.program[0]);
        command.args(&self.program[1..]);
        self.prepare(command)
    }

    fn prepare(&self, mut command: Command) -> Command {
        command.current_dir(self.folder());
        command.envs(self.variables.iter().cloned());
        command
    }

    /// Records the program, which must succeed.
    #[track_caller]
    pub fn run(self) -> Recording {
        let recording = self.run_unchecked();
        recording.output.assert_success();
        recording
    }

    /// Records the program with a warpglass that is installed, like the home, at a path that lists
    /// of libraries would split.
    #[track_caller]
    pub fn run_from_an_awkward_path(self) -> Recording {
        let home = self.folder().join("Ada L:ve");
        let built = binary();
        std::fs::create_dir(&home).expect("a folder");
        let files = [built.to_owned(), built.with_file_name("warpglass-agent")];
        // A copy made by this process could still be open in another test's child, and not start.
        run(Command::new("cp").args(files).arg(&home)).assert_success();
        let mut command = self.command_at(&home.join("warpglass"));
        command.env_remove("XDG_CACHE_HOME").env("HOME", &home).env("TMPDIR", self.folder());
        let output = run(&mut self.prepare(command));
        output.assert_success();
        self.finish(output)
    }

    /// Records the program, however it ends.
    pub fn run_unchecked(self) -> Recording {
        let output = run(&mut self.command());
        self.finish(output)
    }

    /// Pairs the trace with the outcome of [`Self::command`].
    pub fn finish(self, output: Finished) -> Recording {
        Recording { trace: self.trace(), folder: self.folder, output }
    }
}

/// Records a program, which must print what it prints without us.
#[track_caller]
pub fn record_unharmed(record: Record) -> Recording {
    let expected = run(&mut record.unprofiled());
    let recording = record.run();
    assert_eq!(recording.output.stdout, expected.assert_success().stdout);
    recording
}

/// What a [`Record`] left behind. The folder is removed on drop.
pub struct Recording {
    /// The working folder of the run.
    pub folder: TempDir,
    /// The trace.
    pub trace: PathBuf,
    /// The status and output of `record`: the program's stdout, and the summary on stderr.
    pub output: Finished,
}

impl Recording {
    /// `report --format json`.
    #[track_caller]
    pub fn report(&self) -> Report {
        Report::of(&self.trace, &[])
    }

    /// `report --format json --by KEY`.
    #[track_caller]
    pub fn report_by(&self, key: &str) -> Report {
        Report::of(&self.trace, &["--by", key])
    }

    /// `export --format jsonl`.
    #[track_caller]
    pub fn events(&self) -> Vec<Event> {
        Event::all_of(&self.trace)
    }

    /// The events of one kind.
    #[track_caller]
    pub fn events_of(&self, kind: &str) -> Vec<Event> {
        let mut events = self.events();
        events.retain(|event| event.kind == kind);
        events
    }
}

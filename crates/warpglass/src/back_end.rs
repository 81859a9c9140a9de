//! The descriptor of a back end: all that the command knows of one API.

use crate::agent::Agent;
use crate::options::Options;
use crate::variables::Variables;
use anyhow::Result;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::{fmt, io};
use warpglass_capture::Request;
use warpglass_recorder::counters::Offer;
use warpglass_trace::Api;

/// One API's part in `record`, `env`, `demo`, `doctor` and `counters`.
pub struct BackEnd {
    pub api: Api,
    /// Sets the variables that get the library into a program that uses the API. It runs for every
    /// program, so it is quick and loads no driver.
    pub inject: fn(&Agent, &Options, &mut Variables) -> Result<()>,
    /// Refuses the API's own options where they cannot work, and sets the variables that they need.
    /// It runs even if `--api` omits the API.
    pub prepare_options: fn(&Options, &mut Variables) -> Result<()>,
    /// Looks at this machine, for `doctor` and for an API that `--api` names.
    pub examine: fn() -> Diagnosis,
    /// How the file names of the API's libraries start. A process that loads one uses the API.
    pub libraries: &'static [&'static str],
    /// The variables that `inject` sets and a process must keep: one of each list is enough.
    pub needed_variables: &'static [&'static [&'static str]],
    /// A possible reason why a program that used this API left no stream.
    pub explain_silence: fn() -> Option<String>,
    /// Looks at the trace's folder after the named program has ended, and may give a warning.
    pub after_run: fn(&Options, &Path, &str) -> Option<String>,
    /// Whether the back end times only a sample of the work under `--budget`.
    pub keeps_budget: bool,
    pub counters: Option<CounterAccess>,
    pub capture: Option<CaptureTool>,
    pub test_program: TestProgram,
    /// The program of `warpglass demo`.
    pub demo: Option<fn() -> Result<()>>,
}

/// Whether the user is looking for a counter.
pub type IsSought<'a> = &'a dyn Fn(&Offer) -> bool;

/// How an API's hardware counters are listed and switched on.
pub struct CounterAccess {
    /// Whether the machine may have a driver for it. This is quick, and loads none.
    pub is_installed: fn() -> bool,
    /// What a process needs in its environment from the start, to list or read counters.
    pub variables: &'static [(&'static str, &'static str)],
    /// Lists the counters in this process. Details that are slow to find are needed only for those
    /// that are sought.
    pub list: fn(IsSought<'_>) -> Result<Vec<Offer>, Problem>,
    /// Whether portable names are taken on trust where its driver is installed. Listing is slow, and
    /// the back end reports any that it lacks.
    pub trusts_portable_names: bool,
    /// Whether the counters that a device reads in one run must all belong to one group.
    pub reads_one_group: bool,
    /// Whether the domain of a counter is a queue family.
    pub domain_is_queue_family: bool,
}

impl CounterAccess {
    /// Lists the counters in a child process, since asking for counters can keep a driver from starting at all.
    pub fn offers(&self, api: Api) -> Result<Result<Vec<Offer>, Problem>> {
        self.probe(api, &[])
    }

    /// As [`Self::offers`], with more `arguments` for `warpglass counters`.
    pub fn probe(&self, api: Api, arguments: &[String]) -> Result<Result<Vec<Offer>, Problem>> {
        let output = Command::new(std::env::current_exe()?)
            .args(["counters", "--probe", api.as_str()])
            .args(arguments)
            .envs(self.variables.iter().copied())
            .stderr(Stdio::inherit())
            .output()?;
        // A driver may print too.
        let answer = output.stdout.trim_ascii_end().rsplit(|&byte| byte == b'\n').next();
        Ok(
            match serde_json::from_slice::<Result<_, (String, String)>>(answer.unwrap_or_default())
            {
                Ok(answer) => answer.map_err(|(cause, fix)| Problem::new(cause, fix)),
                Err(_) => Err(Problem::new(
                    format!("listing counters ended with {}", output.status),
                    "a newer driver may help",
                )),
            },
        )
    }

    /// Sets the variables without which a program cannot read counters.
    pub fn enable(&self, variables: &mut Variables) {
        self.variables.iter().for_each(|(name, value)| variables.set(name, value));
    }
}

/// The platform's tool that `--capture` fires.
pub struct CaptureTool {
    pub name: &'static str,
    /// The extension of its files.
    pub extension: &'static str,
    /// A word that `--capture-to` takes instead of a path, to hand the capture to an application.
    pub application: Option<&'static str>,
    pub is_installed: fn() -> bool,
    pub start: CaptureStart,
}

/// Runs a command as `record` runs a program, and gives its status.
pub type RunProgram<'a> = &'a dyn Fn(&mut Command) -> io::Result<ExitStatus>;

/// How a capture tool gets into the program.
pub enum CaptureStart {
    /// Through the variables that this function sets. The injected library then fires the capture.
    Variables(fn(&mut Variables) -> Result<()>),
    /// The tool starts the program itself, and saves to the given file. There is then no trace.
    Launcher(fn(&Request, &Path, &Command, RunProgram<'_>) -> Result<ExitStatus>),
}

/// The program of `doctor --self-test`, and what each device must show in its trace.
pub struct TestProgram {
    /// Does the work, checks its results, and gives the number of devices that it used.
    pub run: fn() -> Result<usize>,
    pub kernels: &'static [&'static str],
    /// How often each kernel is launched.
    pub launches: u64,
    /// The threads of one launch.
    pub threads: u64,
    /// The number of copies and fills.
    pub transfers: u64,
}

/// What can be recorded here.
#[derive(Debug, Default)]
pub struct Diagnosis {
    /// A line for each device, or other fact of interest.
    pub found: Vec<String>,
    /// What limits recording.
    pub warnings: Vec<Problem>,
    /// What prevents it.
    pub obstacle: Option<Problem>,
}

/// Something wrong, and what to do about it.
#[derive(Debug)]
pub struct Problem {
    pub cause: String,
    pub fix: String,
}

impl Problem {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }
}

impl From<Problem> for Diagnosis {
    fn from(obstacle: Problem) -> Self {
        Self { obstacle: Some(obstacle), ..Self::default() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}. Fix: {}", self.cause, self.fix)
    }
}

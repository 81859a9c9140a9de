//! A worker process in one configuration, and the trace that it leaves.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::worker::{Reply, Request};

#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    Unprofiled,
    /// One raw timestamp after each dispatch, written by the program itself.
    Floor,
    /// Raw timestamps at the two ends of the command buffer only.
    Ends,
    /// Under `record`, at this `--detail`.
    Recorded(&'static str),
    /// Under `record --no-stacks`.
    NoStacks,
    /// Under `record --budget 1%`.
    Budget,
    /// Under `record --lines`.
    Lines,
    /// Under `record --standby`.
    Standby,
}

impl Setup {
    pub const AUTO: Self = Self::Recorded("auto");
    pub const SHADER: Self = Self::Recorded("shader");

    fn options(self) -> Option<Vec<&'static str>> {
        match self {
            Self::Recorded(detail) => Some(vec!["--detail", detail]),
            Self::Budget => Some(vec!["--budget", "1%"]),
            Self::Lines => Some(vec!["--lines"]),
            Self::Standby => Some(vec!["--standby"]),
            Self::NoStacks => Some(vec!["--no-stacks"]),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unprofiled => "unprofiled",
            Self::Floor => "floor",
            Self::Ends => "raw ends",
            Self::Recorded(detail) => detail,
            Self::NoStacks => "no stacks",
            Self::Budget => "budget",
            Self::Lines => "lines",
            Self::Standby => "standby",
        }
    }
}

pub struct Subject {
    setup: Setup,
    warpglass: PathBuf,
    child: Child,
    replies: BufReader<ChildStdout>,
    folder: tempfile::TempDir,
    dispatches: u64,
    draws: u64,
    /// `report --format json`, once a recorded worker has finished.
    pub report: Value,
}

pub fn kernel_row(report: &Value) -> Option<&Value> {
    report["rows"].as_array()?.iter().find(|row| row["name"] == "spin" && row["kind"] == "dispatch")
}

impl Subject {
    pub fn start(warpglass: &Path, setup: Setup) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let this = std::env::current_exe()?;
        let mut command = Command::new(&this);
        if let Some(options) = setup.options() {
            command = Command::new(warpglass);
            command.args(["record", "--quiet"]).args(options);
            if setup != Setup::Standby {
                command.arg("-o").arg(folder.path().join("trace.wgt"));
            }
            command.arg("--").arg(this);
        }
        command.arg(match setup {
            Setup::Floor => "--floor",
            Setup::Ends => "--ends",
            _ => "--worker",
        });
        let mut child = (command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn())
            .with_context(|| format!("cannot start {command:?}"))?;
        Ok(Self {
            replies: BufReader::new(child.stdout.take().context("no stdout")?),
            warpglass: warpglass.into(),
            dispatches: 0,
            draws: 0,
            report: Value::Null,
            setup,
            child,
            folder,
        })
    }

    pub fn ask(&mut self, request: Request) -> Result<Reply> {
        let stdin = self.child.stdin.as_mut().context("already finished")?;
        writeln!(stdin, "{}", serde_json::to_string(&request)?)?;
        let mut line = String::new();
        self.replies.read_line(&mut line)?;
        let reply: Reply = serde_json::from_str(&line)
            .with_context(|| format!("the {} worker stopped answering", self.setup.name()))?;
        (self.dispatches, self.draws) = (reply.dispatches, reply.draws);
        Ok(reply)
    }

    /// Ends the worker. A cheap recording that lost work proves nothing, so that is an error.
    pub fn finish(&mut self) -> Result<()> {
        drop(self.child.stdin.take());
        let name = self.setup.name();
        ensure!(self.child.wait()?.success(), "the {name} worker failed");
        if self.setup.options().is_none() || self.setup == Setup::Standby {
            return Ok(());
        }
        self.report = serde_json::from_slice(&self.query("report", &["--format", "json"])?)?;
        let report = &self.report;
        let is_whole = |row: &Value| {
            let excused = if self.setup == Setup::Budget { &row["unsampled"] } else { &0.into() };
            let is_clocked = !row["overlap"].is_null() && row["grouped"] == 0;
            row["calls"] == self.dispatches
                && row["missing"] == *excused
                && (self.setup != Setup::SHADER || is_clocked)
                && (self.setup != Setup::Lines || !row["inside"].is_null())
        };
        ensure!(
            kernel_row(report).is_some_and(is_whole)
                && report["complete"] == true
                && report["dropped"] == 0,
            "the {name} trace should hold {} timed dispatches: {report}",
            self.dispatches
        );
        let rows = report["rows"].as_array().into_iter().flatten();
        let draws =
            rows.filter(|row| row["kind"] == "draw").filter_map(|row| row["calls"].as_u64());
        ensure!(
            draws.sum::<u64>() == self.draws,
            "the {name} trace should hold {} draws",
            self.draws
        );
        Ok(())
    }

    pub fn trace_bytes(&self) -> Result<u64> {
        Ok(self.folder.path().join("trace.wgt").metadata()?.len())
    }

    /// The reported duration of every dispatch, oldest first.
    pub fn durations_ns(&self) -> Result<Vec<u64>> {
        self.query("export", &["--format", "jsonl", "-o", "events.jsonl"])?;
        let mut intervals = Vec::new();
        for line in std::fs::read_to_string(self.folder.path().join("events.jsonl"))?.lines() {
            let event: Value = serde_json::from_str(line)?;
            if event["kind"] == "dispatch" {
                let interval = event["start_ns"].as_u64().zip(event["end_ns"].as_u64());
                intervals.push(interval.context("a dispatch has no time")?);
            }
        }
        ensure!(intervals.len() as u64 == self.dispatches, "some dispatches share an interval");
        intervals.sort_unstable();
        Ok(intervals.iter().map(|(start, end)| end - start).collect())
    }

    fn query(&self, verb: &str, options: &[&str]) -> Result<Vec<u8>> {
        let output = (Command::new(&self.warpglass).args([verb, "trace.wgt"]).args(options))
            .current_dir(self.folder.path())
            .stderr(Stdio::inherit())
            .output()?;
        ensure!(output.status.success(), "warpglass {verb} failed");
        Ok(output.stdout)
    }
}

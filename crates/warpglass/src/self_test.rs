//! `warpglass doctor --self-test`: record a program with known answers, and check the trace.

use crate::back_end::BackEnd;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use warpglass_trace::{Event, HostNs, Interval, Kind, Missing, ReadError, Trace, Window};

/// What a program's last line starts with; the number of devices that it used follows.
const DEVICES: &str = "devices: ";

/// Runs the back end's test program in this process.
pub fn be_program(back_end: &BackEnd) -> Result<()> {
    let devices = (back_end.test_program.run)()?;
    println!("{DEVICES}{devices}");
    Ok(())
}

/// Records the back end's test program, checks the trace, and says what was checked.
pub fn run(back_end: &BackEnd) -> Result<String> {
    let (api, answers, folder) = (back_end.api, &back_end.test_program, tempfile::tempdir()?);
    let (this, path) = (std::env::current_exe()?, folder.path().join("self-test.wgt"));
    let mut command = Command::new(&this);
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(warpglass_runtime::settings::PREFIX.as_bytes()) {
            command.env_remove(name);
        }
    }
    command.args(["record", "--quiet", "--api", api.as_str(), "-o"]).arg(&path);
    command.arg("--").arg(&this).args(["doctor", "--program", api.as_str()]);
    let start = HostNs::now();
    let output = command.stdin(Stdio::null()).output()?;
    let run = Interval::new(start, HostNs::now());
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "its program ended with {}: {}",
        output.status,
        complaint.trim()
    );
    let devices: u64 = (String::from_utf8_lossy(&output.stdout).rsplit_once(DEVICES))
        .and_then(|(_, count)| count.lines().next()?.parse().ok())
        .context("its program did not finish")?;

    let (mut kernels, mut transfers, mut faults) = (BTreeMap::new(), 0, Vec::new());
    let mut untimed = 0;
    Trace::open(&path)?.visit(Window::ALL, |catalog, event| {
        let is_command = |kind| matches!(kind, Kind::Dispatch | Kind::Copy | Kind::Fill);
        if let Event::Span(span) = event
            && (is_command(span.kind) || !span.members.is_empty())
        {
            let name = catalog.name_of(span);
            // A device that times only whole command buffers gives its commands as members.
            let members = span.members.iter().map(|member| {
                let kernel = catalog.kernel(member.kernel);
                (kernel.kind, &*kernel.name, member.count, member.launch)
            });
            for (kind, name, count, launch) in
                members.chain([(span.kind, name, span.count, span.launch)])
            {
                if kind == Kind::Dispatch {
                    let (calls, threads) = kernels.entry(name.to_owned()).or_insert((0, 0));
                    *calls += u64::from(count);
                    *threads += launch.work.unwrap_or(0);
                } else if is_command(kind) {
                    transfers += u64::from(count);
                }
            }
            match span.time {
                Err(Missing::NotBracketed) => untimed += span.count,
                Err(reason) => faults.push(format!("{name} has no time: {reason}")),
                Ok(time) if time.start < run.start || time.end > run.end => {
                    faults.push(format!("{name} has a time outside the program's run"));
                }
                Ok(_) => {}
            }
        }
        Ok::<(), ReadError>(())
    })?;
    let calls = devices * answers.launches;
    let expect = |&name: &&str| (name.to_owned(), (calls, calls * answers.threads));
    let expected: BTreeMap<_, _> = answers.kernels.iter().map(expect).collect();
    ensure!(kernels == expected, "launches and threads are {kernels:?}, not {expected:?}");
    let expected = devices * answers.transfers;
    ensure!(transfers == expected, "there are {transfers} copies and fills, not {expected}");
    ensure!(faults.is_empty(), "{}", faults[0]);
    let launches: u64 = kernels.values().map(|(calls, _)| calls).sum();
    if untimed > 0 {
        let commands = launches + transfers;
        return Ok(format!(
            "right results; exact counts for {commands} commands, of which this driver cannot time {untimed}"
        ));
    }
    Ok(format!(
        "right results; exact counts and no time missing for each of {} commands",
        launches + transfers
    ))
}

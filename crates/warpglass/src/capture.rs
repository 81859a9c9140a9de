//! `--capture`: firing a frame capture on a trigger.

use crate::apis;
use crate::back_end::{CaptureStart, CaptureTool, RunProgram};
use crate::options::Options;
use crate::variables::Variables;
use anyhow::{Context, Result, bail, ensure};
use std::path::Path;
use std::process::{Command, ExitStatus};
use warpglass_capture::{Outcome, Request};
use warpglass_runtime::{settings, this_process, warn};
use warpglass_trace::{Api, Origin, Trace};

/// Sets the variables that make a program capture itself, if a capture was asked for.
pub fn prepare(options: &Options, variables: &mut Variables) -> Result<()> {
    let Some(request) = request(options)? else { return Ok(()) };
    let tool = choose_tool(options)?;
    match tool.start {
        CaptureStart::Variables(enable) => enable(variables)?,
        CaptureStart::Launcher(_) => {
            bail!("{} must start the program itself: use `warpglass record`", tool.name)
        }
    }
    if let Some(path) = request.path {
        variables.set(settings::CAPTURE_TO, path);
    }
    Ok(())
}

/// Runs the program under the capture tool, if the tool must start it. There is then no trace.
pub fn run_in_tool(
    options: &Options,
    program: &Command,
    run: RunProgram<'_>,
) -> Result<Option<ExitStatus>> {
    let Some(mut request) = request(options)? else { return Ok(None) };
    let tool = choose_tool(options)?;
    let CaptureStart::Launcher(launch) = tool.start else { return Ok(None) };
    let name = Path::new(program.get_program()).file_name().unwrap_or_default();
    let beside_trace = options.output.as_ref().map(|trace| trace.with_extension(tool.extension));
    let name = settings::escape_placeholders(name.as_ref());
    let default = || format!("{}-{{pid}}", name.display()).into();
    request.path = request.path.or(beside_trace).or_else(|| Some(default()));
    let file = request.destination(tool.extension);
    let folder = file.parent().unwrap_or(&file);
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {folder:?}"))?;
    launch(&request, &file, program, run).map(Some)
}

/// Says that there is no capture, if no process of the trace at `path` has told of one.
pub fn explain_silence(options: &Options, path: &Path) {
    let has_outcome = |trace: Trace| {
        let mut notes = trace.catalogs().iter().flat_map(|catalog| catalog.notes());
        notes.any(|note| [Outcome::SAVED, Outcome::MISSED].contains(&note.code.as_str()))
    };
    if options.flags.get(settings::CAPTURE).is_some() && !Trace::open(path).is_ok_and(has_outcome) {
        warn(&format!(
            "no capture was saved: the program ended abruptly, or used no API that was being \
             captured (--api chooses {})",
            list("or", tools().map(|(api, _)| api.to_string()))
        ));
    }
}

/// What was asked for, with a path that stays right if the program changes its folder.
fn request(options: &Options) -> Result<Option<Request>> {
    let limit = options.flags.get(settings::CAPTURE_LIMIT);
    let path = options.flags.get(settings::CAPTURE_TO);
    let Some(trigger) = options.flags.get(settings::CAPTURE) else {
        ensure!(limit.is_none(), "--capture-limit needs --capture, which is not given");
        ensure!(path.is_none(), "--capture-to needs --capture, which is not given");
        return Ok(None);
    };
    let mut request = Request::new(trigger);
    (request.limit, request.path) = (limit, path);
    let Some(path) = request.path.as_mut().filter(|_| application_tool(options).is_none()) else {
        return Ok(Some(request));
    };
    if path.is_relative() {
        *path = settings::escape_placeholders(&std::env::current_dir()?).join(&path);
    }
    // A bad path is refused now, since the trigger may fire only hours later.
    let path = &settings::expand_output(path, &this_process(Origin::Recorder));
    if let Some(folder) = path.ancestors().find(|part| part != path && part.exists()) {
        tempfile::tempfile_in(if path.is_dir() { path } else { folder })
            .with_context(|| format!("cannot write a capture to {path:?}"))?;
    }
    Ok(Some(request))
}

fn tools() -> impl Iterator<Item = (Api, &'static CaptureTool)> {
    apis::ALL.iter().filter_map(|back_end| Some((back_end.api, back_end.capture.as_ref()?)))
}

/// The tool whose application `--capture-to` names instead of a path.
fn application_tool(options: &Options) -> Option<&'static CaptureTool> {
    let target = options.flags.get(settings::CAPTURE_TO)?;
    let is_named = |word| target.as_os_str().eq_ignore_ascii_case(word);
    tools().map(|(_, tool)| tool).find(|tool| tool.application.is_some_and(is_named))
}

/// The tool that `--api` or `--capture-to` implies, or else the only one that is installed.
fn choose_tool(options: &Options) -> Result<&'static CaptureTool> {
    if let Some(tool) = application_tool(options) {
        return Ok(tool);
    }
    let path = options.flags.get(settings::CAPTURE_TO);
    let extension = path.as_deref().and_then(Path::extension).unwrap_or_default();
    let writers = tools().filter(|(_, it)| extension.eq_ignore_ascii_case(it.extension));
    if let Some((api, tool)) = writers.min_by_key(|&(api, _)| !options.records(api)) {
        let own = tool.extension;
        ensure!(options.records(api), "a .{own} file is a capture of {api}, which --api omits");
        return Ok(tool);
    }
    let is_candidate = |api| options.records(api) && apis::find(api).is_some();
    let mut allowed: Vec<_> = tools().filter(|&(api, _)| is_candidate(api)).collect();
    // A tool that serves several APIs takes the first.
    allowed.dedup_by_key(|(_, tool)| tool.name);
    let installed: Vec<_> =
        allowed.iter().copied().filter(|(_, tool)| (tool.is_installed)()).collect();
    let flags =
        |tools: &[(Api, _)]| list("or", tools.iter().map(|(api, _)| format!("--api {api}")));
    match (&allowed[..], &installed[..]) {
        (&[(_, tool)], _) | (_, &[(_, tool)]) => Ok(tool),
        ([], _) => bail!(
            "only {} can be captured, and --api names none",
            list("and", tools().map(|(api, _)| api.to_string()))
        ),
        (_, []) => bail!(
            "--capture needs {}, and none is installed; {} says what is missing",
            list("or", allowed.iter().map(|(api, tool)| format!("{} (for {api})", tool.name))),
            flags(&allowed)
        ),
        _ => bail!("several capture tools are installed: choose with {}", flags(&installed)),
    }
}

/// Joins words, as in "a, b or c".
fn list(conjunction: &str, words: impl Iterator<Item = String>) -> String {
    match &words.collect::<Vec<_>>()[..] {
        [others @ .., last] if !others.is_empty() => {
            format!("{} {conjunction} {last}", others.join(", "))
        }
        words => words.concat(),
    }
}

//! `--capture`: firing a frame capture on a trigger.

mod nsight;
mod renderdoc;

use crate::apis::Problem;
use crate::record::Options;
use crate::variables::Variables;
use anyhow::{Context, Result, bail, ensure};
use std::io;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use warpglass_capture::{Outcome, RenderDoc, Request, Trigger, parse_limit};
use warpglass_runtime::warn;
use warpglass_trace::{Api, Trace};

const NSIGHT: &str = "ncu-rep";

/// The APIs that have a capture tool, each with the extension of its files.
const TOOLS: [(Api, &str); 3] =
    [(Api::Vulkan, RenderDoc::EXTENSION), (Api::Cuda, NSIGHT), (Api::Metal, "gputrace")];

#[derive(clap::Args)]
pub struct CaptureOptions {
    /// Capture with RenderDoc, Nsight Compute or Metal: NAME:N (the Nth execution of a kernel),
    /// frame:N, zone:NAME:N, between:MARK:N or slower-than:TIME
    #[arg(long, env = warpglass_capture::TRIGGER, value_name = "TRIGGER")]
    capture: Option<Trigger>,
    /// End the capture after this many dispatches and draws [default: with its target]
    #[arg(long, env = warpglass_capture::LIMIT, value_name = "N", value_parser = parse_limit, requires = "capture")]
    capture_limit: Option<NonZeroU64>,
    /// Where the capture goes; {host}, {pid} and {rank} expand, and Metal also takes `xcode`
    /// [default: beside the trace]
    #[arg(long, env = warpglass_capture::PATH, value_name = "PATH", requires = "capture")]
    capture_to: Option<PathBuf>,
}

impl CaptureOptions {
    pub fn prepare(&self, options: &Options, variables: &mut Variables) -> Result<()> {
        let Some(request) = self.request()? else { return Ok(()) };
        match self.api(options)? {
            Api::Vulkan => {
                if let Some(Problem { cause, fix }) = renderdoc::obstacle() {
                    bail!("Vulkan cannot be captured: {cause}. Fix: {fix}");
                }
                renderdoc::enable(variables);
            }
            Api::Metal => {
                variables.set("MTL_CAPTURE_ENABLED", "1");
                variables.set("METAL_CAPTURE_ENABLED", "1");
            }
            _ => bail!("Nsight Compute must start the program itself: use `warpglass record`"),
        }
        variables.set(warpglass_capture::TRIGGER, request.trigger.to_string());
        if let Some(limit) = request.limit {
            variables.set(warpglass_capture::LIMIT, limit.to_string());
        }
        if let Some(path) = request.path {
            variables.set(warpglass_capture::PATH, path);
        }
        Ok(())
    }

    /// Has `run` run the program under Nsight Compute, if that is the tool. It is then CUPTI's one
    /// client, so there is no trace.
    pub fn run_in_tool(
        &self,
        options: &Options,
        program: &Command,
        run: impl FnOnce(&mut Command) -> io::Result<ExitStatus>,
    ) -> Result<Option<ExitStatus>> {
        let Some(mut request) = self.request()? else { return Ok(None) };
        if self.api(options)? != Api::Cuda {
            return Ok(None);
        }
        let name = Path::new(program.get_program()).file_name().unwrap_or_default();
        let beside_trace = options.output.as_ref().map(|trace| trace.with_extension(NSIGHT));
        let default = || format!("{}-{{pid}}", name.to_string_lossy()).into();
        request.path = request.path.or(beside_trace).or_else(|| Some(default()));
        let file = request.destination(NSIGHT);
        let folder = file.parent().unwrap_or(&file);
        std::fs::create_dir_all(folder).with_context(|| format!("cannot make {folder:?}"))?;
        nsight::run(&request, &file, program, run).map(Some)
    }

    /// Says that there is no capture, if no process of the trace at `path` has told of one.
    pub fn explain_silence(&self, path: &Path) {
        let has_outcome = |trace: Trace| {
            let mut notes = trace.catalogs().iter().flat_map(|catalog| catalog.notes());
            notes.any(|note| [Outcome::SAVED, Outcome::MISSED].contains(&note.code.as_str()))
        };
        if self.capture.is_some() && !Trace::open(path).is_ok_and(has_outcome) {
            warn(
                "no capture was saved: the program ended abruptly, or used no API that was being \
                 captured (--api chooses vulkan, cuda or metal)",
            );
        }
    }

    /// What was asked for, with a path that stays right if the program changes its folder.
    fn request(&self) -> Result<Option<Request>> {
        let Some(trigger) = &self.capture else { return Ok(None) };
        let mut request = Request::new(trigger.clone());
        request.limit = self.capture_limit;
        if self.goes_to_xcode() {
            request.path.clone_from(&self.capture_to);
            return Ok(Some(request));
        }
        request.path = self.capture_to.as_ref().map(std::path::absolute).transpose()?;
        // Better now than when the trigger fires, hours later.
        if let Some(path) = &request.path
            && let Some(folder) = path.ancestors().find(|part| part != path && part.exists())
        {
            tempfile::tempfile_in(if path.is_dir() { path } else { folder })
                .with_context(|| format!("cannot write a capture to {path:?}"))?;
        }
        Ok(Some(request))
    }

    fn goes_to_xcode(&self) -> bool {
        self.capture_to.as_ref().is_some_and(|to| to.as_os_str().eq_ignore_ascii_case("xcode"))
    }

    /// The API to capture, which decides the tool: the one that `--api` or the file's extension
    /// names, or else the one whose tool is installed.
    fn api(&self, options: &Options) -> Result<Api> {
        if self.goes_to_xcode() {
            return Ok(Api::Metal);
        }
        let extension = self.capture_to.as_deref().and_then(Path::extension).unwrap_or_default();
        let implied = TOOLS.into_iter().find(|(_, own)| extension.eq_ignore_ascii_case(own));
        if let Some((api, own)) = implied {
            ensure!(options.records(api), "a .{own} file is a capture of {api}, which --api omits");
            return Ok(api);
        }
        let allowed: Vec<_> =
            TOOLS.into_iter().map(|(api, _)| api).filter(|&api| options.records(api)).collect();
        let is_installed = |api: &Api| match api {
            Api::Vulkan => renderdoc::obstacle().is_none(),
            Api::Cuda => nsight::locate().is_ok(),
            _ => cfg!(target_os = "macos"),
        };
        let installed: Vec<_> = allowed.iter().copied().filter(is_installed).collect();
        match (&allowed[..], &installed[..]) {
            (&[api], _) | (_, &[api]) => Ok(api),
            ([], _) => bail!("only vulkan, cuda and metal can be captured, and --api names none"),
            (_, []) => bail!(
                "--capture needs RenderDoc (for Vulkan) or Nsight Compute (for CUDA), and neither \
                 is installed; `--api vulkan` or `--api cuda` says what is missing"
            ),
            _ => {
                bail!("several capture tools are installed: choose with --api vulkan or --api cuda")
            }
        }
    }
}

//! From the options of a recording to the variables that make a program record itself.

use crate::agent::Agent;
use crate::apis::{self, BACK_ENDS};
use crate::options::Options;
use crate::variables::Variables;
use crate::{capture, counters};
use anyhow::{Context, Result, bail};
use warpglass_runtime::settings::{self, Group};
use warpglass_runtime::{Detail, warn};
use warpglass_trace::Api;

/// The variables that record a program in this way, all but the trace's path.
pub fn variables(options: &Options, agent: &Agent) -> Result<Variables> {
    #[cfg(target_os = "linux")]
    if options.stands_by() {
        crate::standby::check_options(options)?;
    }
    check_named_apis(options)?;
    let mut variables = Variables::default();
    options.flags.given(Group::Program).for_each(|(name, text)| variables.set(name, text));
    variables.set(settings::AGENT, agent.library());
    counters::prepare(options, &mut variables)?;
    if options.flags.get(settings::BUDGET).is_some() {
        let named = options.api.iter().filter_map(|&api| apis::find(api));
        for api in named.filter(|back_end| !back_end.keeps_budget).map(|back_end| back_end.api) {
            warn(&format!("--budget does not apply to {api}, all of whose work is timed"));
        }
    }
    let has_levels = [Api::Vulkan, Api::OpenGl, Api::Metal].map(|api| options.records(api));
    if let Some(Detail::Submit | Detail::Command) = options.flags.get(settings::DETAIL)
        && !has_levels.contains(&true)
    {
        warn("--detail does not apply to the APIs of --api, which time each command anyway");
    }
    check_lines(options)?;
    for back_end in BACK_ENDS {
        (back_end.prepare_options)(options, &mut variables)?;
    }
    for back_end in apis::recorded(options) {
        let injected = (back_end.inject)(agent, options, &mut variables);
        match injected.with_context(|| format!("{} cannot be recorded", back_end.api)) {
            Err(error) if options.api.is_empty() => warn(&format!("{error:#}")),
            outcome => outcome?,
        }
    }
    capture::prepare(options, &mut variables)?;
    Ok(variables)
}

/// Refuses `--lines` where it could measure nothing, or would spoil another mode.
fn check_lines(options: &Options) -> Result<()> {
    if !options.flags.is_on(settings::LINES) {
        return Ok(());
    }
    if ![Api::Cuda, Api::Vulkan, Api::OpenGl].into_iter().any(|api| options.records(api)) {
        bail!("--lines measures only CUDA and Vulkan; the kernels of other APIs get no lines");
    }
    if options.flags.get(settings::DETAIL) == Some(Detail::Shader) {
        bail!("--lines and --detail shader each rewrite the shaders, so choose one");
    }
    if options.flags.get(settings::CAPTURE).is_some() {
        bail!("--capture would hold the shaders that --lines has rewritten, so choose one");
    }
    Ok(())
}

fn check_named_apis(options: &Options) -> Result<()> {
    for &api in &options.api {
        let Some(back_end) = apis::find(api) else {
            bail!("{api} cannot be recorded: there is no back end for it on this system");
        };
        if let Some(problem) = (back_end.examine)().obstacle {
            bail!("{api} cannot be recorded: {problem}");
        }
    }
    Ok(())
}

//! The options of a recording that concern counters, and checking them before the program starts.

use super::access::{self, unsupported};
use crate::options::Options;
use crate::variables::Variables;
use anyhow::{Result, bail, ensure};
use std::collections::BTreeSet;
use std::path::Path;
use warpglass_recorder::counters::{self, Offer, Wanted};
use warpglass_runtime::{settings, warn};
use warpglass_trace::{Stream, Trace};

/// Refuses names that are mistakes, and a list of which no device has any. Where a driver only
/// withholds its counters, timings go ahead.
pub fn prepare(options: &Options, variables: &mut Variables) -> Result<()> {
    let wanted = options.counters()?;
    if !wanted.is_empty() {
        return check(&wanted, options, variables);
    }
    let (only, limit) =
        (options.flags.get(settings::ONLY), options.flags.get(settings::COUNTER_LIMIT));
    ensure!(only.is_none(), "--only limits --counters, which is not given");
    ensure!(limit.is_none(), "--counter-limit limits --counters, which is not given");
    let period = options.flags.get(settings::SAMPLE_PERIOD);
    ensure!(period.is_none(), "--sample-period is for --counters, which is not given");
    Ok(())
}

/// Notes each API that had work and cannot give the counters that were asked for.
pub fn note_gaps(options: &Options, trace: &Path, stream: &Stream) {
    if options.counters().is_ok_and(|wanted| !wanted.is_empty())
        && let Ok(trace) = Trace::open(trace)
    {
        let queues = trace.catalogs().iter().flat_map(|catalog| catalog.queues());
        let apis: BTreeSet<_> = queues.map(|queue| queue.api).collect();
        for api in apis.into_iter().filter(|&api| access::of(api).is_none()) {
            let message =
                format!("--counters: {}, so its work has timings only.", unsupported(api));
            stream.note("counters-unsupported", &message);
        }
    }
}

/// Each name must be portable or be offered by some device, and each device takes what it has.
fn check(wanted: &[Wanted], options: &Options, variables: &mut Variables) -> Result<()> {
    let (mut all, mut refusal) = (Vec::new(), None);
    let (mut is_served, mut has_listed_all) = (false, true);
    let recorded = access::all().filter(|&(api, _)| options.records(api));
    let installed = Vec::from_iter(recorded.filter(|(_, access)| (access.is_installed)()));
    let is_trusted = wanted.iter().all(Wanted::is_portable)
        && installed.iter().any(|(_, access)| access.trusts_portable_names);
    for (api, access) in installed {
        // Starting a driver takes long, and is needless if no name can be misspelt and no variable
        // must be set. The back end then reports the counters that it lacks.
        if is_trusted && access.variables.is_empty() {
            has_listed_all = false;
            continue;
        }
        match access.offers(api)? {
            Err(problem) => {
                warn(&format!("{api} counters cannot be read: {problem}"));
                has_listed_all = false;
            }
            Ok(offers) => {
                for of_device in offers.chunk_by(|a, b| a.device == b.device) {
                    match serves(of_device, wanted, access.reads_one_group) {
                        Ok(false) => {}
                        Ok(true) => {
                            access.enable(variables);
                            is_served = true;
                        }
                        Err(reason) => refusal = Some(reason),
                    }
                }
                all.extend(offers);
            }
        }
    }
    let is_unknown =
        |one: &&Wanted| !one.is_portable() && !all.iter().any(|offer| one.names(offer));
    for one in wanted.iter().filter(is_unknown) {
        let message = format!("--counters: {}", counters::unknown(&one.name, &all));
        ensure!(all.is_empty() || !has_listed_all, message);
        warn(&message);
    }
    match refusal {
        _ if is_served => {}
        Some(reason) => bail!("--counters: {reason}"),
        None if has_listed_all => bail!(
            "--counters: no device here has {}; `warpglass counters` lists what they have",
            Vec::from_iter(wanted.iter().map(|one| one.name.as_str())).join(" or ")
        ),
        None => {}
    }
    Ok(())
}

/// Whether a device reads any of `wanted`. It is an error if it cannot read them as they are asked for.
fn serves(of_device: &[Offer], wanted: &[Wanted], reads_one_group: bool) -> Result<bool, String> {
    let its_own = counters::offered(of_device, wanted);
    let together = if reads_one_group { its_own.len().max(1) } else { 1 };
    for names in its_own.chunks(together) {
        counters::select(of_device, names)?;
    }
    Ok(!its_own.is_empty())
}

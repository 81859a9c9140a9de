//! `warpglass counters`, and checking `--counters` before a program starts.

use crate::apis::{Problem, level_zero};
use crate::record::Options;
use crate::variables::Variables;
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;
use warpglass_runtime::counters::{self, Offer};
use warpglass_runtime::settings::{parse_api, parse_duration};
use warpglass_runtime::warn;
use warpglass_trace::{Api, Stream, Trace};

/// Every API whose counters this build reads.
const SOURCES: &[Source] = &[level_zero::COUNTERS];

/// One API's part in `counters` and `--counters`.
pub struct Source {
    pub api: Api,
    /// Whether the machine may have a driver for it. This is quick, and loads none.
    pub is_installed: fn() -> bool,
    /// What a process needs in its environment from the start, to list or read counters.
    pub variables: &'static [(&'static str, &'static str)],
    pub list: fn() -> Result<Vec<Offer>, Problem>,
}

impl Source {
    /// Lists in a child process, since asking for counters can keep a driver from starting at all.
    pub fn offers(&self) -> Result<Result<Vec<Offer>, Problem>> {
        let output = Command::new(std::env::current_exe()?)
            .args(["counters", "--probe", self.api.as_str()])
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

    pub fn enable(&self, variables: &mut Variables) {
        self.variables.iter().for_each(|(name, value)| variables.set(name, value));
    }
}

fn source_of(api: Api) -> Option<&'static Source> {
    SOURCES.iter().find(|source| source.api == api)
}

fn unsupported(api: Api) -> String {
    format!("this release reads no {api} counters")
}

/// List the hardware counters that --counters can name
#[derive(clap::Args)]
pub struct Counters {
    /// Only counters that have all these words in their names, group or description
    #[arg(value_name = "WORD")]
    search: Vec<String>,
    /// Only those of one API
    #[arg(long, value_parser = parse_api)]
    api: Option<Api>,
    /// How to print them
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Table)]
    format: Format,
    /// Be the process that asks an API's driver
    #[arg(long, hide = true, value_parser = parse_api)]
    probe: Option<Api>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

impl Counters {
    pub fn run(self) -> Result<ExitCode> {
        let out = &mut io::stdout().lock();
        if let Some(source) = self.probe.and_then(source_of) {
            let answer = (source.list)().map_err(|problem| (problem.cause, problem.fix));
            writeln!(out, "\n{}", serde_json::to_string(&answer)?)?;
            return Ok(ExitCode::SUCCESS);
        }
        let all = self.offers()?;
        let found: Vec<_> = all.iter().filter(|offer| self.is_sought(offer)).collect();
        if found.is_empty() && !all.is_empty() {
            warn(&counters::unknown(&self.search.join(" "), &all));
        }
        match self.format {
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&found)?),
            Format::Table => write_table(out, &found),
        }?;
        Ok(ExitCode::SUCCESS)
    }

    fn offers(&self) -> Result<Vec<Offer>> {
        let explain =
            |api, Problem { cause, fix }| format!("no {api} counters: {cause}. Fix: {fix}");
        if let Some(api) = self.api {
            let source = source_of(api).with_context(|| unsupported(api))?;
            return source.offers()?.map_err(|problem| anyhow!(explain(api, problem)));
        }
        let mut all = Vec::new();
        for source in SOURCES {
            match (source.is_installed)().then(|| source.offers()).transpose()? {
                Some(Ok(offers)) => all.extend(offers),
                Some(Err(problem)) => warn(&explain(source.api, problem)),
                None => warn(&format!("no {} counters: it has no driver here", source.api)),
            }
        }
        let others = crate::record::ALL_APIS.into_iter().filter(|&api| source_of(api).is_none());
        let others: Vec<_> = others.map(Api::as_str).collect();
        warn(&format!("this release reads no counters through {}", others.join(", ")));
        Ok(all)
    }

    fn is_sought(&self, offer: &Offer) -> bool {
        let Offer { name, group, description, portable, .. } = offer;
        let text = format!("{name} {group} {description} {}", portable.as_deref().unwrap_or(""));
        self.search.iter().all(|word| text.to_lowercase().contains(&word.trim().to_lowercase()))
    }
}

fn write_table(out: &mut impl Write, offers: &[&Offer]) -> io::Result<()> {
    let plain = |text: &str| text.replace(char::is_control, " ");
    let same_group = |a: &&Offer, b: &&Offer| {
        (a.api, &a.device, &a.group, a.sampling) == (b.api, &b.device, &b.group, b.sampling)
    };
    for group in offers.chunk_by(same_group) {
        let Offer { api, device, group: name, sampling, scope, domain, passes, .. } = group[0];
        let domain = domain.map(|domain| format!(", domain {domain}")).unwrap_or_default();
        let (name, device, sampling) = (plain(name), plain(device), sampling.as_str());
        writeln!(
            out,
            "{name}@{sampling} on {device} ({api}{domain}, {scope} scope, {passes} pass)"
        )?;
        let cells = |offer: &&Offer| {
            let portable = offer.portable.as_deref().unwrap_or("");
            [&*offer.name, portable, &offer.unit, &offer.storage, &offer.description].map(plain)
        };
        let rows: Vec<_> = group.iter().map(cells).collect();
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
        let [a, b, c, d] = [0, 1, 2, 3].map(|column| width(column).unwrap_or(0));
        for [name, portable, unit, storage, description] in &rows {
            writeln!(out, "  {name:a$}  {portable:b$}  {unit:c$}  {storage:d$}  {description}")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// The options of a recording that concern counters.
#[derive(clap::Args)]
pub struct CounterOptions {
    /// Hardware counters to read: portable names, or the driver's names of counters or groups. With
    /// @time after them they are sampled, instead of read round each kernel
    #[arg(long, env = counters::VARIABLE, value_name = "LIST")]
    counters: Option<String>,
    /// The time between samples of counters [default: 1ms]
    #[arg(long, env = counters::PERIOD, value_name = "TIME", value_parser = parse_duration)]
    sample_period: Option<Duration>,
}

impl CounterOptions {
    pub fn wanted(&self) -> Result<Vec<counters::Wanted>> {
        let list = self.counters.as_deref().unwrap_or_default();
        counters::parse_list(list).map_err(|problem| anyhow!("--counters: {problem}"))
    }

    /// Refuses counters that no device can give. Where none can be listed, timings go ahead.
    pub fn prepare(&self, options: &Options, variables: &mut Variables) -> Result<()> {
        let wanted = self.wanted()?;
        if let Some(period) = self.sample_period {
            let allowed = Duration::from_micros(1)..=Duration::from_secs(4);
            ensure!(allowed.contains(&period), "--sample-period must be from 1us to 4s");
            variables.set(counters::PERIOD, format!("{}ns", period.as_nanos()));
        }
        let Some(list) = self.counters.as_ref().filter(|_| !wanted.is_empty()) else {
            return Ok(());
        };
        variables.set(counters::VARIABLE, list);
        let (mut refusal, mut is_served) = (None, false);
        let is_usable = |source: &&Source| options.records(source.api) && (source.is_installed)();
        for source in SOURCES.iter().filter(is_usable) {
            match source.offers()? {
                Err(Problem { cause, fix }) => {
                    warn(&format!("{} counters cannot be read: {cause}. Fix: {fix}", source.api));
                }
                Ok(offers) => {
                    for of_device in offers.chunk_by(|a, b| a.device == b.device) {
                        match counters::select(of_device, &wanted) {
                            Ok(_) => {
                                source.enable(variables);
                                is_served = true;
                            }
                            Err(reason) => refusal = Some(reason),
                        }
                    }
                }
            }
        }
        match refusal {
            _ if is_served => {}
            Some(reason) => bail!("--counters: {reason}"),
            None => warn("no API here can give counters, so only timings are recorded"),
        }
        Ok(())
    }

    /// Notes each API that had work and cannot give the counters that were asked for.
    pub fn note_gaps(&self, trace: &Path, stream: &Stream) {
        if self.wanted().is_ok_and(|wanted| !wanted.is_empty())
            && let Ok(trace) = Trace::open(trace)
        {
            let queues = trace.catalogs().iter().flat_map(|catalog| catalog.queues());
            let apis: BTreeSet<_> = queues.map(|queue| queue.api).collect();
            for api in apis.into_iter().filter(|&api| source_of(api).is_none()) {
                let message =
                    format!("--counters: {}, so its work has timings only.", unsupported(api));
                stream.note("counters-unsupported", &message);
            }
        }
    }
}

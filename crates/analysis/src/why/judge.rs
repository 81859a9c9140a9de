//! Judging a kernel by its counters.

use super::model::{Limit, Why};
use crate::Row;
use crate::text;
use std::collections::BTreeSet;
use warpglass_trace::{Device, Kind};

/// A unit that is used this much of its peak, in percent, is the limit. NVIDIA's guidance too is
/// that a kernel under it in both memory and compute is waiting.
const SATURATED: f64 = 60.0;
/// Below this share of the time with a warp, in percent, multiprocessors are mostly empty.
const FILLED: f64 = 50.0;
/// A kernel shorter than this is mostly its own start and end.
const BRIEF_NS: f64 = 5_000.0;
/// Below this occupancy, in percent, there are too few warps to hide a wait.
const LOW_OCCUPANCY: f64 = 30.0;

/// A verdict is qualified, and then withheld, if these shares of a kernel's time are in launches whose
/// durations are unlike those of the measured ones.
const QUALIFIED_FROM: f64 = 0.1;
pub const WITHHELD_FROM: f64 = 0.5;

const L1: &str = "l1-throughput";

/// Counters that give a unit's use as a percentage of its peak, each with the unit's name.
const UNITS: [(Limit, &str, &str); 9] = [
    (Limit::Memory, "dram-throughput", "DRAM"),
    (Limit::Memory, "l2-throughput", "L2 cache"),
    (Limit::Memory, L1, "L1 cache and shared memory"),
    (Limit::TensorCores, "tensor-active", "tensor cores"),
    (Limit::Compute, "issue-active", "instruction issue"),
    (Limit::Compute, "fp32-active", "FP32 units"),
    (Limit::Compute, "fp64-active", "FP64 units"),
    (Limit::Compute, "integer-active", "integer units"),
    (Limit::Compute, "special-active", "special function units"),
];

/// Attributes of a kernel that explain why it has no counters.
const EXCUSES: [(&str, &str); 2] = [
    ("collective", "it waits for other GPUs, so measuring it could hang"),
    ("in-graph", "it ran in a CUDA graph, whose kernels need --replay"),
];

/// The verdict on a row, if it is a kernel's and has the counters or a reason for lacking them.
/// `requested` names the counters that the recording meant to measure.
pub fn explain(row: &Row, devices: &[Device], requested: &BTreeSet<&str>) -> Option<Why> {
    let mut units = devices.iter().filter_map(|device| device.attributes.get("compute-units"));
    let first = units.next().filter(|first| units.all(|other| other == *first));
    let total = |name| row.counter_per_call(name);
    let bytes = || Some(total("dram-read-bytes")? + total("dram-write-bytes")?);
    let facts = Facts {
        percent: &|name| row.counter_over_time(name),
        unrepresented: &|name| row.unrepresented.get(name).copied().unwrap_or(0.0),
        is_requested: &|name| requested.contains(name),
        attribute: &|key| row.attributes.get(key).cloned(),
        duration_ns: row.counter_over_time("gpu-time"),
        dram_bytes_per_ns: bytes().zip(total("gpu-time")).map(|(bytes, ns)| bytes / ns),
        blocks: row.grid.map(|grid| grid.map(f64::from).iter().product()),
        units: first.and_then(|units| units.parse().ok()),
    };
    (row.kind == Kind::Dispatch).then(|| facts.judge().or_else(|| facts.excuse()))?
}

struct Facts<'a> {
    percent: &'a dyn Fn(&str) -> Option<f64>,
    /// The share of the kernel's time that a counter's launches do not stand for.
    unrepresented: &'a dyn Fn(&str) -> f64,
    is_requested: &'a dyn Fn(&str) -> bool,
    attribute: &'a dyn Fn(&str) -> Option<String>,
    duration_ns: Option<f64>,
    dram_bytes_per_ns: Option<f64>,
    blocks: Option<f64>,
    /// The device's multiprocessors.
    units: Option<f64>,
}

/// How much a unit was used.
#[derive(Clone, Copy)]
struct Load {
    limit: Limit,
    name: &'static str,
    percent: f64,
}

impl Facts<'_> {
    fn judge(&self) -> Option<Why> {
        let (active, occupancy) = ((self.percent)("core-active")?, (self.percent)("occupancy")?);
        let unlike = (self.unrepresented)("core-active");
        let caution = format!(
            "{} of its time is in launches far longer or shorter than the measured ones",
            share(100.0 * unlike)
        );
        if unlike >= WITHHELD_FROM {
            return Some(unmeasured(caution));
        }
        let arithmetic = self.busiest(|limit, _| limit != Limit::Memory)?;
        // Tensor cores read their operands from shared memory, which is then as busy as they are.
        let is_feeding = arithmetic.limit == Limit::TensorCores && arithmetic.percent >= SATURATED;
        let memory = self
            .busiest(|limit, counter| limit == Limit::Memory && !(is_feeding && counter == L1))?;
        let (top, other) = if memory.percent > arithmetic.percent {
            (memory, arithmetic)
        } else {
            (arithmetic, memory)
        };
        let loads = format!("{} of peak, {}", load(top), load(other));
        let (limit, evidence) = if top.percent >= SATURATED {
            (top.limit, format!("{loads}{}", self.rate(top)))
        } else if let Some(reason) = self.smallness(active) {
            (Limit::TooSmall, format!("{reason}; {loads}"))
        } else if self.lacking().any(|(counter, _)| (self.is_requested)(counter)) {
            // That no unit is busy can only be said once all have been measured.
            return Some(unmeasured(format!("no measured unit is near its peak{}", self.gaps())));
        } else {
            (Limit::Latency, format!("{}; {loads}", self.waiting(occupancy)))
        };
        let caution =
            if unlike >= QUALIFIED_FROM { format!("; but {caution}") } else { String::new() };
        let evidence = format!("{evidence}{caution}{}", self.gaps());
        Some(Why {
            limit,
            percent_of_peak: Some(top.percent),
            evidence,
            causes: Vec::new(),
            unchecked: Vec::new(),
        })
    }

    fn excuse(&self) -> Option<Why> {
        let (_, reason) = EXCUSES.into_iter().find(|(key, _)| (self.attribute)(key).is_some())?;
        Some(unmeasured(reason.to_owned()))
    }

    fn busiest(&self, is_meant: impl Fn(Limit, &str) -> bool) -> Option<Load> {
        let units = UNITS.into_iter().filter(|&(limit, counter, _)| is_meant(limit, counter));
        let loads = units.filter_map(|(limit, counter, name)| {
            Some(Load { limit, name, percent: self.load_of(counter)? })
        });
        loads.max_by(|a, b| a.percent.total_cmp(&b.percent))
    }

    fn rate(&self, top: Load) -> String {
        let rate = self.dram_bytes_per_ns.filter(|rate| top.name == "DRAM" && rate.is_finite());
        rate.map(|rate| format!("; {rate:.0} GB/s")).unwrap_or_default()
    }

    fn smallness(&self, active: f64) -> Option<String> {
        let few = self.blocks.zip(self.units).filter(|(blocks, units)| blocks < units);
        let brief = self.duration_ns.filter(|&ns| ns < BRIEF_NS);
        let mut reasons = Vec::new();
        reasons.extend(few.map(|(blocks, units)| {
            format!(
                "{blocks} block{} for {units} multiprocessors",
                if blocks == 1.0 { "" } else { "s" }
            )
        }));
        reasons.extend(brief.map(|ns| format!("over in {}", text::duration(ns as u64))));
        reasons.push(format!("multiprocessors busy {} of the time", share(active)));
        (active < FILLED || brief.is_some()).then(|| reasons.join(", "))
    }

    fn waiting(&self, occupancy: f64) -> String {
        if occupancy >= LOW_OCCUPANCY {
            return format!("warps wait despite {} occupancy", share(occupancy));
        }
        let most =
            (self.attribute)("theoretical-occupancy").zip((self.attribute)("occupancy-limit"));
        let is_low = |most: &str| {
            most.trim_end_matches('%').parse().is_ok_and(|most: f64| most < LOW_OCCUPANCY)
        };
        let cause = most.filter(|(most, _)| is_low(most));
        let cause = cause.map(|(most, limit)| format!(" (limited to {most} by {limit})"));
        format!("low occupancy of {}{}", share(occupancy), cause.unwrap_or_default())
    }

    /// A unit's use, unless its pass never ran, or ran only on launches unlike the rest.
    fn load_of(&self, counter: &str) -> Option<f64> {
        (self.percent)(counter).filter(|_| (self.unrepresented)(counter) < WITHHELD_FROM)
    }

    /// The counters and names of the units whose use is not known.
    fn lacking(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let units = UNITS.into_iter().map(|(_, counter, name)| (counter, name));
        units.filter(|(counter, _)| self.load_of(counter).is_none())
    }

    /// Any unit that was not measured might be the real limit.
    fn gaps(&self) -> String {
        let names: Vec<_> = self.lacking().map(|(_, name)| name).collect();
        if names.is_empty() {
            String::new()
        } else {
            format!("; not measured: {}", names.join(", "))
        }
    }
}

fn unmeasured(evidence: String) -> Why {
    Why {
        limit: Limit::Unmeasured,
        percent_of_peak: None,
        evidence,
        causes: Vec::new(),
        unchecked: Vec::new(),
    }
}

fn load(Load { name, percent, .. }: Load) -> String {
    format!("{name} at {}", share(percent))
}

fn share(percent: f64) -> String {
    format!("{percent:.*}%", usize::from(percent < 9.95))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdict on a kernel of 100 µs on 132 multiprocessors, whose other units are idle.
    fn verdict(
        blocks: f64,
        percents: &[(&str, f64)],
        attributes: &[(&str, &str)],
    ) -> Option<String> {
        let percent = |name: &str| {
            let given = percents.iter().find(|(known, _)| *known == name).map(|&(_, value)| value);
            given.or((!percents.is_empty()).then_some(0.0)).filter(|value| !value.is_nan())
        };
        let attribute = |key: &str| {
            attributes.iter().find(|(known, _)| *known == key).map(|it| it.1.to_owned())
        };
        let facts = Facts {
            percent: &percent,
            unrepresented: &|_| percent("unlike").unwrap_or(0.0),
            is_requested: &|name| name != "fp64-active",
            attribute: &attribute,
            duration_ns: percent("gpu-time").filter(|&ns| ns > 0.0).or(Some(1e5)),
            dram_bytes_per_ns: Some(2991.4),
            blocks: Some(blocks),
            units: Some(132.0),
        };
        let why = facts.judge().or_else(|| facts.excuse())?;
        Some(format!("{}: {}", why.headline(), why.evidence))
    }

    #[test]
    fn the_busiest_unit_is_the_limit_once_it_is_near_its_peak() {
        for (percents, expected) in [
            (
                [("dram-throughput", 89.2), ("issue-active", 5.85)],
                "memory: DRAM at 89% of peak, instruction issue at 5.8%; 2991 GB/s",
            ),
            (
                [("l1-throughput", 94.5), ("tensor-active", 93.3)],
                "tensor cores: tensor cores at 93% of peak, L2 cache at 0.0%",
            ),
            (
                [("l1-throughput", 94.0), ("tensor-active", 30.0)],
                "memory: L1 cache and shared memory at 94% of peak, tensor cores at 30%",
            ),
            (
                [("l2-throughput", 3.0), ("special-active", 60.0)],
                "compute: special function units at 60% of peak, L2 cache at 3.0%",
            ),
        ] {
            assert_eq!(verdict(4096.0, &percents, &[]).unwrap(), expected);
        }
    }

    #[test]
    fn a_kernel_that_leaves_the_gpu_empty_or_is_over_at_once_is_too_small() {
        let one_block = verdict(1.0, &[("core-active", 0.74), ("issue-active", 0.7)], &[]).unwrap();
        assert!(
            one_block.starts_with("too small: 1 block for 132 multiprocessors, "),
            "{one_block}"
        );
        let brief = verdict(4096.0, &[("core-active", 70.0), ("gpu-time", 3000.0)], &[]).unwrap();
        assert!(brief.starts_with("too small: over in 3"), "{brief}");
    }

    #[test]
    fn a_full_gpu_with_no_busy_unit_is_waiting_and_low_occupancy_gets_its_cause() {
        let limited = [("theoretical-occupancy", "12.5%"), ("occupancy-limit", "registers")];
        let of = |occupancy, attributes: &[_]| {
            let percents = [
                ("core-active", 99.0),
                ("occupancy", occupancy),
                ("dram-throughput", 59.0),
                ("fp64-active", f64::NAN),
            ];
            verdict(4096.0, &percents, attributes).unwrap()
        };
        assert!(
            of(12.0, &limited)
                .starts_with("latency: low occupancy of 12% (limited to 12.5% by registers); DRAM")
        );
        assert!(of(90.0, &[]).starts_with("latency: warps wait despite 90% occupancy"));
        assert!(of(90.0, &[]).ends_with("not measured: FP64 units"));
    }

    #[test]
    fn a_pass_that_never_ran_withholds_latency_and_qualifies_the_other_verdicts() {
        let with = |dram| {
            let percents =
                [("core-active", 99.0), ("dram-throughput", dram), ("fp32-active", f64::NAN)];
            verdict(4096.0, &percents, &[]).unwrap()
        };
        assert_eq!(
            with(20.0),
            "unmeasured: no measured unit is near its peak; not measured: FP32 units"
        );
        assert!(
            with(80.0).starts_with("memory") && with(80.0).ends_with("not measured: FP32 units")
        );
    }

    #[test]
    fn launches_unlike_the_measured_ones_qualify_and_then_withhold_the_verdict() {
        let with = |unlike| {
            verdict(4096.0, &[("dram-throughput", 91.0), ("unlike", unlike)], &[]).unwrap()
        };
        assert!(with(0.05).ends_with("GB/s"));
        assert!(with(0.2).starts_with("memory") && with(0.2).contains("but 20% of its time"));
        assert!(with(0.85).starts_with("unmeasured: 85% of its time"));
    }

    #[test]
    fn without_counters_there_is_no_verdict_but_perhaps_a_reason() {
        assert_eq!(verdict(1.0, &[], &[]), None);
        assert_eq!(verdict(1.0, &[("core-active", f64::NAN)], &[]), None);
        assert!(verdict(1.0, &[], &[("in-graph", "yes")]).unwrap().starts_with("unmeasured: "));
    }
}

//! The counters that a device offers, and finding the user's among them.

use super::portable::{self, Formula};
use crate::obstacle::Obstacle;
use crate::perf::{Chip, Config, Perf};
use std::sync::Arc;
use warpglass_recorder::counters::{self, Offer, Sampling, Wanted};
use warpglass_trace::{Api, Counter};

/// One device's counters, for one way of reading them.
pub struct Catalog {
    chip: Chip,
    sampling: Sampling,
    base_names: Vec<String>,
    pub offers: Vec<Offer>,
}

/// A counter that the user named.
#[derive(Clone)]
pub struct Chosen {
    pub counter: Counter,
    formula: Formula,
}

/// Counters that are read together.
pub struct Set {
    pub config: Arc<Config>,
    pub counters: Vec<Chosen>,
}

impl Set {
    /// Whether kernels must be run by CUPTI. Code that it adds to them counts nothing otherwise.
    pub fn needs_replay(&self) -> bool {
        self.config.passes > 1 || self.config.patches_code()
    }

    /// The value of each counter, from that of each metric.
    pub fn values<'a>(&'a self, metrics: &'a [f64]) -> impl Iterator<Item = f64> + 'a {
        let mut metrics = metrics.iter();
        self.counters.iter().map(move |chosen| {
            chosen.formula.iter().zip(&mut metrics).map(|((_, weight), value)| weight * value).sum()
        })
    }
}

impl Catalog {
    /// Of the device with this ordinal, which the calling thread's current context is on.
    pub fn open(perf: &Arc<Perf>, ordinal: usize, sampling: Sampling) -> Result<Self, Obstacle> {
        Self::of(Chip::open(perf, ordinal, sampling)?, sampling)
    }

    fn of(chip: Chip, sampling: Sampling) -> Result<Self, Obstacle> {
        let mut this = Self { base_names: chip.base_names()?, chip, sampling, offers: Vec::new() };
        let mut offers = Vec::new();
        for (portable, formula) in this.portables() {
            let is_one_metric = formula.len() == 1;
            let Some(mut offer) = this.describe(&formula[0].0) else { continue };
            if !is_one_metric {
                (offer.name, offer.unit) = (portable.name.to_owned(), String::new());
            }
            if offer.unit.ends_with("/second") {
                offer.unit = "/s".to_owned();
            }
            offer.portable = Some(portable.name.to_owned());
            offer.description = portable.description.to_owned();
            let sets = portable.sets.iter().filter(|_| sampling == Sampling::Event);
            let groups = sets.chain([&""]).map(|&set| set.to_owned());
            offers.extend(groups.map(|group| Offer { group, ..offer.clone() }));
        }
        offers.sort_by(|a, b| b.group.cmp(&a.group));
        offers.extend(this.base_names.iter().filter_map(|name| this.describe(name)));
        this.offers = offers;
        Ok(this)
    }

    fn portables(&self) -> impl Iterator<Item = (&'static portable::Portable, Formula)> {
        let is_sampled = self.sampling == Sampling::Time;
        let on_chip = move |one: &portable::Portable| one.formula(&self.base_names, is_sampled);
        portable::ALL.iter().filter_map(move |one| Some((one, on_chip(one)?)))
    }

    /// A metric's name with a suffix, which is the usual one if it had none.
    fn complete(&self, name: &str) -> String {
        let is_base = self.base_names.binary_search_by(|base| base.as_str().cmp(name)).is_ok();
        let metric = is_base.then(|| self.chip.metric(name)).flatten();
        format!("{name}{}", metric.map_or("", |metric| metric.usual_suffix()))
    }

    fn describe(&self, name: &str) -> Option<Offer> {
        let (full_name, metric) = (self.complete(name), self.chip.metric(name)?);
        let unit = match &*metric.unit {
            "byte" => "bytes",
            "nanosecond" => "ns",
            "thread" => "",
            unit => unit,
        };
        Some(Offer {
            api: Api::Cuda,
            name: name.to_owned(),
            description: metric.description,
            unit: unit.to_owned(),
            storage: "float64".to_owned(),
            averaged: !full_name.ends_with(".sum") && !full_name.ends_with("cycles_elapsed.max"),
            sampling: self.sampling,
            scope: if self.sampling == Sampling::Time { "device" } else { "command" }.to_owned(),
            ..Offer::default()
        })
    }

    /// What `name`, which names `offer`, stands for.
    fn resolve(&self, name: &str, offer: &Offer) -> Option<Chosen> {
        let is_it = |other| name == offer.name || name == other;
        let mut portables = self.portables();
        match portables
            .find(|(one, _)| offer.portable.as_deref() == Some(one.name) && is_it(one.name))
        {
            Some((one, formula)) => {
                let name = if offer.group.is_empty() || name == one.name { name } else { one.name };
                Some(Chosen { counter: offer.counter(name), formula })
            }
            None => Some(Chosen {
                counter: self.describe(name)?.counter(name),
                formula: vec![(self.complete(name), 1.0)],
            }),
        }
    }

    /// The counters that `wanted` names, and the names that stand for none here.
    pub fn choose(&self, wanted: &[Wanted]) -> (Vec<Chosen>, Vec<String>) {
        let (mut chosen, mut absent) = (Vec::<Chosen>::new(), Vec::new());
        for one in wanted {
            // A portable counter is listed in its sets first, and only a set's name means those.
            let is_meant = |offer: &&Offer| {
                one.names(offer)
                    && (offer.group.is_empty() || offer.group.eq_ignore_ascii_case(&one.name))
            };
            let offers: Vec<_> = self.offers.iter().filter(is_meant).cloned().collect();
            let choice = counters::choose(&offers, std::slice::from_ref(one));
            let found =
                choice.counters.iter().filter_map(|(name, offer)| self.resolve(name, offer));
            let found: Vec<_> = found.filter(|one| self.set(vec![one.clone()]).is_ok()).collect();
            if found.is_empty() {
                absent.push(one.name.clone());
            }
            for one in found {
                if chosen.iter().all(|other| other.counter.name != one.counter.name) {
                    chosen.push(one);
                }
            }
        }
        (chosen, absent)
    }

    pub fn set(&self, counters: Vec<Chosen>) -> Result<Set, Obstacle> {
        let metrics = counters.iter().flat_map(|chosen| &chosen.formula).map(|(name, _)| &**name);
        Ok(Set { config: Arc::new(self.chip.configure(metrics)?), counters })
    }

    /// Sets that each need one pass, and the names of the counters that fit in none.
    pub fn split(&self, counters: Vec<Chosen>) -> Result<(Vec<Set>, Vec<String>), Obstacle> {
        let fits =
            |subset: &[Chosen]| self.set(subset.to_vec()).is_ok_and(|set| !set.needs_replay());
        let split = counters::split(counters, fits);
        let sets = split.subsets.into_iter().map(|subset| self.set(subset));
        let left_out = split.need_replay.into_iter().map(|chosen| chosen.counter.name);
        Ok((sets.collect::<Result<_, _>>()?, left_out.collect()))
    }

    /// How often work must run for one of the offers.
    pub fn passes(&self, offer: &Offer) -> Option<u32> {
        let set = self.set(vec![self.resolve(&offer.name, offer)?]).ok()?;
        Some(set.config.passes as u32)
    }
}

/// These ask NVIDIA's real libraries, which schedule a chip's metrics without a GPU.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::cupti::Cupti;
    use crate::test_support::installed;

    fn catalog(chip: &str) -> Catalog {
        let cupti = Cupti::open(installed("cupti13/nvidia/cu13/lib/libcupti.so.13")).unwrap();
        Catalog::of(Chip::named(&Perf::open(&cupti).unwrap(), chip), Sampling::Event).unwrap()
    }

    fn choose(catalog: &Catalog, list: &str) -> (Vec<Chosen>, Vec<String>) {
        catalog.choose(&counters::parse_list(list).unwrap())
    }

    fn names(chosen: &[Chosen]) -> Vec<&str> {
        chosen.iter().map(|chosen| &*chosen.counter.name).collect()
    }

    #[test]
    fn portable_and_drivers_names_are_scheduled_on_real_chips() {
        for chip in ["GA100", "AD102", "GH100", "GB100", "GB202"] {
            let catalog = catalog(chip);
            assert_eq!(catalog.portables().count(), portable::ALL.len(), "{chip}");
            let (sets, left_out) = catalog.split(choose(&catalog, "why").0).unwrap();
            let most = if chip == "GH100" { 5 } else { 6 };
            assert!(
                sets.len() <= most && left_out.is_empty(),
                "{chip}: {} {left_out:?}",
                sets.len()
            );
            let first = names(&sets[0].counters);
            for needed in ["core-active", "occupancy", "dram-throughput", "tensor-active"] {
                assert!(first.contains(&needed), "{chip}: {first:?}");
            }
        }

        let h100 = catalog("GH100");
        let list = "Occupancy,dram__bytes_read,dram__bytes_read.sum,dram__bytes_read.sum.per_second,\
                    dram__bytes_read.summ,sm__throughput,roofline,vertex-invocations";
        let (chosen, absent) = choose(&h100, list);
        assert_eq!(absent, ["dram__bytes_read.summ", "vertex-invocations"]);
        let describe = |Chosen { counter, .. }: &Chosen| {
            format!("{} {} {}", counter.name, counter.unit, counter.averaged)
        };
        assert_eq!(
            chosen.iter().map(describe).collect::<Vec<_>>(),
            [
                "occupancy percent true",
                "dram__bytes_read bytes false",
                "dram__bytes_read.sum bytes false",
                "dram__bytes_read.sum.per_second byte/second true",
                "sm__throughput percent true",
                "gpu-time ns false",
                "dram-read-bytes bytes false",
                "dram-write-bytes bytes false",
                "flops  false",
            ]
        );
        assert_eq!(h100.split(chosen).unwrap().1, ["sm__throughput", "flops"]);
    }
}

//! Adding up the samples of each kernel, and writing them with its code.

use super::cubins::Cubins;
use super::sampler::{Api, Samples};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use warpglass_cubin::{Cubin, Kernel, Location};
use warpglass_recorder::lines::next_id;
use warpglass_trace::Stream;
use warpglass_trace::code::{Block, Code, CodeTotals, Function, Instruction, Stall};

/// With fewer samples, a kernel's shares would be mostly chance, so its code is not written.
const FEWEST_SAMPLES: u64 = 30;
/// Past this many functions, as with a compiler that never stops, further ones count as dropped.
const MAX_FUNCTIONS: usize = 8192;

const APART: &str = "Time in device functions that were compiled apart from their kernels, as under -rdc or -G, is \
    in no kernel's lines: a sample does not say which kernel called them.";

/// By offset and reason.
type Counts = FxHashMap<(u64, Stall), u64>;

/// A cubin's checksum, and a symbol in it.
type FunctionName = (u64, Box<[u8]>);

/// A kernel in one cubin.
struct Sampled {
    /// Or its symbol, and why it cannot be read.
    kernel: Result<Kernel, (String, String)>,
    hash: u64,
    /// It is a function that any kernel may have called.
    is_apart: bool,
    counts: Counts,
    /// For each entry of `counts`, the instructions that it is charged to.
    blamed: FxHashMap<(u64, Stall), Vec<usize>>,
    /// The id of its totals, once its code is in the trace.
    id: Option<u32>,
    has_grown: bool,
}

/// Samples as CUPTI names them, by cubin and function.
#[derive(Default)]
pub struct Fresh {
    counts: FxHashMap<u64, FxHashMap<Box<[u8]>, Counts>>,
    pub all: u64,
    pub dropped: u64,
}

impl Fresh {
    pub fn add(&mut self, Samples { checksum, function, offset, stall, count }: Samples) {
        let functions = self.counts.entry(checksum).or_default();
        let counts = match functions.get_mut(function) {
            Some(known) => known,
            None => functions.entry(function.into()).or_default(),
        };
        *counts.entry((offset, stall)).or_default() += count;
    }

    /// `dropped` of `all` samples were lost.
    pub fn account(&mut self, all: u64, dropped: u64) {
        self.all += all;
        self.dropped += dropped;
    }

    pub fn merge(&mut self, other: Self) {
        self.account(other.all, other.dropped);
        for (&checksum, functions) in &other.counts {
            for (function, counts) in functions {
                for (&(offset, stall), &count) in counts {
                    self.add(Samples { checksum, function, offset, stall, count });
                }
            }
        }
    }

    /// Takes the samples, and leaves the figures of what was lost.
    pub fn take(&mut self) -> Self {
        Self { counts: std::mem::take(&mut self.counts), ..*self }
    }
}

#[derive(Default)]
pub struct Tally {
    /// For a function of a cubin, the hash of its kernel, and its offset in that.
    functions: FxHashMap<FunctionName, (u64, u64)>,
    kernels: BTreeMap<u64, Sampled>,
    /// Samples for which there was no room.
    pub dropped: u64,
}

impl Tally {
    pub fn add(&mut self, fresh: Fresh, api: &Api, cubins: &Cubins) {
        for (checksum, functions) in fresh.counts {
            let bytes = cubins.find(api, checksum);
            let cubin = match bytes.as_deref().map(Cubin::parse) {
                Some(parsed) => parsed.map_err(|error| error.to_string()),
                None => Err("warpglass has no copy of its cubin".to_owned()),
            };
            for (function, counts) in functions {
                let key = (checksum, function);
                let known = self.functions.get(&key).copied();
                let Some((hash, start)) = known.or_else(|| self.identify(key, &cubin)) else {
                    self.dropped += counts.values().sum::<u64>();
                    continue;
                };
                let Some(sampled) = self.kernels.get_mut(&hash) else { continue };
                sampled.has_grown = true;
                for ((offset, stall), count) in counts {
                    *sampled.counts.entry((start.saturating_add(offset), stall)).or_default() +=
                        count;
                }
            }
        }
    }

    fn identify(&mut self, key: FunctionName, cubin: &Result<Cubin, String>) -> Option<(u64, u64)> {
        (self.functions.len() < MAX_FUNCTIONS).then_some(())?;
        let (checksum, symbol) = &key;
        let found = cubin.as_ref().map_err(String::clone).and_then(|cubin| {
            Ok((cubin, cubin.locate(symbol).map_err(|error| error.to_string())?))
        });
        let place = match found {
            Ok((_, Location { section, offset })) => {
                (FxBuildHasher.hash_one((checksum, section)), offset)
            }
            Err(_) => (FxBuildHasher.hash_one(&key), 0),
        };
        self.kernels.entry(place.0).or_insert_with(|| {
            let is_apart = found.as_ref().is_ok_and(|(cubin, at)| !cubin.is_launchable(at.section));
            let kernel =
                found.and_then(|(cubin, at)| cubin.kernel(at.section).map_err(|it| it.to_string()));
            let kernel = kernel.map_err(|why| (String::from_utf8_lossy(symbol).into_owned(), why));
            Sampled {
                kernel,
                hash: place.0,
                is_apart,
                counts: Counts::default(),
                blamed: FxHashMap::default(),
                id: None,
                has_grown: false,
            }
        });
        self.functions.insert(key, place);
        Some(place)
    }

    /// Writes the code of the kernels that now have enough samples, while their source is still
    /// there. With `writes_totals`, also the totals that have grown.
    pub fn write(&mut self, stream: &Stream, writes_totals: bool) {
        for sampled in self.kernels.values_mut().filter(|it| it.has_grown) {
            if sampled.id.is_none() && sampled.counts.values().sum::<u64>() >= FEWEST_SAMPLES {
                if sampled.is_apart {
                    stream.note("lines-left-out", APART);
                    continue;
                }
                stream.code(sampled.code());
                sampled.id = Some(next_id());
            }
            if let Some(id) = sampled.id.filter(|_| writes_totals) {
                sampled.has_grown = false;
                let (code, samples) = (sampled.hash, sampled.charged());
                stream.code_totals(CodeTotals { id, code, samples, ..CodeTotals::default() });
            }
        }
    }
}

impl Sampled {
    /// Code that cannot be read stands as one instruction, which still has its stall reasons.
    fn code(&self) -> Code {
        let unread = |(name, why): &(String, String)| {
            let instructions =
                vec![Instruction { text: "all of it".to_owned(), ..Instruction::default() }];
            let blocks = vec![Block { instructions, ..Block::default() }];
            let functions = vec![Function { name: name.clone(), is_small: false, blocks }];
            Code { functions, fault: Some(why.clone()), ..Code::default() }
        };
        Code { hash: self.hash, ..self.kernel.as_ref().map_or_else(unread, Kernel::listing) }
    }

    /// Its samples, each wait divided evenly among the instructions that were waited for.
    fn charged(&mut self) -> Vec<(u32, Stall, u64)> {
        let mut charged = BTreeMap::<_, u64>::new();
        for (&(offset, stall), &count) in &self.counts {
            let find = || self.kernel.as_ref().map_or(vec![0], |it| it.blamed(offset, stall));
            let blamed = self.blamed.entry((offset, stall)).or_insert_with(find);
            let parts = blamed.len() as u64;
            for (part, &mut index) in (0..).zip(blamed) {
                *charged.entry((index as u32, stall)).or_default() += (count + part) / parts;
            }
        }
        let all = charged.into_iter().map(|((index, stall), count)| (index, stall, count));
        all.filter(|&(.., count)| count > 0).collect()
    }
}

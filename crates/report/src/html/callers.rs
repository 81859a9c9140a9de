//! The places in the user's code that launched GPU work: a table, and a flame graph of their stacks.

use super::flame::{Flame, Sums};
use super::stacks::{NO_STACK, Stacks};
use super::{SizeLimit, kernels, label};
use crate::render::figures::whole;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::cmp::Reverse;
use warpglass_analysis::stacks::{CallerSums, Place};
use warpglass_analysis::summary::calls_by_place;
use warpglass_analysis::text::{counted, duration};
use warpglass_analysis::{Error, GroupBy, Input, InputStream, Row, Summary};
use warpglass_trace::{HostNs, KernelId, Kind, Span, StackId};

/// The most pairs of a stack and a kernel that are told apart.
const MOST_PAIRS: usize = 200_000;

/// The most callers that a row names, and the most rows that a caller names.
const NAMED: usize = 8;

#[derive(Default)]
pub struct Callers {
    /// By stream, stack and kernel.
    sums: FxHashMap<(usize, Option<StackId>, KernelId), Sums>,
    overflow: Sums,
    has_stacks: bool,
}

impl Callers {
    #[inline]
    pub fn add(&mut self, stream: &InputStream<'_>, span: &Span<'_, HostNs>) {
        if stream.catalog().stacks().all().is_empty() {
            return;
        }
        let (Ok(time), Some(kernel), 1..) = (span.time, span.kernel, calls_by_place(span)) else {
            return;
        };
        let key = (stream.index(), span.caller.map(|caller| caller.stack), kernel);
        self.has_stacks |= key.1.is_some();
        let sums = match self.sums.len() < MOST_PAIRS || self.sums.contains_key(&key) {
            true => self.sums.entry(key).or_default(),
            false => &mut self.overflow,
        };
        sums.add(Sums::of(time.duration_ns(), span.calls(), span.chance));
    }

    /// `rows` are those by name. The table takes a summary of its own, that of `--by caller`.
    pub fn finish(
        self,
        input: &Input,
        rows: &[Row],
        stacks: &mut Stacks<'_>,
        size_limit: SizeLimit,
    ) -> Result<Option<Value>, Error> {
        if !self.has_stacks {
            return Ok(None);
        }
        let mut launched = FxHashMap::<&Place, Vec<(&Row, &CallerSums)>>::default();
        for row in rows.iter().filter(|row| row.kind != Kind::Zone) {
            for (at, sums) in row.callers.iter().filter_map(|it| Some((it.at.as_ref()?, it))) {
                launched.entry(at).or_default().push((row, sums));
            }
        }
        launched.values_mut().for_each(|all| all.sort_by_key(|(_, sums)| Reverse(sums.total_ns)));
        let (summary, half) = (Summary::of(input, GroupBy::Caller)?, size_limit.divided(2));
        let table = kernels::table(&summary, &summary.rows, summary.rows.len(), half, |row| {
            let work = row.at.as_ref().and_then(|at| launched.get(at)).into_iter().flatten();
            let work = work.map(|(row, sums)| related(&row.short_name, row, sums));
            json!({
                "name": label(&row.name),
                "kind": row.kind,
                "path": row.at.as_ref().and_then(|at| at.file.as_deref()).map(label),
                "figures": kernels::figures_of(&summary, row),
                "stack": row.stack.as_ref().map_or(NO_STACK, |stack| stacks.number(stack)),
                "related": listed(work),
            })
        });
        Ok(Some(json!({ "table": table, "flame": self.flame(input).finish(input, half) })))
    }

    /// Only the user's own frames are drawn, since a framework puts dozens under each.
    fn flame(self, input: &Input) -> Flame {
        let (streams, mut flame) = (Vec::from_iter(input.streams()), Flame::default());
        let mut all = Vec::from_iter(self.sums);
        all.sort_unstable_by_key(|&((stream, stack, kernel), _)| {
            (stream, stack.map(|it| it.0), kernel.0)
        });
        for of_stack in all.chunk_by(|(a, _), (b, _)| (a.0, a.1) == (b.0, b.1)) {
            let (stream, id, _) = of_stack[0].0;
            let stack = id.and_then(|id| streams[stream].stack(id));
            let own = stack.iter().flat_map(|it| it.frames.iter().rev()).filter(|it| it.is_own);
            let mut path = Vec::from_iter(own.map(|entry| entry.place.to_string()));
            if path.is_empty() {
                let unknown = if stack.is_some() { "(only libraries)" } else { "(no stack)" };
                path.push(streams[stream].place_of(id).map_or(unknown.into(), Place::to_string));
            }
            for &((.., kernel), sums) in of_stack {
                flame.add_under(&path, streams[stream].kernel_name(kernel), sums);
            }
        }
        flame.add_overflow(self.overflow);
        flame
    }
}

/// The places that launched a row's calls.
pub fn of_row(row: &Row) -> Value {
    let named = row.callers.iter().filter(|_| row.kind != Kind::Zone);
    listed(named.filter_map(|sums| Some(related(&sums.at.as_ref()?.to_string(), row, sums))))
}

/// What one place launched of one row, under the name of either.
fn related(name: &str, row: &Row, sums: &CallerSums) -> Value {
    let time = sums.total_ns.map(|ns| whole(row, ns).map_or_else(|| duration(ns), |(_, it)| it));
    json!({ "name": label(name), "calls": counted(sums.calls, "call"), "time": time })
}

fn listed(mut all: impl Iterator<Item = Value>) -> Value {
    json!({ "named": Vec::from_iter(all.by_ref().take(NAMED)), "others": all.count() })
}

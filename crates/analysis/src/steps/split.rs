//! Dividing a step's time among what filled it. Each moment goes to one part, so that the parts add
//! up to the step however many queues and threads were at work.

use super::activity::{Activity, Class};
use super::cut::commonest;
use super::intervals::Intervals;
use super::model::{Part, Split};
use super::window::Window;
use crate::stacks::PlaceId;
use rustc_hash::FxHashSet;

/// A gap of this length is more than the latency of a launch.
pub const LONG_GAP_NS: u64 = 1_000_000;

/// What a step's time went to.
#[derive(Default)]
pub struct Measured {
    pub split: Split,
    pub busy_ns: u64,
    /// The time in collectives, whether or not other work overlapped it.
    pub collective_ns: u64,
    /// The short gaps that followed a wait or a read-back.
    pub syncs: u64,
    /// The place of each of those waits and read-backs that has a stack, and the length of its gap.
    pub sync_callers: Vec<(PlaceId, u64)>,
    /// The gaps of [`LONG_GAP_NS`] or more that the program's own code accounts for.
    pub host_gaps: Vec<(u64, u64)>,
}

/// Parts with the times that they cover. An earlier one takes a moment that several cover.
type Layers = Vec<(Part, Intervals)>;

/// The activities of a window, ready to be read step by step.
pub struct Splitter {
    gpu: Layers,
    /// What explains a gap of any length, and what explains only a long one.
    causes: Layers,
    calls: Layers,
    collectives: Intervals,
    /// Waits and read-backs.
    syncs: [Intervals; 2],
    /// The ends of those that have a stack, in order, and their places.
    sync_ends: Vec<(u64, PlaceId)>,
}

impl Splitter {
    /// Follows the work of `device`.
    pub fn new(window: &Window, device: u32) -> Self {
        let [mut kernels, mut copies, mut exchanges, mut elsewhere, mut read_backs] =
            <[Intervals; 5]>::default();
        let mut collectives = Vec::new();
        for command in &window.commands {
            let layer = match command.class {
                _ if command.place != device => &mut elsewhere,
                Class::Kernel => &mut kernels,
                Class::Collective => {
                    collectives.push(command);
                    &mut exchanges
                }
                Class::ReadBack => {
                    read_backs.add(command.start, command.end);
                    &mut copies
                }
                _ => &mut copies,
            };
            layer.add(command.start, command.end);
        }
        let submissions =
            union(&window.nested, |own| own.class == Class::Submission && own.place == device);
        let host = &window.host;
        collectives.extend(host.iter().filter(|own| own.class == Class::Collective));
        collectives.sort_by_key(|own| own.start);

        // A frame waits only for the thread that presents it, and for compilers that hold up a submission.
        let presents = host.iter().filter(|call| call.class == Class::Present);
        let presenter = commonest(presents.map(|call| call.place));
        let of_presenter = |classes: &[Class]| {
            union(host, |call| {
                classes.contains(&call.class) && presenter.is_none_or(|thread| thread == call.place)
            })
        };
        let submitters =
            host.iter().filter(|call| matches!(call.class, Class::Submit | Class::Present));
        let submitters = FxHashSet::from_iter(submitters.map(|call| call.place));
        let compiles = |call: &Activity| {
            call.class == Class::Compile
                && (presenter.is_none() || submitters.contains(&call.place))
        };
        let layers = |mut layers: Layers| {
            layers.retain(|(_, times)| !times.is_empty());
            layers
        };
        let waits = host.iter().filter(|call| call.class == Class::Wait);
        let syncs = waits.chain(window.commands.iter().filter(|own| own.class == Class::ReadBack));
        let with_stacks = syncs.filter(|own| own.caller.0 != PlaceId::NO_STACK);
        let mut sync_ends = Vec::from_iter(with_stacks.map(|own| (own.end, own.caller.0)));
        sync_ends.sort_unstable();
        Self {
            sync_ends,
            gpu: layers(vec![
                (Part::Kernels, kernels),
                (Part::Communication, exchanges),
                (Part::Copies, copies),
                (Part::Kernels, submissions),
            ]),
            causes: layers(vec![
                (Part::OtherGpus, elsewhere),
                (Part::Communication, union(host, |own| own.class == Class::Collective)),
                (Part::Compiling, union(host, compiles)),
                (Part::Presenting, of_presenter(&[Class::Present])),
            ]),
            calls: layers(vec![
                (Part::Waiting, of_presenter(&[Class::Wait])),
                (Part::Calls, of_presenter(&[Class::Submit, Class::Call])),
            ]),
            collectives: union(collectives, |_| true),
            syncs: [of_presenter(&[Class::Wait]), read_backs],
        }
    }

    /// Measures the stretch from `start` to `end`. Stretches must come in order of time.
    pub fn measure(&mut self, start: u64, end: u64) -> Measured {
        let Self { gpu, causes, calls, collectives, syncs, sync_ends } = self;
        let mut measured = Measured::default();
        let Measured { split, syncs: sync_count, sync_callers, host_gaps, .. } = &mut measured;
        let mut idle_ns = 0;
        divide(gpu, start, end, split, &mut |from, to, split: &mut Split| {
            idle_ns += to - from;
            if to - from >= LONG_GAP_NS {
                let before = split[Part::OwnCode];
                divide(causes, from, to, split, &mut |from, to, split: &mut Split| {
                    divide(calls, from, to, split, &mut |from, to, split: &mut Split| {
                        split[Part::OwnCode] += to - from
                    });
                });
                if split[Part::OwnCode] - before >= (to - from) / 2 {
                    host_gaps.push((from, to));
                }
                return;
            }
            let follows_sync = syncs.iter_mut().any(|syncs| syncs.ends_within(from, to));
            *sync_count += u64::from(follows_sync);
            if follows_sync {
                // The first is the one that let the GPU run dry.
                let first = sync_ends.get(sync_ends.partition_point(|sync| sync.0 < from));
                sync_callers
                    .extend(first.filter(|sync| sync.0 <= to).map(|sync| (sync.1, to - from)));
            }
            let part = if follows_sync { Part::SyncGaps } else { Part::LaunchGaps };
            divide(causes, from, to, split, &mut |from, to, split: &mut Split| {
                split[part] += to - from
            });
        });
        measured.busy_ns = end - start - idle_ns;
        measured.collective_ns = collectives.cover(start, end, |_, _| {});
        measured
    }
}

/// Gives each moment of a stretch to the first layer that covers it, and the others to `rest`.
#[inline]
fn divide<F: FnMut(u64, u64, &mut Split)>(
    layers: &mut [(Part, Intervals)],
    start: u64,
    end: u64,
    split: &mut Split,
    rest: &mut F,
) {
    match layers {
        [] => rest(start, end, split),
        [(part, times)] => {
            let ns = times.cover(start, end, |from, to| rest(from, to, split));
            split[*part] += ns;
        }
        [(part, times), later @ ..] => {
            let ns = times.cover(start, end, |from, to| divide(later, from, to, split, rest));
            split[*part] += ns;
        }
    }
}

fn union<'a>(
    list: impl IntoIterator<Item = &'a Activity>,
    has: impl Fn(&Activity) -> bool,
) -> Intervals {
    let mut times = Intervals::default();
    list.into_iter().filter(|own| has(own)).for_each(|own| times.add(own.start, own.end));
    times
}

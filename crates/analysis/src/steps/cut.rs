//! Choosing what begins a step, and cutting a window there.

use super::activity::{Activity, Class, running_totals};
use super::model::StepSource;
use super::pattern::{self, FEWEST_STEPS, Opener};
use super::window::{Window, starting_in};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::cmp::Reverse;

/// The most zones that are examined, those with the most time first.
const MOST_ZONES: usize = 64;

/// What begins a step.
#[derive(Clone, Debug)]
pub enum Marker {
    Frames {
        swapchain: (usize, u32),
    },
    /// A zone on one queue. The `others` lie between its executions, and begin steps of other kinds.
    Zone {
        row: u32,
        queue: u32,
        others: Vec<u32>,
    },
    Kernel(Opener),
    /// The zones that `--step` names on one queue, or else its kernels, or its host zones and marks.
    NamedZone {
        queue: u32,
    },
    NamedKernel,
    NamedOnHost,
}

/// The time of one step.
#[derive(Clone, Copy)]
pub struct Cut {
    pub start: u64,
    /// Where the next one starts, if that is known.
    pub end: Option<u64>,
    /// A frame's own number.
    pub number: Option<u64>,
    /// The zone that began it, if that is not the usual one.
    pub other_zone: Option<u32>,
}

impl Marker {
    /// What `--step` names, if the window has any of it.
    pub fn named(window: &Window) -> Option<Self> {
        let has = |list: &[Activity]| list.iter().any(|activity| activity.is_named);
        let zones = window.nested.iter().filter(|zone| zone.is_named);
        (commonest(zones.map(|zone| zone.place)).map(|queue| Self::NamedZone { queue }))
            .or(has(&window.host).then_some(Self::NamedOnHost))
            .or(has(&window.commands).then_some(Self::NamedKernel))
    }

    /// The program's frames, if it presents.
    pub fn frames(window: &Window) -> Option<Self> {
        let swapchain = commonest(window.frames.iter().map(|frame| frame.swapchain));
        swapchain.filter(|_| window.frames.len() > 1).map(|swapchain| Self::Frames { swapchain })
    }

    /// A repeating outermost zone, or else the pattern of the kernels.
    pub fn of_work(window: &Window) -> Option<Self> {
        let commands = without_tuning(window);
        let pattern = pattern::find(&commands, &window.host);
        let zone = repeating_zone(window, &commands, pattern.as_ref().map(|pattern| pattern.calls));
        zone.or(pattern.map(|pattern| Self::Kernel(pattern.opener)))
    }

    pub fn source(&self) -> StepSource {
        match self {
            Self::Frames { .. } => StepSource::Frames,
            Self::Kernel(_) | Self::NamedKernel => StepSource::Kernels,
            Self::Zone { .. } | Self::NamedZone { .. } | Self::NamedOnHost => StepSource::Zone,
        }
    }

    /// The row of the zone or kernel, unless the user named it.
    pub fn row(&self) -> Option<u32> {
        match self {
            Self::Zone { row, .. } | Self::Kernel(Opener { row, .. }) => Some(*row),
            _ => None,
        }
    }

    /// The steps of `window` that start at `from` or later.
    pub fn cut(&self, window: &Window, from: u64) -> Vec<Cut> {
        let named = |activity: &Activity| activity.is_named;
        match self {
            Self::Frames { swapchain } => {
                let own = window.frames.iter().filter(|frame| frame.swapchain == *swapchain);
                let cuts = own.filter(|frame| frame.start >= from).map(|frame| Cut {
                    start: frame.start,
                    end: Some(frame.end),
                    number: Some(frame.index),
                    other_zone: None,
                });
                cuts.collect()
            }
            Self::Zone { row, queue, others } => cut_at(&window.nested, from, others, |zone| {
                zone.place == *queue && (zone.row == *row || others.contains(&zone.row))
            }),
            Self::Kernel(opener) => {
                let mut before = None;
                cut_at(&window.commands, from, &[], |own| opener.begins(before.replace(own), own))
            }
            Self::NamedZone { queue } => {
                cut_at(&window.nested, from, &[], |zone| zone.is_named && zone.place == *queue)
            }
            Self::NamedKernel => cut_at(&window.commands, from, &[], named),
            Self::NamedOnHost => cut_at(&window.host, from, &[], named),
        }
    }
}

/// The commands, less those that ran while a compiler was tuning. Its trials repeat, but are no steps.
fn without_tuning(window: &Window) -> Cow<'_, [Activity]> {
    let mut tunings = window.host.iter().filter(|it| it.class == Class::Tuning).peekable();
    if tunings.peek().is_none() {
        return Cow::from(&window.commands);
    }
    let mut until = 0;
    let is_own = |command: &Activity| {
        while let Some(tuning) = tunings.next_if(|it| it.start <= command.start) {
            until = tuning.end.max(until);
        }
        command.start >= until
    };
    window.commands.iter().copied().filter(is_own).collect()
}

fn cut_at<'a>(
    list: &'a [Activity],
    from: u64,
    others: &[u32],
    mut begins: impl FnMut(&'a Activity) -> bool,
) -> Vec<Cut> {
    let (mut cuts, mut zone_end) = (Vec::<Cut>::new(), 0);
    for marker in starting_in(list, from, u64::MAX).iter().filter(|activity| begins(activity)) {
        // A zone inside itself is no new step.
        let is_inside = marker.class == Class::Zone && marker.end <= zone_end;
        if is_inside || cuts.last().is_some_and(|last| last.start == marker.start) {
            continue;
        }
        zone_end = marker.end;
        if let Some(last) = cuts.last_mut() {
            last.end = Some(marker.start);
        }
        let other_zone = others.contains(&marker.row).then_some(marker.row);
        cuts.push(Cut { start: marker.start, end: None, number: None, other_zone });
    }
    cuts
}

/// A zone's executions on one queue.
#[derive(Default)]
struct Executions {
    row: u32,
    queue: u32,
    count: usize,
    ns: u64,
    end: u64,
    /// The time of the commands that start inside them.
    work_ns: u64,
    /// Whether any of them lies inside the zone that was chosen, or holds it.
    overlaps_chosen: bool,
}

/// The outermost zone that repeats and holds most of the work. `kernel_steps` is how many steps the
/// kernels' order gives: a zone that comes more often than that is a part of a step.
fn repeating_zone(
    window: &Window,
    commands: &[Activity],
    kernel_steps: Option<usize>,
) -> Option<Marker> {
    let zones = || window.nested.iter().filter(|zone| zone.class == Class::Zone);
    zones().next()?;
    let sums = running_totals(commands);
    let before = |time| sums[commands.partition_point(|command| command.start < time)];
    let mut found = FxHashMap::<(u32, u32), Executions>::default();
    for zone in zones() {
        let own = found.entry((zone.row, zone.place)).or_default();
        if zone.end > own.end {
            let work_ns = before(zone.end) - before(zone.start.max(own.end));
            (own.row, own.queue, own.end) = (zone.row, zone.place, zone.end);
            (own.count, own.ns) = (own.count + 1, own.ns.saturating_add(zone.ns()));
            own.work_ns = own.work_ns.saturating_add(work_ns);
        }
    }
    let mut found = Vec::from_iter(found.into_values().filter(|own| own.count > 1));
    found.sort_unstable_by_key(|own| (Reverse(own.ns), own.count, own.row, own.queue));
    found.truncate(MOST_ZONES);
    let all_ns = sums[sums.len() - 1];
    let is_step = |own: &&Executions| {
        let needed = if kernel_steps.is_some() { all_ns / 2 } else { all_ns / 4 * 3 };
        own.count >= FEWEST_STEPS
            && own.work_ns >= needed
            && kernel_steps.is_none_or(|steps| 2 * own.count <= 3 * steps)
    };
    let &Executions { row, queue, count, work_ns, .. } = found.iter().find(is_step)?;

    let chosen = Vec::from_iter(zones().filter(|zone| (zone.row, zone.place) == (row, queue)));
    found.retain(|own| {
        let is_substantial = own.work_ns / own.count as u64 >= work_ns / count as u64 / 2;
        own.queue == queue && 2 * own.count < count && is_substantial
    });
    for zone in zones().filter(|zone| zone.place == queue) {
        if let Some(own) = found.iter_mut().find(|own| own.row == zone.row) {
            let earlier = &chosen[..chosen.partition_point(|step| step.start < zone.end)];
            own.overlaps_chosen |= earlier.last().is_some_and(|step| step.end > zone.start);
        }
    }
    let others = found.iter().filter(|own| !own.overlaps_chosen).map(|own| own.row);
    Some(Marker::Zone { row, queue, others: others.collect() })
}

/// The value that occurs most often; the least of them if several do.
pub fn commonest<T: Copy + Ord + std::hash::Hash>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut counts = FxHashMap::<T, usize>::default();
    values.for_each(|value| *counts.entry(value).or_default() += 1);
    counts.into_iter().max_by_key(|&(value, count)| (count, Reverse(value))).map(|(value, _)| value)
}

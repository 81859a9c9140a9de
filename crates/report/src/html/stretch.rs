//! All the slices round one moment, for as long a time as fits a number of bytes.

use super::size_limit::size_in_page;
use super::stacks::StackKey;
use super::{SizeLimit, label};
use crate::export::timeline::LaneGroup;
use rustc_hash::FxHashMap;
use warpglass_trace::{HostNs, Interval};

/// The most that a track's names take in the page.
const TRACK_BYTES: usize = 1500;

/// The most that the number of a stack takes.
const STACK_BYTES: usize = 7;

/// One box of the timeline.
#[derive(Clone, Copy)]
pub struct Slice {
    /// Its place in the visit, by which two stretches know that they hold the same one.
    pub serial: u64,
    pub group: LaneGroup,
    pub time: Interval<HostNs>,
    /// Its name and its details, as positions in [`Texts`].
    pub texts: [u32; 2],
    /// What a call that submits work shares with that work, or 0.
    pub launch: u64,
    pub stack: Option<StackKey>,
}

/// Texts, each kept once.
#[derive(Default)]
pub struct Texts {
    pub list: Vec<Box<str>>,
    places: FxHashMap<Box<str>, u32>,
    bytes: usize,
}

impl Texts {
    pub fn place(&mut self, text: &str) -> u32 {
        if let Some(&place) = self.places.get(text) {
            return place;
        }
        self.bytes += size_in_page(text);
        self.places.insert(text.into(), self.list.len() as u32);
        self.list.push(text.into());
        self.list.len() as u32 - 1
    }
}

pub struct Stretch {
    /// Why it is shown.
    pub reason: String,
    /// It holds every slice that touches this.
    pub window: Interval<HostNs>,
    /// Unless so many overlap one instant that even those do not fit.
    pub is_whole: bool,
    pub slices: Vec<Slice>,
    pub texts: Texts,
    anchor: Interval<HostNs>,
    /// The start of the last slice of each, and its last launch.
    groups: FxHashMap<LaneGroup, (HostNs, u64)>,
    bytes: usize,
    size_limit: SizeLimit,
}

impl Stretch {
    /// It narrows from `window` towards `anchor` whenever it is full.
    pub fn new(
        reason: &str,
        anchor: Interval<HostNs>,
        window: Interval<HostNs>,
        size_limit: SizeLimit,
    ) -> Self {
        let (slices, texts, groups) = Default::default();
        let reason = label(reason);
        Self { reason, window, is_whole: true, slices, texts, anchor, groups, bytes: 0, size_limit }
    }

    #[inline]
    pub fn wants(&self, time: Interval<HostNs>) -> bool {
        time.start <= self.window.end && time.end >= self.window.start && self.is_whole
    }

    pub fn add(&mut self, slice: Slice, texts: [&str; 2]) {
        self.push(slice, texts);
        while self.bytes + self.texts.bytes > self.size_limit.bytes() && self.is_whole {
            self.narrow();
        }
    }

    fn push(&mut self, slice: Slice, texts: [&str; 2]) {
        let digits = |value: u64| value.checked_ilog10().unwrap_or(0) as usize + 2;
        let before = self.groups.get(&slice.group).copied();
        let last_launch = before.map_or(0, |(_, launch)| launch);
        let launch = if slice.launch == 0 { last_launch } else { slice.launch };
        self.groups.insert(slice.group, (slice.time.start, launch));
        let step = before.map_or(TRACK_BYTES, |(start, _)| {
            digits(start.0.abs_diff(slice.time.start.0)) + digits(4 * last_launch.abs_diff(launch))
        });
        // The texts of all stretches are numbered together in the end.
        let text = digits(self.texts.list.len() as u64).max(5);
        let stack = if slice.stack.is_some() { STACK_BYTES } else { digits(0) };
        self.bytes += step + digits(slice.time.duration_ns()) + 2 * text + stack;
        self.slices.push(Slice { texts: texts.map(|text| self.texts.place(text)), ..slice });
    }

    fn narrow(&mut self) {
        let (anchor, Interval { start, end }) = (self.anchor, self.window);
        let reach = anchor.start.0.saturating_sub(start.0).max(end.0.saturating_sub(anchor.end.0));
        self.is_whole = reach > 0;
        if !self.is_whole {
            return;
        }
        let reach = reach / 3 * 2;
        let (from, to) = (anchor.start.0.saturating_sub(reach), anchor.end.0.saturating_add(reach));
        self.window = Interval::new(start.max(HostNs(from)), end.min(HostNs(to)));
        if self.slices.iter().all(|slice| self.wants(slice.time)) {
            return;
        }
        let (slices, texts) = (std::mem::take(&mut self.slices), std::mem::take(&mut self.texts));
        self.groups.clear();
        self.bytes = 0;
        for slice in slices {
            if self.wants(slice.time) {
                self.push(slice, slice.texts.map(|place| &*texts.list[place as usize]));
            }
        }
    }
}

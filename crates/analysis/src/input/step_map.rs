//! Which step an event belongs to.

use rustc_hash::FxHashMap;
use std::str::FromStr;
use warpglass_trace::Event;

/// Some steps or frames by their numbers, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepRange {
    /// The first.
    pub first: u64,
    /// The last.
    pub last: u64,
}

impl StepRange {
    /// Whether it holds the step of this number.
    pub fn contains(self, number: u64) -> bool {
        (self.first..=self.last).contains(&number)
    }
}

impl FromStr for StepRange {
    type Err = String;

    /// Reads `3..7`, `3..`, `..7` or `3`.
    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str, absent: u64| match text.trim() {
            "" => Ok(absent),
            text => {
                text.parse().map_err(|_| "expected a number or a range, such as 26, 10..20 or 10..")
            }
        };
        let (first, last) = match text.split_once("..") {
            Some((first, last)) => (number(first, 1)?, number(last, u64::MAX)?),
            None => number(text, 0).map(|only| (only, only))?,
        };
        match first {
            0 => Err("numbers count from 1".to_owned()),
            _ if first > last => Err(format!("{first} comes after {last}")),
            _ => Ok(Self { first, last }),
        }
    }
}

/// Where one step begins.
#[derive(Clone, Copy, Debug)]
pub struct StepEdge {
    /// When.
    pub start: u64,
    /// Its number.
    pub number: u32,
    /// Whether it is one of the summary's steady steps.
    pub is_steady: bool,
}

/// The step that an event belongs to.
#[derive(Clone, Copy, Debug)]
pub struct EventStep {
    /// Its number.
    pub number: u64,
    /// Its time, unless it is the last and its end is not known.
    pub ns: Option<u64>,
    /// Whether it is one of the summary's steady steps.
    pub is_steady: bool,
}

/// The steps of one process.
#[derive(Debug)]
pub struct ProcessSteps {
    pub edges: Vec<StepEdge>,
    /// When the last one ends.
    pub end: u64,
    pub are_frames: bool,
}

/// The steps of each process that has any.
#[derive(Debug, Default)]
pub struct StepMap(FxHashMap<usize, ProcessSteps>);

impl StepMap {
    pub fn insert(&mut self, process: usize, steps: ProcessSteps) {
        self.0.insert(process, steps);
    }

    pub fn has_frames(&self) -> bool {
        self.0.values().any(|steps| steps.are_frames)
    }

    /// The numbers of the first and the last step of any process.
    pub fn extent(&self) -> Option<StepRange> {
        let ends = self.0.values().flat_map(|steps| [steps.edges.first(), steps.edges.last()]);
        let numbers = ends.flatten().map(|edge| u64::from(edge.number));
        Some(StepRange { first: numbers.clone().min()?, last: numbers.max()? })
    }

    /// The step of an event of a process. GPU work belongs to the frame that it was submitted in, and
    /// anything else to the step in which it starts.
    pub fn step_of(&self, process: usize, event: Event<'_>) -> Option<EventStep> {
        let ProcessSteps { edges, end, are_frames } = self.0.get(&process)?;
        let frame = match event {
            Event::Span(span) => span.frame,
            Event::Frame(frame) => Some(frame.index),
            Event::Host(_) | Event::Sample(_) | Event::Memory(_) | Event::Thread(_) => None,
        };
        let index = match frame.filter(|_| *are_frames) {
            Some(frame) => edges.binary_search_by_key(&frame, |edge| edge.number.into()).ok()?,
            None => {
                let at = Some(event.time()?.start.0).filter(|at| at < end)?;
                edges.partition_point(|edge| edge.start <= at).checked_sub(1)?
            }
        };
        let StepEdge { start, number, is_steady } = edges[index];
        let end = edges.get(index + 1).map_or(*end, |next| next.start);
        let ns = (end != u64::MAX).then(|| end.saturating_sub(start));
        Some(EventStep { number: number.into(), ns, is_steady })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_includes_both_ends_and_either_may_be_left_out() {
        for (text, first, last) in
            [("26", 26, 26), (" 3 .. 7", 3, 7), ("3..", 3, u64::MAX), ("..7", 1, 7)]
        {
            assert_eq!(text.parse(), Ok(StepRange { first, last }), "{text}");
        }
        for text in ["", "0", "0..3", "7..3", "3-7", "3...7", "-1", "1.5"] {
            assert!(text.parse::<StepRange>().is_err(), "{text}");
        }
    }
}

//! Debug labels, nested in the order of submission, and the intervals that they take in.
//!
//! Commands are numbered as they come. A label covers a range of those numbers, and so does each
//! interval; where their edges differ, the label's time is approximate. A label that holds only
//! dispatches that timed themselves needs no interval.
//!
//! Programs forget to close labels, and those would pile up round all later work. So a label that
//! seems to be forgotten is *hidden*: later work does not list it among its zones. If it is closed
//! after all, it still gets its time.

use crate::recording::{Choice, Reach, Recording};
use warpglass_trace::{Interval, Missing, Ticks, Zones};

/// A label is taken to be forgotten once this many of its name are open from earlier command buffers.
const MAX_NAMESAKES: usize = 8;
/// When no further label fits in a path, this many stay at each end of it.
const KEPT_AT_EACH_END: usize = 8;
/// At this many open labels, the older half of the hidden ones is given up.
const MAX_OPEN: usize = 1024;

pub type Time = Result<Ticks, Missing>;

/// From `start` to `end`, unless either is missing.
#[inline]
pub fn between(start: Time, end: Time) -> Result<Interval<Ticks>, Missing> {
    Ok(Interval::new(start?, end?))
}

/// What a budget decided for the recording in which an edge of a label lies.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    choice: Choice,
    pub reach: Reach,
}

impl Origin {
    pub fn of(recording: &Recording) -> Self {
        Self { choice: recording.choice, reach: recording.reach }
    }

    /// The chance that a zone from here to `last` had of being timed. `None` if it has an end only
    /// thanks to the choice of some third recording, the chance of which is not known.
    pub fn chance_with(self, last: Self) -> Option<f32> {
        if (self.reach.number..=self.reach.last).contains(&last.reach.number) {
            return Some(self.choice.chance());
        }
        (last.choice != Choice::ZoneEnds).then(|| self.choice.chance() * last.choice.chance())
    }
}

struct Label {
    /// Labels on the queue and in command buffers are closed by different calls.
    on_queue: bool,
    /// The number of the execution in which, or after which, it was opened.
    run: u64,
    first_command: u64,
    /// The start of the first interval that holds one of its commands, once that has ended.
    start: Option<(Time, Origin)>,
    is_approximate: bool,
    /// Whether it hid others of its name, as the next of that name will hide it.
    is_leaking: bool,
    /// Its name, once that has left the path.
    hidden: Option<Box<str>>,
    /// How many of its commands timed themselves, and from when to when.
    clocked: Option<(u64, Interval<Ticks>)>,
}

impl Label {
    fn take_in(&mut self, count: u64, time: Interval<Ticks>) {
        let (before, all) = self.clocked.unwrap_or((0, time));
        let all = Interval::new(all.start.min(time.start), all.end.max(time.end));
        self.clocked = Some((before + count, all));
    }

    /// This label as a zone that ends at `end`.
    fn zone<'a>(&self, path: &'a Zones, commands: u64, end: Option<(Time, Origin)>) -> Zone<'a> {
        let edges = self.start.zip(end);
        Zone {
            path,
            time: edges.map_or(Err(Missing::Empty), |(start, end)| between(start.0, end.0)),
            commands,
            is_approximate: self.is_approximate,
            origins: edges.map(|(start, end)| [start.1, end.1]),
        }
    }
}

/// A label that is over.
pub struct Zone<'a> {
    pub path: &'a Zones,
    pub time: Result<Interval<Ticks>, Missing>,
    pub commands: u64,
    pub is_approximate: bool,
    /// Of its start and its end, if it has those.
    pub origins: Option<[Origin; 2]>,
}

#[derive(Default)]
pub struct Labels {
    /// The names of the open labels that are not hidden.
    pub path: Zones,
    open: Vec<Label>,
    commands: u64,
    /// The execution at hand, and how many there have been.
    origin: Origin,
    runs: u64,
    /// The first command of the interval at hand, and the end of the one before.
    interval_start: u64,
    last_end: Option<(Time, Origin)>,
    /// From [`Self::set_end`]: a number of commands, and when that many had ended.
    known_end: Option<(u64, (Time, Origin))>,
    /// Closed labels that wait for the interval to end, each with the command after its last.
    waiting: Vec<(Label, u64, Zones)>,
    spare: Vec<Zones>,
}

impl Labels {
    /// The ops that follow are those of an execution.
    pub fn enter(&mut self, origin: Origin) {
        (self.origin, self.runs) = (origin, self.runs + 1);
    }

    pub fn open(&mut self, name: &str, on_queue: bool, emit: impl FnMut(Zone<'_>)) {
        let is_leaking = self.open.len() >= MAX_NAMESAKES && self.hide_forgotten(name, emit);
        self.path.push(name);
        self.open.push(Label {
            on_queue,
            run: self.runs,
            first_command: self.commands,
            start: None,
            is_approximate: false,
            is_leaking,
            hidden: None,
            clocked: None,
        });
    }

    /// Makes room for a label of this name, and says whether others of its name were hidden.
    #[inline(never)]
    fn hide_forgotten(&mut self, name: &str, emit: impl FnMut(Zone<'_>)) -> bool {
        let run = self.runs;
        let is_namesake = |label: &Label, own: &str| label.run != run && own == name;
        let mut is_leaking = false;
        if self.path.iter().any(|own| own == name) {
            let shown = self.open.iter().rev().filter(|label| label.hidden.is_none());
            let namesakes =
                self.path.iter().rev().zip(shown).filter(|(own, label)| is_namesake(label, own));
            is_leaking = (1..)
                .zip(namesakes)
                .any(|(count, (_, label))| label.is_leaking || count == MAX_NAMESAKES);
        }
        if is_leaking {
            self.hide(|_, label, own| is_namesake(label, own));
        }
        if self.path.len() == Zones::MAX_DEPTH {
            let middle = KEPT_AT_EACH_END..Zones::MAX_DEPTH - KEPT_AT_EACH_END;
            self.hide(|depth, _, _| middle.contains(&depth));
        }
        if self.open.len() >= MAX_OPEN {
            self.give_up(MAX_OPEN / 2, |label| label.hidden.is_some(), emit);
        }
        is_leaking
    }

    /// Hides the labels that `is_forgotten` picks, given their depths and names.
    fn hide(&mut self, is_forgotten: impl Fn(usize, &Label, &str) -> bool) {
        let old = std::mem::replace(&mut self.path, self.spare.pop().unwrap_or_default());
        self.path.truncate(0);
        let shown = self.open.iter_mut().filter(|label| label.hidden.is_none());
        for (depth, (name, label)) in old.iter().zip(shown).enumerate() {
            if is_forgotten(depth, label, name) {
                label.hidden = Some(name.into());
            } else {
                self.path.push(name);
            }
        }
        self.spare.push(old);
    }

    /// Reports as never closed the oldest `most` labels that `picks` picks, and drops them.
    fn give_up(
        &mut self,
        mut most: usize,
        picks: impl Fn(&Label) -> bool,
        mut emit: impl FnMut(Zone<'_>),
    ) {
        let (mut names, mut path) = (self.path.iter(), Zones::new());
        self.open.retain(|label| {
            let outer = path.len();
            path.push(label.hidden.as_deref().or_else(|| names.next()).unwrap_or_default());
            let is_picked = most > 0 && picks(label);
            if is_picked {
                most -= 1;
                let zone = label.zone(&path, self.commands - label.first_command, None);
                emit(Zone { time: Err(Missing::Unclosed), is_approximate: false, ..zone });
            }
            path.truncate(outer + usize::from(label.hidden.is_none()));
            !is_picked
        });
    }

    pub fn close(&mut self, on_queue: bool, emit: impl FnOnce(Zone<'_>)) {
        let Some(index) = self.open.iter().rposition(|label| label.on_queue == on_queue) else {
            return;
        };
        let shown = self.open[index..].iter().filter(|label| label.hidden.is_none()).count();
        let (depth, label) = (self.path.len() - shown, self.open.remove(index));
        let mut path = self.spare.pop().unwrap_or_default();
        path.clone_from(&self.path);
        if let Some(name) = &label.hidden {
            path.truncate(depth.min(Zones::MAX_DEPTH - 1));
            path.push(name);
        } else {
            self.path.truncate(depth);
            path.iter().skip(depth + 1).for_each(|inner| _ = self.path.push(inner));
            path.truncate(depth + 1);
        }
        let commands = self.commands - label.first_command;
        if let Some((count, time)) = label.clocked {
            self.open[..index].last_mut().into_iter().for_each(|outer| outer.take_in(count, time));
            if count == commands {
                let first = label.start.map_or(self.origin, |(_, origin)| origin);
                let origins = Some([first, self.origin]);
                emit(Zone {
                    path: &path,
                    time: Ok(time),
                    commands,
                    is_approximate: false,
                    origins,
                });
                return self.spare.push(path);
            }
        }
        let known_end =
            self.known_end.filter(|(after, _)| *after == self.commands && label.start.is_some());
        if known_end.is_none() && commands > 0 && self.interval_start < self.commands {
            return self.waiting.push((label, self.commands, path));
        }
        emit(label.zone(&path, commands, known_end.map(|(_, end)| end).or(self.last_end)));
        self.spare.push(path);
    }

    /// Takes the times from the labels that are open, which began in an earlier window of `attach`.
    pub fn forget_starts(&mut self) {
        for (start, _) in self.open.iter_mut().filter_map(|label| label.start.as_mut()) {
            *start = Err(Missing::StoodBy);
        }
    }

    /// Gives up on all open labels.
    pub fn abandon(&mut self, emit: impl FnMut(Zone<'_>)) {
        self.give_up(usize::MAX, |_| true, emit);
        self.path.truncate(0);
    }

    #[inline]
    pub fn count_command(&mut self) {
        self.commands += 1;
    }

    /// Counts a dispatch that timed itself.
    pub fn count_clocked(&mut self, time: Option<Interval<Ticks>>) {
        self.commands += 1;
        self.open.last_mut().zip(time).into_iter().for_each(|(label, time)| label.take_in(1, time));
    }

    /// All commands so far had ended at `time`, though their intervals have no times.
    pub fn set_end(&mut self, time: Time) {
        self.known_end = Some((self.commands, (time, self.origin)));
    }

    /// The commands since the last call ran from `start` to `end`.
    #[inline]
    pub fn end_interval(&mut self, start: Time, end: Time, mut emit: impl FnMut(Zone<'_>)) {
        let (first, after, origin) = (self.interval_start, self.commands, self.origin);
        if first == after {
            return;
        }
        let begin = |label: &mut Label| {
            if label.start.is_none() && label.first_command < after {
                (label.start, label.is_approximate) =
                    (Some((start, origin)), label.first_command > first);
            }
        };
        self.open.iter_mut().rev().take_while(|label| label.start.is_none()).for_each(begin);
        for (mut label, closed_at, path) in self.waiting.drain(..) {
            begin(&mut label);
            label.is_approximate |= closed_at < after;
            emit(label.zone(&path, closed_at - label.first_command, Some((end, origin))));
            self.spare.push(path);
        }
        (self.interval_start, self.last_end) = (after, Some((end, origin)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_round_dispatches_that_timed_themselves_are_exact_inside_a_group() {
        let (mut labels, mut zones) = (Labels::default(), Vec::new());
        let mut keep = |zone: Zone<'_>| {
            let time = zone.time.unwrap();
            zones.push((time.start.0, time.end.0, zone.is_approximate));
        };
        labels.open("mixed", false, &mut keep);
        labels.open("both", false, &mut keep);
        for (start, end) in [(20, 60), (30, 50)] {
            labels.open("one", false, &mut keep);
            labels.count_clocked(Some(Interval::new(Ticks(start), Ticks(end))));
            labels.close(false, &mut keep);
        }
        labels.close(false, &mut keep);
        labels.count_command();
        labels.close(false, &mut keep);
        labels.count_command();
        labels.end_interval(Ok(Ticks(10)), Ok(Ticks(90)), &mut keep);
        assert_eq!(zones, [(20, 60, false), (30, 50, false), (20, 60, false), (10, 90, true)]);
    }

    /// Runs one command under a label `inner`, in an execution of its own that takes a tick.
    fn run(labels: &mut Labels, tick: u64, mut emit: impl FnMut(Zone<'_>)) {
        labels.enter(Origin::default());
        labels.open("inner", false, &mut emit);
        labels.count_command();
        labels.close(false, &mut emit);
        labels.end_interval(Ok(Ticks(tick)), Ok(Ticks(tick + 1)), emit);
    }

    #[test]
    fn labels_that_are_never_closed_do_not_pile_up_or_silence_others() {
        for (names, deepest) in [(1, MAX_NAMESAKES + 2), (u64::MAX, Zones::MAX_DEPTH)] {
            let (mut labels, mut timed, mut unclosed) = (Labels::default(), 0, 0);
            let mut count = |zone: Zone<'_>| {
                assert!(zone.path.len() <= deepest && zone.path.iter().next() == Some("run"));
                timed += u32::from(zone.time.is_ok() && zone.path.last() == Some("inner"));
                unclosed += u32::from(zone.time == Err(Missing::Unclosed));
            };
            labels.open("run", true, &mut count);
            for frame in 0..3000 {
                labels.open(&format!("frame {}", frame % names), true, &mut count);
                run(&mut labels, frame, &mut count);
                assert!(labels.open.len() <= MAX_OPEN);
            }
            labels.abandon(&mut count);
            assert_eq!((timed, unclosed), (3000, 3001));
        }
    }

    #[test]
    fn labels_nested_in_others_of_their_name_all_get_their_times() {
        for depth in [2, 40, 600] {
            let (mut labels, mut times) = (Labels::default(), Vec::new());
            for level in 0..depth {
                labels.open("solve", true, |_| panic!("a label was given up"));
                run(&mut labels, level, |_| {});
            }
            for _ in 0..depth {
                labels.close(true, |zone| {
                    assert_eq!(zone.path.last(), Some("solve"));
                    times.push(zone.time.map(|time| (time.start.0, time.end.0)));
                });
            }
            assert!(times.into_iter().eq((0..depth).rev().map(|level| Ok((level, depth)))));
            assert!(labels.path.is_empty());
        }
    }

    #[test]
    fn a_zones_chance_is_that_of_having_both_its_edges_timed() {
        let origin = |choice, number, last| Origin { choice, reach: Reach { number, last } };
        let first = origin(Choice::Chosen(0.5), 10, 12);
        assert_eq!(first.chance_with(first), Some(0.5));
        assert_eq!(first.chance_with(origin(Choice::ZoneEnds, 12, 12)), Some(0.5));
        assert_eq!(first.chance_with(origin(Choice::Chosen(0.25), 12, 14)), Some(0.5));
        assert_eq!(first.chance_with(origin(Choice::Chosen(0.25), 13, 15)), Some(0.125));
        assert_eq!(first.chance_with(origin(Choice::ZoneEnds, 13, 13)), None);
        assert_eq!(Origin::default().chance_with(first), Some(0.5));
    }
}

//! Which launches are measured, and with which set.
//!
//! On an H100, changing the set takes 250 ms and ending a pass and starting the next 50 ms, while
//! one more kernel in a pass takes 1 ms. So kernels do not simply take the sets in turn: each
//! accepts the present set for as long as that is of use to it.
//!
//! A kernel may behave differently later in the run. So the run is cut into rounds of growing length,
//! and in each, a kernel is measured once more with every set. All kernels share the rounds, and so
//! the changes of set, whose number grows only with the logarithm of the launches.

use crate::cupti::abi::Sizes;
use rustc_hash::FxHashMap;

/// Past this many, the further shapes of a kernel count as one.
const MAX_SHAPES: usize = 64;
/// Past this many names, as with a compiler that never stops, new ones are not measured.
const MAX_KERNELS: usize = 8192;
/// Changes of set that may be made at once, and the launches that earn one more.
const FREE_CHANGES: u64 = 6;
const LAUNCHES_PER_CHANGE: u64 = 256;
/// A kernel that has been launched this often in a row may not run again, as in a benchmark. So many
/// more changes give such kernels the sets that they have never had.
const LONG_RUN: u64 = 3;
const CHANGES_FOR_RUNS: u64 = 64;
/// A round lasts half as long as the time since the last new kernel, in launches, but at least this.
const SHORTEST_ROUND: u64 = 4;
/// From this many launches since the last new kernel on, a round lasts as long as all of that time.
const SETTLED: u64 = 256;

/// What a launch asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// To be measured with this set.
    Set(usize),
    /// Nothing, but it may be measured if that saves ending a pass.
    Optional,
    Never,
}

/// Whether a kernel waits for those of other GPUs, and so must not be held up or run twice.
pub fn is_collective(symbol: &[u8]) -> bool {
    let name = String::from_utf8_lossy(symbol).to_ascii_lowercase().replace("small", "");
    let words = [
        "nccl",
        "nvshmem",
        "allreduce",
        "all_reduce",
        "all_gather",
        "allgather",
        "reduce_scatter",
        "cross_device",
        "all_to_all",
        "deep_ep",
    ];
    words.iter().any(|word| name.contains(word))
}

/// A launch's grid and block, and its function's handle. A compiler such as Triton gives one name
/// to all the code that it makes from one source.
pub type Form = (Sizes, usize);

/// The launches of one kernel that have the same form.
struct Shape {
    form: Form,
    launches: u64,
    /// For each set, how many launches it has measured, and how many more it should.
    measured: Vec<u64>,
    owed: Vec<u64>,
    /// The round in which `owed` was last raised, and `launches` then.
    raised: (u64, u64),
}

impl Shape {
    /// Counts a launch. The first of a round has each of the `recurring` sets owe one, unless few
    /// have come since the last time.
    fn count_launch(&mut self, round: u64, recurring: usize) {
        self.launches += 1;
        let (last_round, launches) = self.raised;
        if round > last_round && self.launches > launches + launches / 4 {
            self.raised = (round, self.launches);
            self.owed.iter_mut().take(recurring).for_each(|owed| *owed = (*owed).max(1));
        }
    }
}

struct Kernel {
    is_eligible: bool,
    shapes: Vec<Shape>,
}

pub struct Schedule {
    sets: usize,
    /// The sets after so many measure each shape only once.
    pub recurring: usize,
    /// The first launches to measure, for each shape and set.
    quota: u64,
    /// For each kernel in all. The user's limit is exact, and shapes are not told apart under it.
    limit: Option<u64>,
    /// Whether later launches are measured too.
    spreads: bool,
    kernels: FxHashMap<Box<[u8]>, Kernel>,
    launches: u64,
    changes: u64,
    changes_for_runs: u64,
    /// The form of the last launch, and how many in a row have had it.
    run: (Form, u64),
    /// Whether the last launch repeated the one before, and is owed no more sets.
    pub is_repeating: bool,
    round: u64,
    /// The values of `launches` at which the next round begins, and at which the last new kernel came.
    next_round: u64,
    last_new_kernel: u64,
}

impl Schedule {
    pub fn new(sets: usize, quota: u64, limit: Option<u64>, spreads: bool) -> Self {
        Self {
            sets,
            recurring: sets,
            quota: limit.map_or(quota, |limit| limit.div_ceil(sets.max(1) as u64)),
            limit,
            spreads: spreads && limit.is_none(),
            kernels: FxHashMap::default(),
            launches: 0,
            changes: 0,
            changes_for_runs: 0,
            run: Default::default(),
            is_repeating: false,
            round: 0,
            next_round: 0,
            last_new_kernel: 0,
        }
    }

    /// What a launch asks for while set `present` is loaded. `is_eligible` is asked once a kernel.
    pub fn decide(
        &mut self,
        symbol: &[u8],
        form: Form,
        present: usize,
        is_eligible: impl FnOnce() -> bool,
    ) -> Decision {
        self.launches += 1;
        if !self.kernels.contains_key(symbol) && self.kernels.len() < MAX_KERNELS {
            let kernel = Kernel { is_eligible: is_eligible(), shapes: Vec::new() };
            self.kernels.insert(symbol.into(), kernel);
            (self.last_new_kernel, self.next_round) =
                (self.launches, self.launches + SHORTEST_ROUND);
        }
        if self.spreads && self.launches >= self.next_round {
            let since = self.launches - self.last_new_kernel;
            let length = if since < SETTLED { SHORTEST_ROUND.max(since / 2) } else { since };
            (self.round, self.next_round) = (self.round + 1, self.launches + length);
        }
        let (round, limit) = (self.round, self.limit);
        let earned = self.launches / LAUNCHES_PER_CHANGE
            + if self.spreads { self.launches.ilog2().into() } else { 0 };
        let may_change = self.changes < FREE_CHANGES + earned;
        self.run = (form, if self.run.0 == form { self.run.1 + 1 } else { 1 });
        let (run, recurring) = (self.run.1, self.recurring);
        let is_long_run = run >= LONG_RUN && self.changes_for_runs < CHANGES_FOR_RUNS;
        self.is_repeating = run > 1;
        let Some(shape) = self.shape(symbol, form) else { return Decision::Never };
        shape.count_launch(round, recurring);
        let (measured, owed) = (shape.measured.clone(), shape.owed.clone());
        self.is_repeating &= owed.iter().all(|&owed| owed == 0);
        let least = (0..owed.len()).filter(|&set| owed[set] > 0).min_by_key(|&set| measured[set]);
        let is_behind = |&set: &usize| owed[present] == 0 || measured[present] > 2 * measured[set];
        if limit.is_some_and(|limit| measured.iter().sum::<u64>() >= limit) {
            Decision::Never
        } else if measured[0] == 0 {
            // It may never run again, and the first set is the one that matters most.
            Decision::Set(0)
        } else if let Some(set) =
            least.filter(|&set| is_long_run && measured[set] == 0 && measured[present] > 0)
        {
            self.changes_for_runs += 1;
            Decision::Set(set)
        } else if let Some(set) = least.filter(is_behind).filter(|_| may_change) {
            self.changes += 1;
            Decision::Set(set)
        } else if owed[present] > 0 {
            Decision::Set(present)
        } else if limit.is_some() {
            Decision::Never
        } else {
            Decision::Optional
        }
    }

    /// Counts a launch as measured.
    pub fn count_measured(&mut self, symbol: &[u8], form: Form, set: usize) {
        if let Some(shape) = self.shape(symbol, form) {
            shape.measured[set] += 1;
            shape.owed[set] = shape.owed[set].saturating_sub(1);
        }
    }

    fn shape(&mut self, symbol: &[u8], form: Form) -> Option<&mut Shape> {
        let shapes = &mut self.kernels.get_mut(symbol).filter(|kernel| kernel.is_eligible)?.shapes;
        let most = if self.limit.is_some() { 1 } else { MAX_SHAPES };
        let known = shapes.iter().position(|shape| shape.form == form);
        if known.is_none() && shapes.len() < most {
            let quota = |set| if set < self.recurring { self.quota } else { 1 };
            let (measured, owed) = (vec![0; self.sets], (0..self.sets).map(quota).collect());
            shapes.push(Shape { form, launches: 0, measured, owed, raised: (self.round, 0) });
        }
        let index = known.unwrap_or(shapes.len() - 1);
        Some(&mut shapes[index])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The set that measures each of `launches`, a letter for each kernel, or a dot for none.
    fn sets_of(mut schedule: Schedule, launches: &str) -> String {
        let mut present = 0;
        let launch =
            |name: u8| match schedule
                .decide(&[name], ([1; 6], name.into()), present, || name != b'x')
            {
                Decision::Set(set) => {
                    schedule.count_measured(&[name], ([1; 6], name.into()), set);
                    present = set;
                    char::from(b'0' + set as u8)
                }
                _ => '.',
            };
        launches.bytes().map(launch).collect()
    }

    #[test]
    fn kernels_share_each_change_of_set_and_stop_at_their_quota() {
        assert_eq!(sets_of(Schedule::new(2, 2, None, false), "abxabxabxabxabx"), "00.11.11.00....");
    }

    #[test]
    fn every_set_measures_late_launches_of_a_run_of_any_length_at_a_cost_that_grows_slowly() {
        for (step, steps) in [("a", 42), ("a", 100_000), ("abacadaeaf", 300), ("aaaaaaab", 9_000)] {
            let launches = step.repeat(steps);
            let sets = sets_of(Schedule::new(2, 3, None, true), &launches);
            let pairs: Vec<_> = launches.bytes().zip(sets.bytes()).collect();
            let late = &pairs[pairs.len() * 2 / 5..];
            assert!(
                step.bytes().all(|it| late.contains(&(it, b'0')) && late.contains(&(it, b'1')))
            );
            let measured: Vec<_> = sets.bytes().filter(|&set| set != b'.').collect();
            let changes = measured.windows(2).filter(|pair| pair[0] != pair[1]).count();
            assert!(changes <= 3 * launches.len().ilog2() as usize, "{changes} for {step}");
        }
    }

    #[test]
    fn a_kernel_that_first_runs_late_is_measured_over_its_own_launches() {
        let sets = sets_of(Schedule::new(2, 3, None, true), &("a".repeat(5000) + &"b".repeat(40)));
        assert!(sets[5020..].contains('0') && sets[5020..].contains('1'), "{}", &sets[5000..]);
    }

    #[test]
    fn kernels_that_each_run_a_few_times_in_a_row_get_every_set_and_the_later_sets_only_once() {
        let mut schedule = Schedule::new(4, 3, None, true);
        schedule.recurring = 2;
        let launches = String::from_iter(('a'..='h').map(|name| name.to_string().repeat(12)));
        for own in sets_of(schedule, &launches).as_bytes().chunks(12) {
            let count = |set| own.iter().filter(|&&it| it == set).count();
            assert!(
                count(b'0') > 0 && count(b'1') > 0 && [b'2', b'3'].map(count) == [1, 1],
                "{own:?}"
            );
        }
    }

    #[test]
    fn code_of_one_name_and_size_is_measured_anew_under_another_handle() {
        let mut schedule = Schedule::new(1, 1, None, false);
        schedule.decide(b"a", ([1; 6], 1), 0, || true);
        schedule.count_measured(b"a", ([1; 6], 1), 0);
        assert_eq!(schedule.decide(b"a", ([1; 6], 1), 0, || true), Decision::Optional);
        assert!(schedule.is_repeating);
        assert_eq!(schedule.decide(b"a", ([1; 6], 2), 0, || true), Decision::Set(0));
    }

    #[test]
    fn a_new_kernel_gets_the_first_set() {
        assert_eq!(sets_of(Schedule::new(2, 1, None, false), "aabb"), "0101");
    }

    #[test]
    fn the_limit_holds_over_all_sets_and_shapes() {
        assert_eq!(sets_of(Schedule::new(2, 100, Some(3), false), "aaaaa"), "011..");
        let mut schedule = Schedule::new(1, 100, Some(1), false);
        assert_eq!(schedule.decide(b"a", ([1; 6], 0), 0, || true), Decision::Set(0));
        schedule.count_measured(b"a", ([1; 6], 0), 0);
        assert_eq!(schedule.decide(b"a", ([2; 6], 0), 0, || true), Decision::Never);
    }

    #[test]
    fn changes_are_rationed_and_every_kernel_still_gets_every_set_in_time() {
        let step: String = ('A'..='Z').flat_map(|name| [name, name]).collect();
        let launches = step.repeat(20);
        let sets = sets_of(Schedule::new(2, 3, None, false), &launches);
        let measured: Vec<_> =
            launches.bytes().zip(sets.bytes()).filter(|pair| pair.1 != b'.').collect();
        assert!(measured.windows(2).filter(|pair| pair[0].1 != pair[1].1).count() <= 16);
        assert!(step.bytes().all(|name| measured.contains(&(name, b'1'))));
    }
}

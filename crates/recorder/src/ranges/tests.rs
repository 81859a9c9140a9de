use super::attribution::{Executed, Extent, MAX_LAUNCHES, Ranges};
use super::log::{Entries, Entry, Key, Thread};
use proptest::prelude::*;
use std::rc::Rc;
use warpglass_trace::{HostNs, Interval, Missing, QueueId, Ticks, Zones};

const MAIN: Thread = Thread { id: 1, is_autograd: false };
const OTHER: Thread = Thread { id: 2, is_autograd: false };
const AUTOGRAD: Thread = Thread { id: 3, is_autograd: true };
const PUSHED: Key = Key::Pushed(0);
const NOW: HostNs = HostNs(1000);
const END: HostNs = HostNs(u64::MAX);

fn path(zones: &Zones) -> String {
    zones.iter().collect::<Vec<_>>().join("/")
}

impl Ranges {
    fn push(&mut self, thread: Thread, name: &str) {
        self.open(thread.id, PUSHED, name, NOW);
    }

    fn end(&mut self, thread: Thread, key: Key) -> Option<Rc<str>> {
        self.close(thread.id, key, &mut Zones::new()).map(|closed| closed.name)
    }

    /// Delivers the record of ten ticks of work from `start`, and gives its zones.
    fn ran(&mut self, launch: u64, node: Option<u64>, start: u64) -> String {
        let time = Ok(Interval::new(Ticks(start), Ticks(start + 10)));
        let (queue, is_alone, mut zones) = (QueueId(0), node.is_none(), Zones::new());
        self.attribute(&Executed { launch, node, is_alone, queue, time }, NOW, &mut zones);
        path(&zones)
    }

    fn extents(&mut self) -> Vec<(String, u64, u64)> {
        let describe = |extent: &Extent| {
            let time = extent.time.unwrap();
            (path(&extent.zones), time.start.0, time.end.0)
        };
        let mut extents: Vec<_> = self.take_finished().iter().map(describe).collect();
        extents.sort();
        extents
    }
}

#[test]
fn a_zone_is_final_once_it_has_closed_and_its_work_has_come() {
    let mut ranges = Ranges::default();
    ranges.push(MAIN, "step");
    ranges.launch(MAIN, 1, NOW, None);
    ranges.launch(OTHER, 2, NOW, None);
    ranges.launch(MAIN, 3, NOW, None);
    ranges.end(MAIN, PUSHED);
    assert_eq!([ranges.ran(3, None, 50), ranges.ran(2, None, 90)], ["step", ""]);
    assert_eq!(ranges.extents(), []);
    assert_eq!(ranges.ran(1, None, 20), "step");
    assert_eq!(ranges.extents(), [("step".into(), 20, 60)]);
}

#[test]
fn ranges_may_overlap_and_end_on_another_thread() {
    let mut ranges = Ranges::default();
    ranges.open(MAIN.id, Key::Unique(1), "first", NOW);
    ranges.open(MAIN.id, Key::Pushed(8), "library", NOW);
    ranges.push(MAIN, "last");
    assert_eq!(ranges.end(OTHER, PUSHED), None);
    assert_eq!(ranges.end(OTHER, Key::Unique(1)).as_deref(), Some("first"));
    assert_eq!(ranges.end(MAIN, Key::Pushed(8)).as_deref(), Some("library"));
    ranges.launch(MAIN, 1, NOW, None);
    assert_eq!(ranges.ran(1, None, 0), "last");
}

#[test]
fn a_backward_pass_lies_in_the_ranges_of_the_thread_that_asked_for_it() {
    let mut ranges = Ranges::default();
    ranges.push(MAIN, "backward");
    ranges.launch(MAIN, 1, NOW, None);
    ranges.push(OTHER, "loading");
    ranges.push(AUTOGRAD, "MmBackward0");
    ranges.launch(AUTOGRAD, 2, NOW, None);
    assert_eq!(ranges.ran(2, None, 0), "backward/MmBackward0");
}

#[test]
fn each_replay_of_a_graph_repeats_the_ranges_inside_its_capture() {
    let mut ranges = Ranges::default();
    ranges.push(MAIN, "warm-up");
    ranges.graph_created();
    ranges.push(MAIN, "layer");
    ranges.node_created(MAIN, 10, None);
    ranges.node_created(MAIN, 11, None);
    ranges.end(MAIN, PUSHED);
    ranges.end(MAIN, PUSHED);
    for node in [10, 11] {
        ranges.node_cloned(node + 10, node);
        ranges.node_destroyed(node, NOW);
    }
    ranges.settle(END);
    ranges.launch(MAIN, 1, NOW, None);
    ranges.push(MAIN, "step");
    ranges.launch(MAIN, 2, NOW, None);
    ranges.end(MAIN, PUSHED);
    assert_eq!([ranges.ran(1, Some(20), 0), ranges.ran(1, Some(21), 10)], ["layer"; 2]);
    assert_eq!([ranges.ran(2, Some(20), 50), ranges.ran(2, Some(21), 70)], ["step/layer"; 2]);
    ranges.settle(END);
    assert_eq!(
        ranges.extents(),
        [("layer".into(), 0, 20), ("step".into(), 50, 80), ("step/layer".into(), 50, 80)]
    );
    assert_eq!(ranges.nodes.len(), 2);
}

#[test]
fn a_range_that_leaks_in_each_step_does_not_silence_the_later_ones() {
    let mut ranges = Ranges::default();
    for step in 0..300 {
        ranges.push(MAIN, "leaked");
        ranges.push(MAIN, "step");
        ranges.launch(MAIN, step, NOW, None);
        assert_eq!(ranges.end(MAIN, PUSHED).as_deref(), Some("step"));
        assert!(ranges.ran(step, None, 0).ends_with("leaked/step"));
    }
    let (steps, leaked): (Vec<_>, _) =
        ranges.take_finished().into_iter().partition(|extent| extent.zones.last() == Some("step"));
    assert_eq!(steps.iter().filter(|step| step.time.is_ok()).count(), 300);
    assert!(!leaked.is_empty() && leaked.iter().all(|it| it.time == Err(Missing::Unclosed)));
}

#[test]
fn before_a_gpu_is_used_the_log_is_bounded_and_keeps_the_ranges_that_are_open() {
    let mut entries = Entries::default();
    let mut log = |entry, name: &str| entries.push_early(MAIN, entry, &[name.as_bytes()]);
    log(Entry::Open(PUSHED, NOW), "main");
    log(Entry::Open(PUSHED, NOW), "loading");
    for _ in 0..50_000 {
        log(Entry::Open(PUSHED, NOW), "file");
        log(Entry::Close(PUSHED, NOW), "");
    }
    log(Entry::Close(PUSHED, NOW), "");
    let count = |name: &[u8]| entries.iter().filter(|entry| entry.2 == name).count() as u64;
    assert_eq!((count(b"main"), count(b"loading"), count(b"file")), (1, 0, count(b"")));
    assert!(entries.forgotten > 1 && count(b"file") + entries.forgotten == 50_001);
}

#[test]
fn launches_behind_a_hung_kernel_do_not_pile_up() {
    let mut ranges = Ranges::default();
    ranges.push(MAIN, "step");
    for launch in 0..=MAX_LAUNCHES as u64 {
        ranges.launch(MAIN, launch, HostNs(launch), None);
    }
    assert!(ranges.settle(HostNs(0)) > 0);
    assert!(ranges.launches.len() <= MAX_LAUNCHES / 2);
    assert_eq!(ranges.ran(MAX_LAUNCHES as u64, None, 0), "step");
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn work_gets_the_ranges_of_its_launch_in_any_order_of_delivery(
        actions in prop::collection::vec((0..3u8, any::<bool>(), any::<u8>()), 0..80),
    ) {
        let (mut ranges, mut stacks, mut launches) = (Ranges::default(), [vec![], vec![]], vec![]);
        for (number, (action, is_main, delay)) in (0..).zip(actions) {
            let thread = if is_main { MAIN } else { OTHER };
            let stack = &mut stacks[usize::from(is_main)];
            match action {
                0 => {
                    stack.push(number.to_string());
                    ranges.push(thread, &number.to_string());
                }
                1 => prop_assert_eq!(ranges.end(thread, PUSHED), stack.pop().map(Rc::from)),
                _ => {
                    launches.push((delay, number, stack.join("/")));
                    ranges.launch(thread, number, NOW, None);
                }
            }
        }
        launches.sort();
        for (_, launch, expected) in launches {
            prop_assert_eq!(ranges.ran(launch, None, 0), expected);
        }
        prop_assert!(ranges.launches.is_empty());
    }
}

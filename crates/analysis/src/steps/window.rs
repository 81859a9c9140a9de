//! The events of one process that have not been measured yet.

use super::activity::{Activity, Class};

/// Commands arrive in order within their queue, so queues are gathered apart and then merged.
const QUEUE_LISTS: usize = 16;

/// A frame of one swapchain.
#[derive(Clone, Copy)]
pub struct FrameTime {
    pub start: u64,
    pub end: u64,
    pub index: u64,
    /// The stream, and the swapchain in it.
    pub swapchain: (usize, u32),
}

/// A sample of the device memory in use.
#[derive(Clone, Copy)]
pub struct MemorySample {
    pub at: u64,
    pub bytes: u64,
    /// Whether it counts this process's allocations, and not those of the whole device.
    pub is_own: bool,
}

/// Each list is in order of time after [`Self::take_in`].
#[derive(Default)]
pub struct Window {
    arrivals: [Vec<Activity>; QUEUE_LISTS],
    pub commands: Vec<Activity>,
    /// GPU zones, submissions and commands inside passes: what shares its time with commands.
    pub nested: Vec<Activity>,
    pub host: Vec<Activity>,
    pub frames: Vec<FrameTime>,
    pub memory: Vec<MemorySample>,
}

impl Window {
    #[inline(always)]
    pub fn add_command(&mut self, queue: usize, command: Activity) {
        self.arrivals[queue % QUEUE_LISTS].push(command);
    }

    /// Takes the events of `new`, which keeps its memory, and puts all in order.
    pub fn take_in(&mut self, new: &mut Self) {
        new.arrivals.iter_mut().for_each(|list| self.commands.append(list));
        self.nested.append(&mut new.nested);
        self.host.append(&mut new.host);
        self.frames.append(&mut new.frames);
        self.memory.append(&mut new.memory);
        self.commands.sort_by_key(|command| command.start);
        for list in [&mut self.nested, &mut self.host] {
            list.sort_by_key(|activity| (activity.start, u64::MAX - activity.end));
        }
        self.frames.sort_by_key(|frame| frame.start);
        self.memory.sort_by_key(|sample| sample.at);
    }

    /// Where a program timed only zones or whole submissions, the outermost ones stand for its commands.
    pub fn fill_in_commands(&mut self) {
        let mut end = 0;
        for outer in self.nested.iter().filter(|activity| activity.class.is_zone()) {
            if outer.end > end {
                end = outer.end;
                self.commands.push(Activity { calls: 0, place: 0, class: Class::Kernel, ..*outer });
            }
        }
    }

    pub fn len(&self) -> usize {
        self.commands.len()
            + self.nested.len()
            + self.host.len()
            + self.frames.len()
            + self.memory.len()
    }

    /// The time before which events can be measured. Later ones may still be joined by others that
    /// were written late.
    pub fn settled_until(&self) -> u64 {
        fn late<T>(list: &[T], start: impl Fn(&T) -> u64) -> (usize, u64) {
            (list.len(), list.get(list.len() - list.len() / 8 - 1.min(list.len())).map_or(0, start))
        }
        let lists = [&self.commands, &self.nested, &self.host];
        let lists = lists.map(|list| late(list, |activity| activity.start)).into_iter();
        let others =
            [late(&self.frames, |frame| frame.start), late(&self.memory, |sample| sample.at)];
        lists.chain(others).max().map_or(0, |(_, time)| time)
    }

    /// Forgets what was over by `time`.
    pub fn forget_before(&mut self, time: u64) {
        for list in [&mut self.commands, &mut self.nested, &mut self.host] {
            list.retain(|activity| activity.start >= time || activity.end > time);
        }
        self.frames.retain(|frame| frame.start >= time);
        self.memory.retain(|sample| sample.at >= time);
    }
}

/// Those of `list` that start from `start` and before `end`.
pub fn starting_in(list: &[Activity], start: u64, end: u64) -> &[Activity] {
    let from = list.partition_point(|activity| activity.start < start);
    let rest = &list[from..];
    &rest[..rest.partition_point(|activity| activity.start < end)]
}

/// As [`starting_in`], for stretches that come in order: `list` is left at `end`.
#[inline]
pub fn take_until<'a>(list: &mut &'a [Activity], start: u64, end: u64) -> &'a [Activity] {
    let mut before = |time| {
        let count = list.iter().take_while(|activity| activity.start < time).count();
        list.split_off(..count).unwrap_or_default()
    };
    before(start);
    before(end)
}

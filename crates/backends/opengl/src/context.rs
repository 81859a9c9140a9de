//! One OpenGL context: dividing its commands into passes, and putting timestamps round them.

use crate::draw_runs::DrawRuns;
use crate::driver::Driver;
use crate::log::{Begin, Draw, Op, Origin, Pass, Timing};
use crate::memory::Memory;
use crate::plain_draws::{Plain, PlainDraws};
use crate::programs::{Bindings, Programs};
use crate::recorder::Recorder;
use crate::timer::Timer;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use warpglass_recorder::ranges::python;
use warpglass_recorder::{HostCall, stacks};
use warpglass_runtime::Detail;
use warpglass_trace::{
    ClockId, HostKind, HostNs, Interval, KernelId, Kind, Launch, Member, Missing, QueueId, StackId,
    Zones,
};

/// A timestamp that ended some work also starts the next, if the program issues that within this time.
const SHARED_STAMP_NS: u64 = 20_000;
/// What we take a timestamp to cost the GPU, which no call reports. An NVIDIA H200 takes about 0.7 µs.
const STAMP_GPU_NS: u64 = 1_000;
/// A program that never swaps or waits has its results read after this many timestamps or commands.
const STAMPS_BETWEEN_POLLS: usize = 1024;
const COMMANDS_BETWEEN_POLLS: u32 = 1 << 16;
/// Only a stalled collector lets a log grow this long.
pub const MAX_LOG: usize = 1 << 21;

/// The objects that contexts share.
pub struct ShareGroup {
    pub programs: Programs,
    pub memory: Memory,
}

/// A command that the program is about to issue.
#[derive(Clone, Copy)]
pub struct Command {
    pub kind: Kind,
    pub kernel: KernelId,
    pub launch: Launch,
    pub grouping: Grouping,
}

/// What a command shares its timestamps with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grouping {
    /// It joins the open pass, or begins one.
    Draw,
    /// It joins the open pass, or else stands alone.
    Clear,
    /// It costs less than a timestamp, so it joins whatever is open, and others may join it.
    Small,
    Alone,
}

/// What remains to be done when a command's call has returned.
#[derive(Clone, Copy)]
pub struct Unfinished {
    started: HostNs,
    /// Set if the command has begun some work, with the call's stack.
    submission: Option<(u64, Option<StackId>)>,
    ends: bool,
    splits: bool,
}

/// The pass, command or run of small uploads that has begun.
struct Open {
    is_pass: bool,
    timing: Timing,
    /// Work lies wholly inside or outside each of Python's zones.
    python_changes: u32,
    /// On llvmpipe: how long its calls have taken since its last timestamp.
    busy: Option<u64>,
}

/// The context's thread holds this only inside our part of a hook, and the collector only to empty it.
pub struct Context {
    pub recorder: &'static Recorder,
    pub handle: usize,
    pub driver: Driver,
    pub shared: Arc<ShareGroup>,
    /// Defined by its first work, since toolkits make contexts only to ask what the driver offers.
    pub ids: Option<(QueueId, ClockId)>,
    pub timer: Timer,
    pub runs: Option<DrawRuns>,
    pub log: Vec<Op>,
    pub draws: Vec<Draw>,
    pub plain: Option<Plain>,
    pub plain_draws: Arc<PlainDraws>,
    /// How many of those are in the log.
    pub plain_draws_logged: usize,
    pub bindings: Bindings,
    pub framebuffer: u32,
    pub framebuffer_labels: FxHashMap<u32, Arc<str>>,
    pub viewport: [u32; 2],
    /// What each open `glPushAttrib` has saved of it.
    pub saved_viewports: Vec<Option<[u32; 2]>>,
    /// The display list that is being compiled, and whether its commands also run.
    pub list: Option<(u32, bool)>,
    /// Set between `glBegin` and `glEnd`, where nearly every other call is an error.
    pub primitive: Option<Option<Unfinished>>,
    /// The lists that leave a `glBegin` open (true) or close one (false).
    pub unbalanced_lists: FxHashMap<u32, bool>,
    /// Its window, while it is one in which Wine only tests the driver.
    pub tested_on: Option<usize>,
    pub is_lost: bool,
    /// The size of the last storage that the driver refused, until the program has read why.
    pub refused_bytes: Option<u64>,
    /// The program's query that it has used last, unless it has flushed since.
    pub newest_query: Option<u32>,
    /// Commands that found no room in the log.
    pub dropped: u64,
    open: Option<Open>,
    zones: Vec<Timing>,
    /// Whether a timed zone has had no work yet.
    zone_is_new: bool,
    /// When the last timestamp was written, if no command has come since.
    stamped: Option<HostNs>,
    /// The commands since the last look for results.
    unpolled: u32,
}

impl Context {
    pub fn new(
        recorder: &'static Recorder,
        handle: usize,
        driver: Driver,
        shared: Arc<ShareGroup>,
    ) -> Self {
        // A budget makes a sample of its own, and a capture should hold the program's work alone.
        let is_plain = recorder.detail == Detail::Auto
            && recorder.budget.is_none()
            && recorder.monitor.is_none();
        Self {
            runs: driver.pass_stamp_ns.filter(|_| is_plain).map(DrawRuns::new),
            plain_draws: Arc::new(PlainDraws::new(Arc::clone(&shared))),
            plain_draws_logged: 0,
            recorder,
            handle,
            driver,
            shared,
            ids: None,
            timer: Timer::default(),
            log: Vec::new(),
            draws: Vec::new(),
            plain: None,
            bindings: Bindings::default(),
            framebuffer: 0,
            framebuffer_labels: FxHashMap::default(),
            viewport: [0; 2],
            saved_viewports: Vec::new(),
            list: None,
            primitive: None,
            unbalanced_lists: FxHashMap::default(),
            tested_on: None,
            is_lost: false,
            refused_bytes: None,
            newest_query: None,
            dropped: 0,
            open: None,
            zones: Vec::new(),
            zone_is_new: false,
            stamped: None,
            unpolled: 0,
        }
    }

    pub fn queue(&mut self) -> QueueId {
        self.ids.get_or_insert_with(|| self.recorder.define_queue(&self.driver)).0
    }

    /// Whether commands only go into a display list.
    #[inline]
    pub fn only_compiles(&self) -> bool {
        matches!(self.list, Some((_, false)))
    }

    /// Comes before the call that issues `command`. Pass what it gives to [`Self::after`].
    #[inline]
    pub fn before(&mut self, command: Command) -> Option<Unfinished> {
        let times_each = self.recorder.detail == Detail::Command;
        let open = self.open.as_ref().filter(|open| open.python_changes == python::changes());
        let joins = open.is_some_and(|open| match command.grouping {
            Grouping::Draw | Grouping::Clear => open.is_pass,
            Grouping::Small => true,
            Grouping::Alone => false,
        });
        let submission = if joins { None } else { self.begin(&command) };
        let open = self.open.as_ref()?;
        let (timing, is_plain) = (open.timing, !times_each && open.busy.is_none());
        match command.grouping {
            Grouping::Small => {}
            Grouping::Draw if is_plain && command.launch.grid.is_some() => {
                self.allow_plain_draws((timing != Timing::Ignored).then_some(command.kernel))
            }
            _ => self.plain = None,
        }
        let open = self.open.as_ref().filter(|_| timing != Timing::Ignored)?;
        let ends = !open.is_pass && (command.grouping != Grouping::Small || times_each);
        let is_in_timed_pass = open.is_pass && open.timing.is_timed();
        let splits = times_each && is_in_timed_pass;
        let is_measured = submission.is_some() || splits || open.busy.is_some();
        if splits && joins {
            self.start_stamp();
        } else if is_in_timed_pass {
            self.follow_runs(&command);
        }
        self.add(&command);
        is_measured.then(|| Unfinished { started: HostNs::now(), submission, ends, splits })
    }

    #[inline]
    pub fn note_commands(&mut self, count: u32) {
        self.stamped = None;
        self.unpolled += count;
    }

    #[inline]
    fn add(&mut self, &Command { kind, kernel, launch, .. }: &Command) {
        self.note_commands(1);
        if self.log.len() < MAX_LOG {
            self.log.push(Op::Command(kind, Member { kernel, count: 1, launch }));
        } else {
            self.dropped += 1;
        }
        if self.unpolled >= COMMANDS_BETWEEN_POLLS {
            self.poll(true);
            self.recorder.session.wake();
        }
    }

    /// Comes after the call of `function` that [`Self::before`] announced.
    pub fn after(&mut self, function: &'static str, kind: HostKind, command: Unfinished) {
        let time = Interval::new(command.started, HostNs::now());
        if let Some(Open { busy: Some(ns), .. }) = &mut self.open {
            *ns += time.duration_ns();
        }
        if let Some((submission, stack)) = command.submission {
            let (call, queue) = (HostCall::with_stack(kind, function, time, stack), self.queue());
            self.recorder.add_submission(call, queue, submission);
        }
        if command.splits {
            self.stamp();
            self.log.push(Op::Split);
        }
        if command.ends {
            self.end();
        }
        if self.timer.fresh() >= STAMPS_BETWEEN_POLLS {
            self.poll(false);
        }
    }

    /// Begins the work that `command` is the first of, and gives its number and stack unless it is ignored.
    fn begin(&mut self, command: &Command) -> Option<(u64, Option<StackId>)> {
        self.end();
        let (now, is_pass) = (HostNs::now(), command.grouping == Grouping::Draw);
        let is_rasterised = is_pass || command.grouping == Grouping::Clear;
        let timing = self.choose(now, is_rasterised || !self.driver.is_llvmpipe);
        let busy = (is_pass && self.driver.is_llvmpipe && timing.is_timed()).then_some(0);
        self.open = Some(Open { is_pass, timing, python_changes: python::changes(), busy });
        if timing == Timing::Ignored {
            return None;
        }
        let (caller, zones) = (stacks::launcher(), python::launch());
        self.recorder.budget.inspect(|budget| budget.charge_fixed(HostNs::now().since(now)));
        if std::mem::take(&mut self.zone_is_new) || timing.is_timed() {
            self.start_stamp();
        }
        let pass = is_pass.then(|| Pass {
            framebuffer: self.framebuffer,
            label: self.framebuffer_labels.get(&self.framebuffer).cloned(),
            size: self.viewport,
            first_program: command.kernel,
        });
        let (submission, frame) =
            (self.recorder.next_submission(now), self.recorder.frames.current());
        let origin = Origin { timing, at: now, zones };
        self.log.push(Op::Begin(Begin { pass, origin, submission, frame, caller }));
        Some((submission, caller.map(|caller| caller.stack)))
    }

    fn choose(&mut self, now: HostNs, is_bracketed: bool) -> Timing {
        if self.tested_on.is_some() {
            return Timing::Ignored;
        }
        self.queue();
        if !self.recorder.session.settings().in_window(now) {
            Timing::Ignored
        } else if self.log.len() >= MAX_LOG {
            self.dropped += 1;
            Timing::Ignored
        } else if let Some(reason) = self.obstacle() {
            Timing::Counted(reason)
        } else if !is_bracketed {
            Timing::Counted(Missing::NotBracketed)
        } else {
            let chance = self.recorder.budget.map_or(Some(1.0), |budget| budget.choose());
            chance.map_or(Timing::Counted(Missing::NotSampled), Timing::Timed)
        }
    }

    /// Why no timestamp can be written now.
    fn obstacle(&self) -> Option<Missing> {
        if self.is_lost {
            Some(Missing::DeviceLost)
        } else if self.driver.queries.is_none() {
            Some(Missing::Unsupported)
        } else {
            // A timestamp would go into the list, and never become available.
            (self.list.is_some() || self.primitive.is_some()).then_some(Missing::Forbidden)
        }
    }

    /// Ends the pass or other work that is open.
    pub fn end(&mut self) {
        let Some(timing) = self.open.as_ref().map(|open| open.timing) else { return };
        self.end_run();
        if timing.is_timed() {
            self.stamp_after_commands();
        }
        (self.open, self.plain) = (None, None);
        self.log.extend((timing != Timing::Ignored).then_some(Op::End));
    }

    /// Makes the last timestamp one that follows the open work's commands so far.
    pub fn stamp_after_commands(&mut self) {
        if self.stamped.is_some() {
            return;
        }
        if let Some(Open { busy: Some(ns), .. }) = &mut self.open {
            // llvmpipe does nothing between the program's calls, so that time is left out.
            self.log
                .push(Op::NotBefore(HostNs(HostNs::now().0.saturating_sub(std::mem::take(ns)))));
        }
        self.stamp();
    }

    pub fn is_in_pass(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.is_pass)
    }

    /// Ends the open pass, if there is one, because its framebuffer changes.
    pub fn end_pass(&mut self) {
        if self.is_in_pass() {
            self.end();
        }
    }

    /// Comes before a call that sends the commands so far to the GPU, which may then go idle.
    pub fn before_flush(&mut self) {
        self.end();
        (self.stamped, self.newest_query) = (None, None);
    }

    fn start_stamp(&mut self) {
        if self.stamped.is_none_or(|stamped| HostNs::now().since(stamped) > SHARED_STAMP_NS) {
            self.stamp();
        }
    }

    fn stamp(&mut self) {
        let now = HostNs::now();
        let queries =
            self.obstacle().map_or(self.driver.queries.as_ref().ok_or(Missing::Unsupported), Err);
        let outcome = queries.and_then(|queries| self.timer.stamp(queries, now));
        self.log.push(outcome.map_or_else(Op::NoStamp, |()| Op::Stamp));
        if outcome.is_err() {
            return;
        }
        // Otherwise llvmpipe would take the time in each tile, and report the last tile's.
        if self.driver.is_llvmpipe {
            self.driver.flush();
        }
        self.stamped = Some(now);
        if let Some(budget) = self.recorder.budget {
            budget.charge_timing(HostNs::now().since(now) + STAMP_GPU_NS);
        }
    }

    /// Reads the results that exist, without waiting for any.
    pub fn poll(&mut self, with_fresh: bool) {
        self.unpolled = 0;
        self.end_batch();
        if self.timer.is_waiting() && self.primitive.is_none() {
            let start = self.recorder.budget.map(|budget| (budget, HostNs::now()));
            self.timer.poll(&self.driver, with_fresh);
            start.inspect(|(budget, start)| budget.charge_timing(HostNs::now().since(*start)));
        }
    }

    /// Reads what has finished, because this may be the last chance. It sends nothing to the GPU: a
    /// driver may crash if its threads are still at work when the process exits.
    pub fn close(&mut self) {
        self.end_untimed(Missing::Unread);
        self.timer.split_batches();
        self.poll(false);
    }

    /// Makes no more calls, because the context is lost or gone.
    pub fn abandon(&mut self, reason: Missing) {
        self.log_plain_draws();
        self.end_untimed(reason);
        self.timer.abandon(reason);
    }

    fn end_untimed(&mut self, reason: Missing) {
        if self.open.take().is_some_and(|open| open.timing != Timing::Ignored) {
            self.log.extend([Op::NoStamp(reason), Op::End]);
        }
        self.runs.iter_mut().for_each(DrawRuns::forget_run);
        (self.plain, self.stamped) = (None, None);
    }

    pub fn open_zone(&mut self, name: &str) {
        self.end();
        let (is_kept, at) = (self.zones.len() < Zones::MAX_DEPTH, HostNs::now());
        let timing = if is_kept { self.choose(at, true) } else { Timing::Ignored };
        self.zone_is_new |= timing.is_timed();
        let zones = if timing == Timing::Ignored { None } else { python::launch() };
        // A zone that is not recorded still names the work inside it that is.
        self.log.extend(is_kept.then(|| Op::OpenZone(name.into(), Origin { timing, at, zones })));
        self.zones.push(timing);
    }

    pub fn close_zone(&mut self) {
        let Some(timing) = self.zones.pop() else { return };
        self.end();
        if timing.is_timed() && !self.zone_is_new && self.stamped.is_none() {
            self.stamp();
        }
        self.log.extend((self.zones.len() < Zones::MAX_DEPTH).then_some(Op::CloseZone));
    }
}

//! What we know of the program's objects, and of the work that it has submitted.
//!
//! An [execution](executions::Execution) is one run of one command, from its submission until its span
//! is written. A command on an immediate list is executed as it is appended. A regular list is a
//! recording, whose commands are executed anew each time that it is [replayed](replay).
//!
//! Each part has one job, and [`Tracker`] passes the program's calls to them. One lock guards them all,
//! so no part may make a call that can block on the GPU.

mod backlog;
mod collection;
mod command;
mod contexts;
mod counters;
mod devices;
mod events;
mod executions;
mod graphs;
mod kernels;
mod lists;
pub mod memory;
mod replay;
mod resources;
mod sequence_map;
mod skipper;
mod span_writer;
mod timers;

pub use kernels::Work;

use crate::ffi::{Handle, Loader};
use crate::metrics::Query;
use backlog::{Backlog, Relief};
use collection::{Collection, wait_briefly};
use command::{Checkpoint, SavedTimes, Timer};
use contexts::Contexts;
use counters::Counters;
use devices::{Devices, Engine};
use events::{EventPool, Events};
use executions::{Execution, Executions, Submission};
use graphs::Graphs;
use kernels::Kernels;
use lists::{List, ListEntry, Lists};
use replay::{Batch, Replay};
use resources::Resources;
use skipper::Skipper;
use span_writer::SpanWriter;
use std::sync::Arc;
use warpglass_recorder::{HostCall, stacks};
use warpglass_runtime::Session;
use warpglass_trace::{HostKind, HostNs, Kind, Missing};

/// How many pending commands an ordinary round lists, in case the process is killed.
const MAX_LISTED: usize = 4096;

pub struct Tracker {
    session: &'static Session,
    resources: Resources,
    pub kernels: Kernels,
    pub lists: Lists,
    pub memory: memory::Memory,
    graphs: Graphs,
    executions: Executions,
    counters: Counters,
    skipper: Skipper,
    writer: SpanWriter,
    backlog: Backlog,
    submissions: u64,
}

/// What is left to do once the program's call has appended a command.
pub struct Appended {
    list: Handle,
    /// The program's event, if one of ours took its place. We must then signal it.
    replaced: Handle,
    checkpoint: Option<Arc<Checkpoint>>,
    /// The queries that have begun: one to skip the command, and one to measure it.
    skip: Option<Handle>,
    query: Option<Arc<Query>>,
    kept_as: Kept,
}

enum Kept {
    Execution(u64, Submission),
    /// The last step of its regular list, which no other thread may use meanwhile.
    ListEntry,
    /// It runs outside the part of the run that is recorded.
    Nothing,
}

/// The program's objects.
impl Tracker {
    pub fn new(ze: &'static Loader, session: &'static Session) -> Self {
        let stream = session.stream();
        let (devices, contexts) = (Devices::new(ze, stream), Contexts::new(ze));
        Self {
            session,
            resources: Resources { ze, devices, contexts },
            kernels: Kernels::new(stream),
            lists: Lists::default(),
            memory: memory::Memory::new(session),
            graphs: Graphs::default(),
            executions: Executions::default(),
            counters: Counters::from_env(session),
            skipper: Skipper::from_env(stream),
            writer: SpanWriter::new(stream),
            backlog: Backlog::default(),
            submissions: 0,
        }
    }

    pub fn add_context(&mut self, context: Handle, driver: Handle) {
        self.resources.devices.set_driver(driver);
        self.resources.contexts.add(context, driver);
    }

    /// Reads what is left, and destroys all that we made in a context that is about to go.
    pub fn remove_context(&mut self, context: Handle) {
        self.collection().close_context(context);
        self.lists.all.retain(|_, list| list.context != context);
        self.memory.remove_context(context);
        self.skipper.release(context);
        self.counters.release(context);
        self.resources.contexts.remove(context);
    }

    pub fn add_kernel(&mut self, kernel: Handle, symbol: String) {
        let is_skipped = self.skipper.skips(&symbol);
        self.kernels.add(kernel, symbol, is_skipped);
    }

    pub fn use_experimental_graphs(&mut self, driver: Handle) {
        self.graphs.use_experimental(self.resources.ze, driver);
    }

    pub fn reset_list(&mut self, handle: Handle) {
        // The program may do this once its last event has signalled, just before ours does.
        if let Some(query) = self.counters.take_last_query(handle) {
            let has_it = |it: &Execution| it.command.query.iter().any(|it| Arc::ptr_eq(it, &query));
            if self.executions.pending.from(0).rev().any(|(_, it)| has_it(it)) {
                wait_briefly(|| query.done.is_signalled());
            }
        }
        let Some(list) = self.lists.all.get_mut(&handle) else { return };
        let has_run = list.last_run.take().is_some() || list.engine.is_some();
        if let Some(checkpoint) = list.last_checkpoint.take().filter(|_| has_run) {
            wait_briefly(|| checkpoint.is_passed());
        }
        list.steps.clear();
    }

    pub fn remove_list(&mut self, handle: Handle) {
        self.reset_list(handle);
        self.lists.all.remove(&handle);
    }

    pub fn events(&mut self) -> &mut Events {
        &mut self.executions.events
    }

    pub fn plan_event_pool(
        &mut self,
        context: Handle,
        asked: u32,
        counter_based: bool,
    ) -> EventPool {
        let contexts = &mut self.resources.contexts;
        EventPool::plan(asked, counter_based, || {
            context != Handle::NULL && contexts.has_timestamps(context)
        })
    }

    pub fn remove_event_pool(&mut self, pool: Handle) {
        self.events().remove_pool(pool).into_iter().for_each(|event| self.remove_event(event));
    }

    pub fn remove_event(&mut self, event: Handle) {
        self.executions.remove_event(&mut self.resources, event);
    }
}

/// The program's commands and waits.
impl Tracker {
    /// Prepares a command that the program is about to append, and may replace its `signal` event.
    pub fn append(&mut self, handle: Handle, signal: &mut Handle, work: Work) -> Option<Appended> {
        self.relieve_collector();
        let Self { resources, executions, .. } = self;
        let list = self.lists.all.get_mut(&handle)?;
        let &mut List { context, device, engine, is_editable, .. } = list;
        if engine.is_some()
            && self.graphs.is_capturing(resources.ze, &resources.contexts, handle, context)
        {
            return None;
        }
        let (mut command, is_skipped) = self.kernels.describe(work);
        let submit =
            |engine| submit(self.session, &mut self.submissions, resources, context, engine);
        let submission = engine.and_then(submit);
        let (theirs, place, mut checkpoint) = (*signal, (context, device), None);

        let begin_skip = || self.skipper.begin(resources.ze, place, handle);
        let skip = (is_skipped && !is_editable).then(begin_skip).flatten();
        if skip.is_some() {
            // A skipped command may signal nothing, so the query's end signals the event.
            (command.timer, *signal) = (Timer::None(Missing::Skipped), Handle::NULL);
        } else if engine.is_none() && self.session.settings().is_standing_by() {
            command.timer = Timer::None(Missing::StoodBy);
        } else if !is_editable && (engine.is_none() || submission.is_some()) {
            command.timer = timers::choose(resources, &mut executions.events, list, theirs);
            match &command.timer {
                Timer::Ours(event) => *signal = event.handle,
                Timer::CounterBased(_, after) => checkpoint = Some(after.clone()),
                Timer::Theirs(_) | Timer::None(_) => {}
            }
            if self.counters.are_wanted() && command.kind == Kind::Dispatch {
                let (kernels, at) = (&self.kernels, (place, handle));
                command.query = self.counters.begin_query(resources, kernels, at, command.kernel);
            }
        }
        if engine.is_some() && theirs != Handle::NULL && command.timer.programs_event().is_none() {
            timers::before_untimed_signal(resources, executions, list, theirs);
        }
        let replaced = if *signal == theirs { Handle::NULL } else { theirs };
        let query = command.query.clone();
        let kept_as = match (submission, engine) {
            (Some(submission), _) => {
                self.counters.prepare(resources, place);
                Kept::Execution(executions.begin(resources, command, submission, None), submission)
            }
            (None, Some(_)) => Kept::Nothing,
            (None, None) => {
                list.steps.push(ListEntry::Command(command));
                Kept::ListEntry
            }
        };
        Some(Appended { list: handle, replaced, checkpoint, skip, query, kept_as })
    }

    /// The call that [`Self::append`] prepared has returned.
    pub fn appended(&mut self, appended: Appended, succeeded: bool) {
        let Appended { list, replaced, checkpoint, skip, query, kept_as } = appended;
        let (ze, replaced) = (self.resources.ze, if succeeded { replaced } else { Handle::NULL });
        let is_signalled = skip.is_some_and(|query| ze.end_query(list, query, replaced).is_ok());
        if !is_signalled && replaced != Handle::NULL {
            ze.zeCommandListAppendSignalEvent(list, replaced);
        }
        if let Some(checkpoint) = checkpoint.filter(|_| succeeded)
            && ze.zeCommandListAppendSignalEvent(list, checkpoint.event.handle).is_ok()
            && let Some(list) = self.lists.all.get_mut(&list)
        {
            list.last_checkpoint = Some(checkpoint);
        }
        let mut query = query.and_then(|query| self.counters.end_query(query, list));
        if !succeeded {
            // The query is in the list all the same, so it must never be used again.
            std::mem::forget(query.take());
        }
        match kept_as {
            Kept::Execution(id, submission) => {
                self.executions.confirm(&mut self.resources, id, succeeded, query.is_some());
                self.writer.submit_call("zeCommandListAppend", &submission);
            }
            Kept::ListEntry => {
                let Some(List { steps, .. }) = self.lists.all.get_mut(&list) else { return };
                if !succeeded {
                    steps.pop();
                } else if let Some(ListEntry::Command(command)) = steps.last_mut() {
                    command.query = query;
                }
            }
            Kept::Nothing => {}
        }
    }

    /// Follows an execution of `lists` on a queue or an immediate list.
    pub fn execute(&mut self, queue: Handle, lists: &[Handle]) -> Option<Batch> {
        self.relieve_collector();
        let Self { resources, executions, counters, .. } = self;
        let engine = self.lists.engine(queue)?;
        let context = lists.iter().find_map(|list| self.lists.all.get(list))?.context;
        let submission = submit(self.session, &mut self.submissions, resources, context, engine);
        if submission.is_some() {
            counters.prepare(resources, (context, engine.device));
        }
        let mut batch = Batch { lists: Vec::new(), executions: Vec::new(), submission };
        let mut replay = Replay { resources, executions, counters };
        for &handle in lists {
            if let Some(list) = self.lists.all.get_mut(&handle) {
                replay.run(list, &mut batch);
            }
            batch.lists.push(handle);
        }
        Some(batch)
    }

    /// The call that [`Self::execute`] prepared has returned.
    pub fn executed(&mut self, function: &'static str, batch: Batch, succeeded: bool) {
        for id in batch.executions {
            self.executions.confirm(&mut self.resources, id, succeeded, true);
        }
        batch.submission.inspect(|submission| self.writer.submit_call(function, submission));
    }

    pub fn before_host_reset(&mut self, event: Handle) {
        self.executions.before_host_reset(&mut self.resources, event);
    }

    /// Has the device save the timestamps of `event`, which the program is about to have it reset.
    pub fn before_device_reset(&mut self, handle: Handle, event: Handle) {
        let Self { resources, executions, .. } = self;
        let is_timed = executions.events.get(event).is_some_and(|it| it.traits.has_timestamps);
        let Some(list) = self.lists.all.get_mut(&handle).filter(|_| is_timed) else { return };
        if list.engine.is_none() {
            let saves = !self.session.settings().is_standing_by();
            let save = saves.then(|| timers::append_save(resources, (handle, list), event).ok());
            let save = save.flatten();
            list.steps
                .push(save.map_or(ListEntry::Reset(event), |save| ListEntry::Save(event, save)));
        } else if !self.graphs.is_capturing(resources.ze, &resources.contexts, handle, list.context)
        {
            let unread = executions.drain_event(resources, event);
            let save =
                unread.and_then(|_| timers::append_save(resources, (handle, list), event).ok());
            let saved = save.map(|checkpoint| SavedTimes { checkpoint, slot: 0, gate: None });
            executions.before_device_reset(resources, event, saved);
        }
    }

    /// A command that we do not time is about to signal `event`.
    pub fn before_other_signal(&mut self, list: Handle, event: Handle) {
        if let Some(list) = self.lists.all.get(&list).filter(|list| list.engine.is_some()) {
            timers::before_untimed_signal(&mut self.resources, &mut self.executions, list, event);
        }
    }

    /// The execution to give to [`Self::has_ended`] if a wait for `event` succeeds.
    pub fn awaited_by(&self, event: Handle) -> Option<u64> {
        self.executions.awaited_by(event)
    }

    pub fn has_ended(&mut self, execution: u64) {
        self.executions.pending.get_mut(execution).into_iter().for_each(|it| it.has_ended = true);
    }

    /// Records a call that began at `start` and has just returned.
    pub fn host_call(&mut self, kind: HostKind, function: &'static str, start: HostNs) {
        if let Some(call) = HostCall::returned(self.session, kind, function, start) {
            self.writer.events.host(&call.span());
        }
    }

    /// Counts a command that was appended to a list that we cannot identify.
    pub fn count_unknown_list(&self, list: Handle) {
        let reason = "graph launches on lists that the Level Zero loader knows by other handles";
        self.session.stream().loss((!self.lists.all.contains_key(&list)).into(), reason);
    }
}

/// Collecting.
impl Tracker {
    pub fn collection(&mut self) -> Collection<'_> {
        let Self { resources, executions, counters, kernels, writer, .. } = self;
        Collection { resources, executions, counters, kernels, writer }
    }

    /// Keeps memory and the number of events bounded.
    #[inline]
    fn relieve_collector(&mut self) {
        match self.backlog.before_submission(self.executions.pending.len()) {
            None => {}
            Some(Relief::WakeCollector) => self.session.wake(),
            Some(Relief::Collect) => {
                std::iter::successors(Some(0), |&from| self.collection().write_batch(from)).count();
                self.backlog.collected(self.executions.pending.len());
            }
        }
    }

    /// After a round in which nothing happened, lists the work that is pending.
    pub fn end_round(&mut self) {
        self.executions.release_passed_checkpoints();
        let pending = &self.executions.pending;
        if self.backlog.has_just_settled(pending.next_number(), pending.len()) {
            self.writer.pending(pending.from(0).take(MAX_LISTED).map(|(_, it)| it));
        } else if pending.len() == 0 {
            self.writer.zones();
        }
        self.writer.events.flush();
    }

    /// Whether work of the part of the run that is recorded has no span yet.
    pub fn has_pending(&self) -> bool {
        let mut pending = self.executions.pending.from(0);
        pending.any(|(_, it)| self.session.settings().in_window(it.submission.at))
    }

    /// The process is exiting. Its exit handlers may still submit work.
    pub fn finish(&mut self) {
        self.collection().flush();
        self.counters.close_streamers();
        self.skipper.finish();
    }
}

/// A new submission to `engine`, unless this part of the run is not recorded.
#[inline]
fn submit(
    session: &Session,
    count: &mut u64,
    resources: &mut Resources,
    context: Handle,
    engine: Engine,
) -> Option<Submission> {
    let at = Some(HostNs::now()).filter(|&now| session.settings().in_window(now))?;
    *count += 1;
    let (queue, caller) = (resources.devices.queue(engine), stacks::launcher());
    Some(Submission { number: *count, context, engine, queue, at, caller })
}

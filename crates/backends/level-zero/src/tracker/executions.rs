//! Executions whose spans have not been written yet, and the reading of their times.
//!
//! A command that signals an event of the program's is timed by that event. So its timestamps must be
//! read, or saved on the device, before the program resets, reuses or destroys the event.

use super::command::{Checkpoint, Command, Gate, SavedTimes, Timer, is_open};
use super::devices::Engine;
use super::events::Events;
use super::resources::Resources;
use super::sequence_map::SequenceMap;
use crate::ffi::{self, Handle, Loader, Timestamps};
use std::sync::Arc;
use warpglass_recorder::ranges::python::{self, InZones};
use warpglass_trace::{CounterId, HostNs, Interval, Marks, Missing, QueueId, Ticks};

/// Where and when a call of the program's sent work to a device.
#[derive(Clone, Copy)]
pub struct Submission {
    pub number: u64,
    pub context: Handle,
    pub engine: Engine,
    /// `None` for a device without properties.
    pub queue: Option<QueueId>,
    pub at: HostNs,
    pub caller: Option<warpglass_trace::Caller>,
}

/// One execution of one command.
pub struct Execution {
    pub command: Command,
    pub submission: Submission,
    pub gate: Gate,
    /// The copy that is made before the program resets the event.
    before_reset: Option<Box<SavedTimes>>,
    /// The copy that is made before the command's list runs again.
    before_replay: Option<Box<SavedTimes>>,
    /// Whether the call that submits it has returned.
    pub is_confirmed: bool,
    /// Whether the program has waited for its event.
    pub has_ended: bool,
    pub time: Option<Result<Interval<Ticks>, Missing>>,
    pub tiles: Vec<(Handle, Interval<Ticks>)>,
    pub counters: Vec<(CounterId, f64)>,
    pub marks: Marks,
    pub zones: Option<InZones>,
}

#[derive(Default)]
pub struct Executions {
    pub pending: SequenceMap<Execution>,
    pub events: Events,
    /// Checkpoints that the device may not have passed, with their contexts.
    checkpoints: Vec<(Handle, Arc<Checkpoint>)>,
}

impl Executions {
    /// Starts to follow a command that is about to be submitted, and gives the execution's number.
    pub fn begin(
        &mut self,
        resources: &mut Resources,
        mut command: Command,
        submission: Submission,
        gate: Gate,
    ) -> u64 {
        let id = self.pending.next_number();
        if let Some(event) = command.timer.programs_event() {
            if !self.before_signal(resources, event) {
                self.keep_checkpoint_of(submission.context, &command.timer);
                command.timer = Timer::None(Missing::Contested);
            } else if let Some(event) = self.events.get_mut(event) {
                event.waiting.push_back(id);
            }
        }
        self.pending.push(Execution {
            time: if let Timer::None(reason) = command.timer { Some(Err(reason)) } else { None },
            marks: Marks::NONE.with_if(Marks::SERIALISED, command.query.is_some()),
            command,
            submission,
            gate,
            before_reset: None,
            before_replay: None,
            is_confirmed: false,
            has_ended: false,
            tiles: Vec::new(),
            counters: Vec::new(),
            zones: None,
        });
        id
    }

    /// The call that submits an execution has returned. A call that failed ran nothing.
    pub fn confirm(
        &mut self,
        resources: &mut Resources,
        id: u64,
        succeeded: bool,
        has_query: bool,
    ) {
        if !succeeded {
            self.set_time(resources, id, Err(Missing::Failed));
            self.pending.remove(id);
        } else if let Some(execution) = self.pending.get_mut(id) {
            (execution.is_confirmed, execution.zones) = (true, python::launch());
            execution.command.query.take_if(|_| !has_query);
        }
    }

    /// Whether the device will copy the execution's timestamps before their event is reset.
    pub fn is_saved(&self, id: u64) -> bool {
        let has_copy = |it: &Execution| it.before_reset.is_some() || it.before_replay.is_some();
        self.pending.get(id).is_some_and(has_copy)
    }

    pub fn is_saved_before_replay(&self, id: u64) -> bool {
        self.pending.get(id).is_some_and(|execution| execution.before_replay.is_some())
    }

    pub fn save_before_replay(&mut self, id: u64, saved: SavedTimes) {
        if let Some(execution) = self.pending.get_mut(id) {
            execution.before_replay = Some(Box::new(saved));
        }
    }

    /// Keeps a checkpoint's event and memory from being used again before the device has passed it.
    pub fn keep_until_passed(&mut self, context: Handle, checkpoint: Arc<Checkpoint>) {
        self.checkpoints.push((context, checkpoint));
    }

    fn keep_checkpoint_of(&mut self, context: Handle, timer: &Timer) {
        if let Timer::CounterBased(_, checkpoint) = timer
            && !checkpoint.is_passed()
        {
            self.keep_until_passed(context, checkpoint.clone());
        }
    }

    /// Executions hold their gate, so a list of ours goes only after the work behind it has finished.
    pub fn release_passed_checkpoints(&mut self) {
        self.checkpoints.retain(|(_, it)| Arc::strong_count(it) > 1 || !it.is_passed());
    }

    /// Lets go of the checkpoints of a context. One that the device may yet reach is never freed.
    pub fn release_checkpoints_of(&mut self, context: Handle) {
        for (_, checkpoint) in self.checkpoints.extract_if(.., |(its, _)| *its == context) {
            if !checkpoint.is_passed() {
                std::mem::forget(checkpoint);
            }
        }
    }

    /// Settles an execution's time, and lets go of its event.
    pub fn set_time(
        &mut self,
        resources: &mut Resources,
        id: u64,
        time: Result<Interval<Ticks>, Missing>,
    ) {
        let Some(execution) = self.pending.get_mut(id) else { return };
        execution.time = Some(time);
        let context = execution.submission.context;
        if let Some(saved) = execution.before_reset.take().filter(|saved| saved.read().is_none()) {
            self.checkpoints.push((context, saved.checkpoint));
        }
        match std::mem::replace(&mut execution.command.timer, Timer::None(Missing::NotReported)) {
            // The device may still signal the event, so it must never be used again.
            Timer::Ours(event) if time == Err(Missing::InFlight) => std::mem::forget(event),
            Timer::Ours(event) if Arc::strong_count(&event) == 1 => {
                resources.contexts.recycle(context, event);
            }
            timer => {
                if time != Err(Missing::Failed) {
                    self.keep_checkpoint_of(context, &timer);
                }
                if let Some(event) = timer.programs_event().and_then(|it| self.events.get_mut(it)) {
                    event.waiting.retain(|&other| other != id);
                }
            }
        }
    }

    /// Gives an execution its time if the device has one, and says whether its time is settled.
    pub fn read_time(&mut self, resources: &mut Resources, id: u64) -> bool {
        let Some(execution) = self.pending.get(id).filter(|it| it.time.is_none()) else {
            return true;
        };
        let (ze, timer) = (resources.ze, &execution.command.timer);
        let (Some(event), device) = (timer.event(), execution.submission.engine.device) else {
            return true;
        };
        let theirs = timer.programs_event().and_then(|event| self.events.get_mut(event));
        if theirs.as_ref().is_some_and(|theirs| theirs.waiting.front() != Some(&id)) {
            return false;
        }
        let may_ask = is_open(&execution.gate)
            && !matches!(timer, Timer::CounterBased(_, it) if !execution.has_ended && !it.is_passed());

        // The event is read before the copies: once a copy is done, the event may have been reused.
        let (mut times, mut tiles) = (Timestamps::default(), Vec::new());
        let status = may_ask.then(|| ze.zeEventQueryKernelTimestamp(event, &mut times).0);
        let is_fresh = status == Some(ffi::RESULT_SUCCESS)
            && theirs.as_ref().is_none_or(|theirs| theirs.stale != Some(times.global));
        let tile_devices = resources.devices.get(device).map_or(&[][..], |it| &it.gpu.tiles);
        if is_fresh && !tile_devices.is_empty() {
            tiles = read_tiles(ze, event, device, tile_devices);
        }
        let before_reset = execution.before_reset.as_deref().and_then(SavedTimes::read);
        let copy = execution.before_replay.as_deref().and_then(SavedTimes::read).or(before_reset);
        let raw = match (copy, status) {
            (Some(copy), _) => Ok(copy),
            _ if is_fresh => Ok(times.global),
            (_, None | Some(ffi::RESULT_SUCCESS | ffi::RESULT_NOT_READY)) => return false,
            (_, Some(ffi::RESULT_ERROR_DEVICE_LOST)) => Err(Missing::DeviceLost),
            // Without timestamps, the event can still tell when it is free for another command.
            _ if ze.zeEventQueryStatus(event).0 == ffi::RESULT_NOT_READY => return false,
            _ => Err(Missing::NotReported),
        };
        if let Some((theirs, raw)) = theirs.zip(raw.ok()) {
            theirs.stale = Some(raw);
        }
        tiles.retain(|_| raw == Ok(times.global));

        let during = Interval::new(execution.submission.at, HostNs::now());
        let time = raw.and_then(|raw| resources.devices.place(device, raw, during));
        if !tiles.is_empty()
            && let Some(execution) = self.pending.get_mut(id)
        {
            let place =
                |(tile, raw)| Some((tile, resources.devices.place(tile, raw, during).ok()?));
            execution.tiles = tiles.into_iter().filter_map(place).collect();
        }
        self.set_time(resources, id, time);
        true
    }

    /// Reads the finished executions that signal `event`, and gives the last of the others.
    pub fn drain_event(&mut self, resources: &mut Resources, event: Handle) -> Option<u64> {
        while let Some(&oldest) = self.events.get(event)?.waiting.front()
            && self.read_time(resources, oldest)
        {}
        self.events.get(event)?.waiting.back().copied()
    }

    /// The execution that a wait for `event` waits for, if the event is counter-based.
    pub fn awaited_by(&self, event: Handle) -> Option<u64> {
        let event = self.events.get(event).filter(|event| event.traits.is_counter_based)?;
        event.waiting.back().copied()
    }

    pub fn before_host_reset(&mut self, resources: &mut Resources, event: Handle) {
        self.drain_event(resources, event);
        self.events.get_mut(event).into_iter().for_each(|event| event.is_contested = false);
    }

    /// The device will reset `event`, after making any copy in `saved`. Gives the execution whose
    /// timestamps that copy holds.
    pub fn before_device_reset(
        &mut self,
        resources: &mut Resources,
        event: Handle,
        saved: Option<SavedTimes>,
    ) -> Option<u64> {
        let unsaved = self.drain_event(resources, event).filter(|&id| !self.is_saved(id));
        self.events.get_mut(event)?.is_contested = false;
        let Some(saved) = saved else {
            self.set_time(resources, unsaved?, Err(Missing::Forbidden));
            return None;
        };
        self.pending.get_mut(unsaved?)?.before_reset = Some(Box::new(saved));
        unsaved
    }

    /// Settles the earlier uses of `event`, and says whether the next will have a time of its own.
    pub fn before_signal(&mut self, resources: &mut Resources, handle: Handle) -> bool {
        let unsaved = self.drain_event(resources, handle).filter(|&id| !self.is_saved(id));
        if let Some(id) = unsaved {
            self.set_time(resources, id, Err(Missing::Contested));
        }
        let Some(event) = self.events.get_mut(handle) else { return false };
        if event.traits.is_counter_based {
            return true;
        }
        event.is_contested |= unsaved.is_some();
        let mut times = Timestamps::default();
        if event.waiting.is_empty()
            && resources.ze.zeEventQueryKernelTimestamp(handle, &mut times).is_ok()
        {
            event.stale = Some(times.global);
        }
        !event.is_contested
    }

    pub fn remove_event(&mut self, resources: &mut Resources, event: Handle) {
        self.drain_event(resources, event);
        for id in self.events.remove(event).unwrap_or_default().waiting {
            self.set_time(resources, id, Err(Missing::NotReported));
        }
    }
}

/// Each tile's own times, if the command ran on all of them.
fn read_tiles(
    ze: &Loader,
    event: Handle,
    device: Handle,
    tiles: &[Handle],
) -> Vec<(Handle, [u64; 2])> {
    // SAFETY: `enumerate` gives an array of the length that it claims.
    let times = ffi::enumerate(|count, times| unsafe {
        ze.zeEventQueryTimestampsExp(event, device, count, times)
    });
    // Intel's driver gives an entry for each packet of the event, and some commands write several.
    let times = times.ok().filter(|times| times.len() == tiles.len()).unwrap_or_default();
    tiles.iter().zip(times).map(|(&tile, times)| (tile, times.global)).collect()
}

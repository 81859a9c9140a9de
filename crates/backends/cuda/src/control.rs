//! Switching CUPTI's records and callbacks on and off.

use crate::call_nesting::unobserved;
use crate::counters::{Counters, Role};
use crate::cupti::record::KINDS;
use crate::cupti::{Cupti, Error, abi};
use crate::obstacle::UNSEEN_WORK;
use crate::options::Options;
use crate::sampling::Sampling;
use crate::span_writer::Excluded;
use crate::subscription::Subscription;
use crate::{api_functions, modules};
use std::sync::{Arc, Mutex};
use warpglass_recorder::ranges::{Entry, HostLog};
use warpglass_recorder::stacks;
use warpglass_runtime::{Session, lock};
use warpglass_trace::{HostKind, HostNs, Interval};

/// CUPTI is switched on this long before a window opens, since it takes a while to attach.
const LEAD_NS: u64 = 500_000_000;

/// The most pauses that a trace holds.
const MAX_PAUSES: u32 = 100_000;

/// Whose activity records CUPTI makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Us,
    /// Another profiler in the process, which has had them since then.
    Other(HostNs),
    /// We are done with CUPTI for good.
    Released,
}

/// The callbacks that are worth their cost.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Callbacks {
    any: bool,
    launches: bool,
    graphs: bool,
}

/// What CUPTI should be doing, and what it has been asked for. Change a field, then call
/// [`Self::apply`].
pub struct Control {
    session: &'static Session,
    options: Options,
    cupti: Cupti,
    counters: Option<&'static Counters>,
    sampling: Option<&'static Sampling>,
    pub owner: Owner,
    pub has_ranges: bool,
    pub has_managed_memory: bool,
    has_conditional_nodes: bool,
    /// The last of `cudaProfilerStart` (true) and `cudaProfilerStop` that the program called.
    pub program_asks: Option<bool>,
    pub excluded: Arc<Mutex<Excluded>>,
    /// Whether the user wants the present moment in the trace.
    pub is_wanted: bool,
    pub is_recording: bool,
    /// When the program last stopped the recording, unless it has started it again.
    paused_since: Option<HostNs>,
    pauses: u32,
    traces_streams: bool,
    traces_migrations: bool,
    callbacks: Option<Callbacks>,
}

impl Control {
    pub fn new(
        session: &'static Session,
        options: Options,
        cupti: Cupti,
        counters: Option<&'static Counters>,
        sampling: Option<&'static Sampling>,
    ) -> Self {
        Self {
            session,
            options,
            cupti,
            counters,
            sampling,
            owner: Owner::Us,
            has_ranges: false,
            has_managed_memory: false,
            has_conditional_nodes: false,
            program_asks: None,
            excluded: Arc::default(),
            is_wanted: false,
            is_recording: false,
            paused_since: None,
            pauses: 0,
            traces_streams: false,
            traces_migrations: false,
            callbacks: None,
        }
    }

    /// The program has called `cudaProfilerStart`, or else `cudaProfilerStop`.
    pub fn on_profiler_call(&mut self, starts: bool, correlation: u32) {
        if self.program_asks.replace(starts) == Some(true) && !starts {
            self.paused_since = Some(HostNs::now());
        }
        if starts {
            self.end_pause();
            lock(&self.excluded).end(correlation);
        } else if self.has_conditional_nodes {
            lock(&self.excluded).begin(correlation);
        }
    }

    fn end_pause(&mut self) {
        let Some(since) = self.paused_since.take() else { return };
        if self.pauses < MAX_PAUSES {
            self.pauses += 1;
            self.session.stream().pause(Interval::new(since, HostNs::now()));
        } else {
            self.session.stream().note(
                UNSEEN_WORK,
                "The program stopped and started the recording too often to mark every pause, so later ones look idle.",
            );
        }
    }

    /// The program is building a graph with a conditional node.
    ///
    /// CUPTI reports a loop's body once a launch, and not once a turn, unless it was tracing when the
    /// graph was instantiated. So tracing stays on from now, and unwanted records are left out later.
    pub fn on_conditional_node(&mut self, correlation: u32) {
        self.has_conditional_nodes = true;
        if self.options.between.is_some() && self.program_asks != Some(true) {
            lock(&self.excluded).begin(correlation);
        }
        if matches!(self.owner, Owner::Other(_)) {
            self.session.stream().note(
                UNSEEN_WORK,
                "A CUDA graph with a conditional node was built while another profiler ran, so CUPTI may report only one turn of each of its loops.",
            );
        }
    }

    /// Whether each launching call becomes an event. A stack alone travels with its kernel.
    pub fn writes_launches(&self) -> bool {
        self.has_ranges
            || self.options.host_calls
            || self.counters.is_some()
            || self.owner != Owner::Us
    }

    /// Makes CUPTI do what the fields, the window and the clock now call for.
    pub fn apply(&mut self, subscription: &Subscription) -> Result<(), Error> {
        let (settings, now) = (self.session.settings(), HostNs::now());
        let is_over = now > settings.record_until;
        self.is_wanted = settings.record_from.since(now) <= LEAD_NS
            && !is_over
            && (self.options.between.is_none() || self.program_asks == Some(true));
        let is_ours = self.owner == Owner::Us;
        let is_recording = self.is_wanted && is_ours;
        if std::mem::replace(&mut self.is_recording, is_recording) != is_recording {
            HostLog::get().write(Entry::Recording(is_recording, now), &[]);
            self.counters.into_iter().for_each(|counters| counters.switch(is_recording));
            self.sampling.into_iter().for_each(|sampling| sampling.switch(is_recording));
        }
        if is_over || self.owner == Owner::Released {
            HostLog::get().stop();
        }
        // A pass of the counters that is still open must see every launch.
        let any = self.counters.is_some() || (!is_over && self.owner != Owner::Released);
        let has_stacks = stacks::are_taken(self.session);
        let launches = any && (self.writes_launches() || (has_stacks && is_recording));
        // A graph may be captured long before the part of the run that is recorded.
        let graphs = launches || (any && has_stacks);
        self.switch_callbacks(subscription, Callbacks { any, launches, graphs });
        self.has_managed_memory |= modules::has_managed_variables();
        let traces_streams = is_recording || (is_ours && self.has_conditional_nodes && !is_over);
        unobserved(|| {
            self.switch_migrations(is_recording && self.has_managed_memory);
            if std::mem::replace(&mut self.traces_streams, traces_streams) == traces_streams {
                return Ok(());
            }
            KINDS.map(|kind| self.cupti.switch(kind, traces_streams)).into_iter().collect()
        })
    }

    fn switch_migrations(&mut self, on: bool) {
        if std::mem::replace(&mut self.traces_migrations, on) == on {
            return;
        }
        if !on {
            let _ = self.cupti.switch(abi::KIND_MIGRATION, false);
        } else if let Err(Error(code)) = self.cupti.enable_migrations() {
            let message = format!(
                "The program uses unified memory, whose migrations CUPTI cannot record here ({}).",
                self.cupti.error_name(code)
            );
            self.session.stream().note(UNSEEN_WORK, &message);
        }
    }

    fn switch_callbacks(&mut self, subscription: &Subscription, wanted: Callbacks) {
        if self.callbacks.replace(wanted) == Some(wanted) {
            return;
        }
        let Callbacks { any, launches, graphs } = wanted;
        for (callback @ (domain, id), function) in api_functions::all(&self.cupti) {
            // Every launch of the runtime passes through the driver.
            let is_needed = matches!(id, abi::ALLOCATE_MANAGED | abi::CREATE_CONDITION)
                || (launches && function.kind == HostKind::Submit)
                || function.holds_up_the_host()
                || function.memory.is_some()
                || (self.counters.is_some() && function.role.is_some());
            // A sampler can end only between captures, which may be after the recording.
            let is_capture = matches!(function.role, Some(Role::BeginCapture | Role::EndCapture));
            let on = self.options.host_calls || (domain == abi::DOMAIN_DRIVER && is_needed);
            subscription.switch(callback, (any && on) || (is_capture && self.sampling.is_some()));
        }
        for id in [abi::PROFILER_START, abi::PROFILER_STOP] {
            subscription.switch((abi::DOMAIN_DRIVER, id), any && self.options.between.is_some());
        }
        for id in [abi::GRAPH_CREATED, abi::NODE_CREATED, abi::NODE_CLONED, abi::NODE_DESTROYED] {
            subscription.switch((abi::DOMAIN_RESOURCE, id), graphs);
        }
        for id in [abi::MODULE_LOADED, abi::CONTEXT_DESTROYED] {
            subscription.switch((abi::DOMAIN_RESOURCE, id), any || self.sampling.is_some());
        }
        // A context that is sampled must not be destroyed unseen, even after the recording.
        for id in self.sampling.iter().flat_map(|_| Sampling::CALLBACKS) {
            subscription.switch((abi::DOMAIN_RESOURCE, id), true);
        }
        subscription.switch((abi::DOMAIN_STATE, abi::FATAL_ERROR), true);
    }
}

//! The part of counters that runs round the program's calls of the driver.

use super::context::{Context, Launch, State};
use super::process::{Counters, lock_soon, stop_at_exit};
use super::schedule::{Decision, Form, is_collective};
use crate::cupti::abi::{self, CallData};
use crate::driver::{CAPTURE_INVALIDATED, CAPTURE_UNJOINED};
use std::cell::Cell;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use warpglass_recorder::counters::Sampling;
use warpglass_runtime::library::bytes;
use warpglass_runtime::lock;
use warpglass_trace::HostNs;

/// The values of a kernel take 100 KiB until they are read.
const MAX_GRAPH_KERNELS: usize = 1024;
/// Under `--lines`, the sampler keeps the hardware once it has got it so often. Each time costs half a second.
const MAX_HANDOVERS: u32 = 20;

/// What a function of the driver means to counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Launch,
    CooperativeLaunch,
    ExtendedLaunch,
    GraphLaunch,
    /// One that is never measured.
    OtherLaunch,
    Instantiate,
    /// It updates or destroys an instantiated graph.
    ChangeGraph,
    BeginCapture,
    EndCapture,
    EndContext,
}

impl Role {
    pub fn of(function: &str) -> Option<Self> {
        Some(match function {
            "cuLaunchKernel" => Self::Launch,
            "cuLaunchCooperativeKernel" => Self::CooperativeLaunch,
            "cuLaunchKernelEx" => Self::ExtendedLaunch,
            "cuGraphLaunch" => Self::GraphLaunch,
            "cuLaunchHostFunc" => return None,
            "cuGraphExecUpdate" | "cuGraphExecDestroy" | "cuGraphNodeSetEnabled" => {
                Self::ChangeGraph
            }
            "cuStreamBeginCapture" | "cuStreamBeginCaptureToGraph" => Self::BeginCapture,
            "cuStreamEndCapture" => Self::EndCapture,
            "cuCtxDestroy" | "cuGreenCtxDestroy" => Self::EndContext,
            "cuDevicePrimaryCtxRelease" | "cuDevicePrimaryCtxReset" => Self::EndContext,
            _ if function.starts_with("cuLaunch") => Self::OtherLaunch,
            _ if function.starts_with("cuGraphInstantiate") => Self::Instantiate,
            _ => return None,
        })
    }

    /// Whether a capture is over once such a call has returned this status.
    pub fn ends_capture(self, status: u32) -> bool {
        match self {
            Self::BeginCapture => status != 0,
            Self::EndCapture => matches!(status, 0 | CAPTURE_INVALIDATED | CAPTURE_UNJOINED),
            _ => false,
        }
    }
}

/// What a thread holds from the start of a call to its end.
enum Held {
    Unmeasured(&'static Context),
    Measured(MutexGuard<'static, State>),
    /// With the graph's kernels.
    Instantiating(MutexGuard<'static, State>, usize),
}

thread_local!(static HELD: Cell<Option<Held>> = const { Cell::new(None) });

fn take_held() -> Option<Held> {
    HELD.try_with(Cell::take).ok().flatten()
}

/// Lets other threads go on after a fault of ours.
pub fn release_after_fault() {
    take_held();
}

impl Counters {
    /// # Safety
    /// `call` describes a call that is under way, of a function with this role.
    pub(crate) unsafe fn on_call(&self, role: Role, call: &CallData) {
        // SAFETY: the role says which parameters these are, and a call that ends has its status.
        unsafe {
            if call.site == abi::SITE_ENTER {
                // A thread that is ending has nowhere to keep a lock.
                let _ = HELD.try_with(|held| held.set(self.enter(role, call)));
            } else {
                self.leave(role, call, call.status.as_ref().copied().unwrap_or(0));
            }
        }
    }

    unsafe fn enter(&self, role: Role, call: &CallData) -> Option<Held> {
        let CallData { parameters, correlation, .. } = *call;
        // SAFETY: as for `on_call`.
        unsafe {
            let kernel = |form: Form| {
                self.kernel(&Launch { symbol: bytes(call.symbol), form, correlation, nodes: None })
            };
            let graph =
                || Some(parameters.cast::<abi::GraphLaunchParameters>().as_ref()?.executable);
            match role {
                Role::Launch => {
                    let it = parameters.cast::<abi::LaunchParameters>().as_ref()?;
                    kernel((it.sizes, it.function))
                }
                Role::CooperativeLaunch => {
                    let it = parameters.cast::<abi::CooperativeParameters>().as_ref()?;
                    kernel((it.sizes, it.function))
                }
                Role::ExtendedLaunch => {
                    let it = parameters.cast::<abi::ExtendedParameters>().as_ref()?;
                    kernel((it.config.as_ref()?.sizes, it.function))
                }
                Role::GraphLaunch => self.graph(graph()?, correlation),
                Role::OtherLaunch => self.exclude(),
                Role::Instantiate => self
                    .instantiate(parameters.cast::<abi::InstantiateParameters>().as_ref()?.graph),
                Role::ChangeGraph => lock(&self.observed.graphs).remove(&graph()?).and(None),
                Role::BeginCapture => {
                    self.observed.captures.fetch_add(1, SeqCst);
                    for context in self.all_contexts() {
                        self.within(&mut lock(&context.state), State::end_pass);
                    }
                    None
                }
                Role::EndCapture => None,
                Role::EndContext => {
                    for mut state in self.all_contexts().into_iter().filter_map(lock_soon) {
                        self.within(&mut state, State::release);
                        // A new context may get the same handle.
                        state.is_sampled = false;
                    }
                    None
                }
            }
        }
    }

    unsafe fn leave(&self, role: Role, call: &CallData, status: u32) {
        if role.ends_capture(status) {
            let _ = self.observed.captures.fetch_update(SeqCst, SeqCst, |open| open.checked_sub(1));
        }
        let kernels = match take_held() {
            Some(Held::Unmeasured(context)) => {
                context.unmeasured_launches.fetch_sub(1, Release);
                return;
            }
            Some(Held::Measured(state)) => return self.finish(state, status != 0),
            Some(Held::Instantiating(state, kernels)) => {
                self.finish(state, false);
                Some(kernels)
            }
            None => None,
        };
        if role == Role::Instantiate && status == 0 {
            // SAFETY: the call has stored the handle there.
            let handle =
                unsafe { *(*call.parameters.cast::<abi::InstantiateParameters>()).executable };
            let (graphs, number) = (
                &mut lock(&self.observed.graphs),
                self.observed.instantiations.fetch_add(1, Relaxed),
            );
            graphs.remove(&handle);
            graphs.extend(kernels.map(|kernels| (handle, (number, kernels))));
        }
    }

    fn finish(&self, mut state: MutexGuard<State>, has_failed: bool) {
        self.check(state.launched(&self.updates, has_failed));
        if !self.observed.pass.swap(true, Relaxed) {
            stop_at_exit();
        }
    }

    fn may_stall(&self) -> bool {
        !self.is_stopped.load(SeqCst) && !self.observed.is_capturing()
    }

    fn may_measure(&self) -> bool {
        self.may_stall()
            && self.is_on.load(Relaxed)
            && self.session.settings().in_window(HostNs::now())
    }

    fn is_eligible(&self, symbol: &[u8]) -> bool {
        let (is_named, is_collective) =
            (self.request.covers(&String::from_utf8_lossy(symbol)), is_collective(symbol));
        self.observed.kernel.store(true, Relaxed);
        self.observed.named_kernel.fetch_or(is_named, Relaxed);
        if is_collective && !self.observed.collective.swap(true, Relaxed) {
            let message = "Collective kernels, such as NCCL's, have no counters: they wait for other GPUs, and measuring them could hang.";
            self.stream().note("counters-collectives", message);
        }
        is_named && !is_collective
    }

    fn kernel(&self, launch: &Launch) -> Option<Held> {
        if self.replay && self.observed.is_capturing() && self.is_eligible(launch.symbol) {
            self.observed.captured_named_kernel.store(true, Relaxed);
        }
        self.admit(launch, || self.is_eligible(launch.symbol))
    }

    fn graph(&self, handle: usize, correlation: u32) -> Option<Held> {
        let known = lock(&self.observed.graphs).get(&handle).copied();
        if let Some((number, kernels)) = known.filter(|_| !self.observed.collective.load(Relaxed)) {
            let (symbol, nodes) = (&number.to_le_bytes(), Some(kernels));
            return self
                .admit(&Launch { symbol, form: ([0; 6], handle), correlation, nodes }, || true);
        }
        if self.sampling == Sampling::Event && !self.observed.unmeasured_graph.swap(true, Relaxed) {
            let message = if self.replay {
                "Some CUDA graphs have no counters. Replay takes only a graph of up to 1,024 kernels with copies and fills, never updated, in a process without collectives."
            } else {
                "Kernels in CUDA graphs have no counters without --replay."
            };
            self.stream().note("counters-graphs", message);
        }
        self.exclude()
    }

    fn admit(&self, launch: &Launch, is_eligible: impl FnOnce() -> bool) -> Option<Held> {
        let context = self.context(self.may_measure())?;
        let mut state = lock(&context.state);
        let is_spent = state.is_sampled && state.handovers >= MAX_HANDOVERS;
        if is_spent && !self.observed.spent_handovers.swap(true, Relaxed) {
            let message = "Counters and --lines take turns, which is slow, so counters were read only early in the run. Kernels that first ran later have lines and no counters.";
            self.stream().note("counters-ended", message);
        }
        let decision = if self.may_measure() && !state.plan.sets.is_empty() && !is_spent {
            let present = state.present_set();
            state.schedule.decide(launch.symbol, launch.form, present, is_eligible)
        } else {
            Decision::Never
        };
        if self.check(state.admit(&self.updates, context, launch, decision)) == Some(true) {
            return Some(Held::Measured(state));
        }
        Some(self.unmeasured(context, state))
    }

    /// Keeps a launch out of any pass.
    fn exclude(&self) -> Option<Held> {
        let context = self.context(
            (self.sampling == Sampling::Time || self.shares_with_sampler()) && self.may_measure(),
        )?;
        let mut state = lock(&context.state);
        self.check(state.end_pass(&self.updates));
        Some(self.unmeasured(context, state))
    }

    /// # Safety
    /// `graph` is live.
    unsafe fn instantiate(&self, graph: usize) -> Option<Held> {
        let is_wanted =
            self.request.only.is_empty() || self.observed.captured_named_kernel.load(Relaxed);
        (self.replay && is_wanted && self.may_stall() && !self.observed.collective.load(Relaxed))
            .then_some(())?;
        // SAFETY: as the caller promises.
        let kernels = unsafe { self.driver.kernels_of(graph) };
        let kernels = kernels.filter(|kernels| (1..=MAX_GRAPH_KERNELS).contains(kernels))?;
        let context = self.context(true)?;
        let mut state = lock(&context.state);
        (self.may_stall() && !state.plan.sets.is_empty() && context.is_quiet()).then_some(())?;
        self.check(state.admit_graph(&self.updates, kernels))?;
        Some(Held::Instantiating(state, kernels))
    }

    /// Gives up the lock for the length of a launch that is not measured.
    fn unmeasured(&self, context: &'static Context, mut state: MutexGuard<State>) -> Held {
        // Freeing memory would make a capture on any thread fail.
        if !self.observed.is_capturing() {
            self.check(state.leave_to_sampler(&self.updates));
        }
        context.unmeasured_launches.fetch_add(1, Relaxed);
        Held::Unmeasured(context)
    }
}

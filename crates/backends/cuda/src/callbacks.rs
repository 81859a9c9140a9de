//! CUPTI's callbacks for the program's CUDA calls, graphs and modules, and for its own failure.

use crate::api_functions::{self, Function};
use crate::call_nesting::{OUTERMOST, Outermost, unobserved};
use crate::cupti::abi::{self, CallData, GraphData, ModuleData, ResourceData, StateData};
use crate::tracer::Tracer;
use crate::{counters, modules};
use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use warpglass_recorder::ranges::{Entry, HostLog};
use warpglass_recorder::{HostCall, stacks};
use warpglass_runtime::library::text;
use warpglass_runtime::{guard, has_faulted};
use warpglass_trace::{HostKind, HostNs, Interval, StackId};

/// # Safety
/// Only CUPTI calls this.
pub unsafe extern "C" fn callback(_: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    let Some(tracer) = Tracer::get() else { return };
    let subscription = &tracer.subscription;
    // SAFETY: these are CUPTI's arguments.
    if subscription.is_shared() && !unsafe { subscription.forward((domain, id), data) } {
        return;
    }
    // SAFETY: the domain says what the data is.
    guard(|| unsafe {
        match domain {
            abi::DOMAIN_RESOURCE => on_resource(tracer, id, data.cast::<ResourceData>().as_ref()?),
            abi::DOMAIN_STATE => {
                let &StateData { error, message } = data.cast::<StateData>().as_ref()?;
                let parts = [tracer.cupti.error_name(error), text(message)];
                tracer
                    .on_fatal_error(parts.join(": ").trim_end_matches([':', ' ', '\n']).to_owned());
                Some(())
            }
            _ => on_call(tracer, domain, id, data.cast::<CallData>().as_ref()?),
        }
    });
    if has_faulted() {
        counters::release_after_fault();
    }
}

/// # Safety
/// `resource` is what CUPTI says of the event with this `id`, which is under way.
unsafe fn on_resource(tracer: &Tracer, id: u32, resource: &ResourceData) -> Option<()> {
    if let Some(sampling) = tracer.sampling {
        // SAFETY: as the caller promises.
        unsafe { sampling.on_resource(id, resource) };
    }
    // SAFETY: the id says what the descriptor is, and what that points to is live during the callback.
    let entry = unsafe {
        let graph = || resource.descriptor.cast::<GraphData>().as_ref();
        let node = || tracer.cupti.node_id(graph()?.node);
        match id {
            abi::MODULE_LOADED => {
                let module = resource.descriptor.cast::<ModuleData>().as_ref();
                let &ModuleData { cubin, len, .. } = module.filter(|it| !it.cubin.is_null())?;
                modules::inspect(std::slice::from_raw_parts(cubin, len));
                // The driver may hold its locks here, so the collector enables migrations' records.
                return modules::has_managed_variables().then(|| tracer.session.wake());
            }
            abi::CONTEXT_DESTROYED => {
                tracer.memory.on_context_destroyed(resource.context);
                return Some(());
            }
            abi::GRAPH_CREATED => Entry::GraphCreated,
            abi::NODE_CREATED => Entry::NodeCreated(node()?, stacks::here()),
            abi::NODE_DESTROYED => Entry::NodeDestroyed(node()?),
            abi::NODE_CLONED => Entry::NodeCloned {
                node: node()?,
                original: tracer.cupti.node_id(graph()?.original_node)?,
            },
            _ => return None,
        }
    };
    HostLog::get().write(entry, &[]);
    Some(())
}

/// Handles the entry of a call that changes what CUPTI must trace.
#[cold]
fn on_switch(tracer: &Tracer, id: u32, correlation: u32) {
    tracer.change(|control| match id {
        abi::ALLOCATE_MANAGED => control.has_managed_memory = true,
        abi::CREATE_CONDITION => control.on_conditional_node(correlation),
        _ => control.on_profiler_call(id == abi::PROFILER_START, correlation),
    });
}

/// # Safety
/// `call` is what CUPTI says of the call with this `id`, which is under way.
unsafe fn on_call(tracer: &'static Tracer, domain: u32, id: u32, call: &CallData) -> Option<()> {
    if matches!(OUTERMOST.get(), Outermost::Ours) {
        return None;
    }
    let (entering, correlation) = (call.site == abi::SITE_ENTER, call.correlation.into());
    let is_drivers = domain == abi::DOMAIN_DRIVER;
    let is_switch = is_drivers
        && matches!(
            id,
            abi::PROFILER_START
                | abi::PROFILER_STOP
                | abi::ALLOCATE_MANAGED
                | abi::CREATE_CONDITION
        );
    if is_switch && entering {
        on_switch(tracer, id, call.correlation);
    }
    let function = api_functions::find(domain, id)?;
    // SAFETY: as the caller promises, and the role and the kind of memory call are that function's.
    unsafe {
        function.memory.and_then(|kind| tracer.memory.on_call(kind, call));
        if let (Some(sampling), Some(role)) = (tracer.sampling, function.role) {
            sampling.on_call(role, call);
        }
        if let (Some(counters), Some(role)) = (&tracer.counters, function.role) {
            unobserved(|| counters.on_call(role, call));
        }
    }
    if (is_switch || function.memory.is_some()) && !tracer.options.host_calls {
        return None;
    }
    let is_launch = entering && is_drivers && function.kind == HostKind::Submit;
    // The stack comes first, so that the call's time leaves it out.
    let (caller, now) = (is_launch.then(stacks::launcher).flatten(), HostNs::now());
    let stack = caller.map(|caller| caller.stack);
    // No function calls itself, so its callback was switched off before its last return.
    let outermost = match OUTERMOST.get() {
        Outermost::Programs { function, .. } if entering && function == (domain, id) => {
            Outermost::None
        }
        outermost => outermost,
    };
    match outermost {
        Outermost::None if entering => {
            OUTERMOST.set(Outermost::Programs { function: (domain, id), since: now, stack });
        }
        Outermost::Programs { function, since, .. } if is_launch => {
            OUTERMOST.set(Outermost::Programs { function, since, stack });
        }
        Outermost::Programs { function: outermost, since, stack }
            if !entering && outermost == (domain, id) =>
        {
            OUTERMOST.set(Outermost::None);
            on_return(tracer, function, Interval::new(since, now), correlation, stack);
        }
        _ => {}
    }
    if is_launch {
        tracer.on_launch();
        HostLog::get().write(Entry::Launch(correlation, now, caller), &[]);
    }
    Some(())
}

/// Logs a call of the program's that has returned. `stack` is that of its launch.
fn on_return(
    tracer: &Tracer,
    function: &'static Function,
    time: Interval<HostNs>,
    correlation: u64,
    stack: Option<StackId>,
) {
    let launch = (function.kind == HostKind::Submit).then_some(correlation);
    let entry = match launch {
        Some(launch) if !function.blocks && !tracer.writes_launches.load(Relaxed) => {
            Entry::Launched(launch, time.end)
        }
        _ => {
            let stack = stack.or_else(|| function.holds_up_the_host().then(stacks::here)?);
            let kind = if function.blocks { HostKind::Wait } else { function.kind };
            Entry::Call(HostCall::with_stack(kind, &function.name, time, stack), launch)
        }
    };
    HostLog::get().write(entry, &[]);
}

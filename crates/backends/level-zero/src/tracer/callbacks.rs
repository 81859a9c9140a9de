//! What happens before and after each call of the program that concerns us.
//!
//! The layer gives a prologue a pointer to each argument, which it may rewrite. A prologue may leave
//! something for after the call. Calls that we make from either are not traced.

#![allow(non_snake_case, reason = "callbacks keep the specification's names")]

use super::epilogues::After;
use super::extensions;
use super::state::{after_call, with_state};
use crate::ffi::{
    self, CopyRegion, CounterEventDesc, EventPoolDesc, Handle, KernelDesc, ListDesc, QueueDesc,
    Status,
};
use crate::tracker::memory::Request;
use crate::tracker::{Tracker, Work};
use std::ffi::{CStr, c_char, c_void};
use std::num::NonZeroUsize;
use warpglass_trace::{Heap, HostKind, HostNs, Kind};

/// The last argument is a word that the layer keeps for one call. It starts as 0.
pub(super) type Callback =
    unsafe extern "C" fn(*const *mut c_void, Status, *mut c_void, *mut usize);

pub(super) unsafe extern "C" fn epilogue(
    _: *const *mut c_void,
    status: Status,
    _: *mut c_void,
    instance: *mut usize,
) {
    // SAFETY: the layer gives the same place to the prologue and to us.
    if let Some(token) = NonZeroUsize::new(unsafe { *instance }) {
        with_state(|state| {
            if let Some(after) = state.epilogues.take(token) {
                after.run(&mut state.tracker, status);
            }
        });
        after_call();
    }
}

/// Defines prologues. Each argument is bound to a `&mut` of its type, and is given by its field in
/// the function's `params_t`, and that field's place.
macro_rules! prologues {
    ($tracker:ident; $(
        $function:ident($($name:ident: $type:ty = $field:ident $place:literal),* $(,)?) $body:block
    )*) => {
        $(unsafe extern "C" fn $function(
            arguments: *const *mut c_void, _: Status, _: *mut c_void, instance: *mut usize,
        ) {
            // SAFETY: the places and types are the header's. A body follows a pointer of the
            // program's only if it is not null, and as the specification allows the driver to.
            unsafe {
                $(let $name = &mut *(*arguments.add($place)).cast::<$type>();)*
                #[allow(unused_variables, unused_mut)]
                let mut prologue = |$tracker: &mut Tracker| -> Option<After> { $body };
                let token = with_state(|state| prologue(&mut state.tracker).map(|after| state.epilogues.keep(after)));
                *instance = token.flatten().map_or(0, NonZeroUsize::get);
            }
        })*

        pub(super) const PROLOGUES: &[(&str, Callback)] = &[$((stringify!($function), $function)),*];

        /// For each function, the name, place and size of the arguments that we touch.
        #[cfg(test)]
        pub(crate) const ARGUMENTS: &[(&str, &[(&str, usize, usize)])] = &[$((
            stringify!($function),
            &[$((stringify!($field), $place, size_of::<$type>())),*],
        )),*];
    };
}

type Made = *mut Handle;

/// After a call that makes an object, gives that to `then`.
unsafe fn created(made: Made, then: impl FnOnce(&mut Tracker, Handle) + 'static) -> Option<After> {
    // SAFETY: the caller gives the program's place for the handle, which a success has filled.
    Some(After::call(move |tracker, succeeded| unsafe {
        if succeeded {
            then(tracker, *made);
        }
    }))
}

/// `awaited` is an execution that has ended if the wait succeeds.
fn wait(function: &'static str, timeout_ns: u64, awaited: Option<u64>) -> Option<After> {
    // A wait without a timeout is a poll, of which a program may make millions.
    let call = (timeout_ns > 0).then(|| (HostKind::Wait, function, HostNs::now()));
    (call.is_some() || awaited.is_some()).then_some(After::HostCall(call, awaited))
}

fn append(tracker: &mut Tracker, list: Handle, signal: &mut Handle, work: Work) -> Option<After> {
    tracker.append(list, signal, work).map(After::Appended)
}

fn copy(name: &'static str, bytes: impl Into<Option<usize>>) -> Work {
    Work::Command(Kind::Copy, name, bytes.into())
}

fn fill(bytes: usize) -> Work {
    Work::Command(Kind::Fill, "fill memory", Some(bytes))
}

fn launch(kernel: Handle, groups: Option<&[u32; 3]>) -> Work {
    Work::Kernel { kernel, groups: groups.copied(), group_size: None }
}

type Groups = *const [u32; 3];

prologues! { tracker;
    DriverGetExtensionFunctionAddress(
        driver: Handle = phDriver 0, name: *const c_char = pname 1,
        function: *mut *mut c_void = pppFunctionAddress 2,
    ) {
        let (driver, name, function) = (*driver, *name, *function);
        Some(After::call(move |tracker, succeeded| {
            if succeeded {
                extensions::intercept(tracker, driver, CStr::from_ptr(name), &mut *function);
            }
        }))
    }
    ContextCreate(driver: Handle = phDriver 0, made: Made = pphContext 2) {
        let driver = *driver;
        created(*made, move |tracker, context| tracker.add_context(context, driver))
    }
    ContextCreateEx(driver: Handle = phDriver 0, made: Made = pphContext 4) {
        let driver = *driver;
        created(*made, move |tracker, context| tracker.add_context(context, driver))
    }
    ContextDestroy(context: Handle = phContext 0) {
        tracker.remove_context(*context);
        None
    }
    MemAllocDevice(context: Handle = phContext 0, bytes: usize = psize 2, address: usize = ppptr 5) {
        Some(After::Allocated(Request { context: *context, bytes: *bytes, heap: Heap::Device, address: *address }))
    }
    MemAllocShared(context: Handle = phContext 0, bytes: usize = psize 3, address: usize = ppptr 6) {
        Some(After::Allocated(Request { context: *context, bytes: *bytes, heap: Heap::Device, address: *address }))
    }
    MemAllocHost(context: Handle = phContext 0, bytes: usize = psize 2, address: usize = ppptr 4) {
        Some(After::Allocated(Request { context: *context, bytes: *bytes, heap: Heap::Host, address: *address }))
    }
    MemFree(context: Handle = phContext 0, address: usize = pptr 1) {
        tracker.memory.free(*context, *address);
        None
    }
    MemFreeExt(context: Handle = phContext 0, address: usize = pptr 2) {
        tracker.memory.free(*context, *address);
        None
    }
    ModuleCreate(_context: Handle = phContext 0) {
        Some(After::HostCall(Some((HostKind::Compile, "zeModuleCreate", HostNs::now())), None))
    }
    KernelCreate(desc: *const KernelDesc = pdesc 1, made: Made = pphKernel 2) {
        let name = desc.as_ref().map(|desc| desc.pKernelName).filter(|name| !name.is_null())?;
        let name = CStr::from_ptr(name).to_string_lossy().into_owned();
        created(*made, move |tracker, kernel| tracker.add_kernel(kernel, name))
    }
    KernelSetGroupSize(
        kernel: Handle = phKernel 0,
        x: u32 = pgroupSizeX 1, y: u32 = pgroupSizeY 2, z: u32 = pgroupSizeZ 3,
    ) {
        Some(After::GroupSize(*kernel, [*x, *y, *z]))
    }
    KernelDestroy(kernel: Handle = phKernel 0) {
        tracker.kernels.remove(*kernel);
        None
    }

    CommandQueueCreate(
        device: Handle = phDevice 1, desc: *const QueueDesc = pdesc 2,
        made: Made = pphCommandQueue 3,
    ) {
        let (device, desc) = (*device, *desc.as_ref()?);
        created(*made, move |tracker, queue| tracker.lists.add_queue(queue, device, &desc))
    }
    CommandQueueDestroy(queue: Handle = phCommandQueue 0) {
        tracker.lists.remove_queue(*queue);
        None
    }
    CommandListCreate(
        context: Handle = phContext 0, device: Handle = phDevice 1,
        desc: *const ListDesc = pdesc 2, made: Made = pphCommandList 3,
    ) {
        let (context, device, desc) = (*context, *device, *desc.as_ref()?);
        let mutable = ffi::chain_has(desc.pNext, ffi::STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_DESC);
        created(*made, move |tracker, list| {
            tracker.lists.add_regular(list, context, device, &desc, mutable);
        })
    }
    CommandListCreateImmediate(
        context: Handle = phContext 0, device: Handle = phDevice 1,
        desc: *const QueueDesc = paltdesc 2, made: Made = pphCommandList 3,
    ) {
        let (context, device, desc) = (*context, *device, *desc.as_ref()?);
        created(*made, move |tracker, list| tracker.lists.add_immediate(list, context, device, &desc))
    }
    CommandListCreateCloneExp(list: Handle = phCommandList 0, made: Made = pphClonedCommandList 1) {
        let original = *list;
        created(*made, move |tracker, clone| tracker.lists.add_clone(original, clone))
    }
    CommandListReset(list: Handle = phCommandList 0) {
        tracker.reset_list(*list);
        None
    }
    CommandListDestroy(list: Handle = phCommandList 0) {
        tracker.remove_list(*list);
        None
    }

    EventPoolCreate(
        context: Handle = phContext 0, desc: *const EventPoolDesc = pdesc 1,
        made: Made = pphEventPool 4,
    ) {
        let asked = *desc.as_ref()?;
        let counter_based = ffi::STRUCTURE_TYPE_COUNTER_BASED_EVENT_POOL_EXP_DESC;
        let pool = tracker.plan_event_pool(*context, asked.flags, ffi::chain_has(asked.pNext, counter_based));
        let ours = Box::new(EventPoolDesc { flags: pool.flags, ..asked });
        *desc = &raw const *ours;
        created(*made, move |tracker, made| {
            tracker.events().add_pool(made, pool);
            drop(ours);
        })
    }
    EventPoolGetFlags(pool: Handle = phEventPool 0, flags: *mut u32 = ppFlags 1) {
        let (added, flags) = (tracker.events().added_flags(*pool), *flags);
        Some(After::call(move |_, succeeded| {
            if succeeded {
                *flags &= !added;
            }
        }))
    }
    EventPoolDestroy(pool: Handle = phEventPool 0) {
        tracker.remove_event_pool(*pool);
        None
    }
    EventCreate(pool: Handle = phEventPool 0, made: Made = pphEvent 2) {
        let pool = *pool;
        created(*made, move |tracker, event| tracker.events().add(event, pool))
    }
    EventCounterBasedCreate(desc: *const CounterEventDesc = pdesc 2, made: Made = pphEvent 3) {
        let flags = desc.as_ref().map_or(0, |desc| desc.flags);
        created(*made, move |tracker, event| tracker.events().add_counter_based(event, flags))
    }
    EventHostReset(event: Handle = phEvent 0) {
        tracker.before_host_reset(*event);
        None
    }
    EventDestroy(event: Handle = phEvent 0) {
        tracker.remove_event(*event);
        None
    }
    CommandListAppendEventReset(list: Handle = phCommandList 0, event: Handle = phEvent 1) {
        tracker.before_device_reset(*list, *event);
        None
    }
    CommandListAppendBarrier(list: Handle = phCommandList 0, event: Handle = phSignalEvent 1) {
        tracker.before_other_signal(*list, *event);
        None
    }
    CommandListAppendSignalEvent(list: Handle = phCommandList 0, event: Handle = phEvent 1) {
        tracker.before_other_signal(*list, *event);
        None
    }

    CommandQueueExecuteCommandLists(
        queue: Handle = phCommandQueue 0, count: u32 = pnumCommandLists 1,
        lists: *const Handle = pphCommandLists 2,
    ) {
        execute(tracker, "zeCommandQueueExecuteCommandLists", *queue, count, lists)
    }
    CommandListImmediateAppendCommandListsExp(
        queue: Handle = phCommandListImmediate 0, count: u32 = pnumCommandLists 1,
        lists: *const Handle = pphCommandLists 2,
    ) {
        execute(tracker, "zeCommandListImmediateAppendCommandListsExp", *queue, count, lists)
    }
    CommandListImmediateAppendCommandListsWithParameters(
        queue: Handle = phCommandListImmediate 0, count: u32 = pnumCommandLists 1,
        lists: *const Handle = pphCommandLists 2,
    ) {
        let function = "zeCommandListImmediateAppendCommandListsWithParameters";
        execute(tracker, function, *queue, count, lists)
    }
    CommandQueueSynchronize(timeout_ns: u64 = ptimeout 1) {
        wait("zeCommandQueueSynchronize", *timeout_ns, None)
    }
    CommandListHostSynchronize(timeout_ns: u64 = ptimeout 1) {
        wait("zeCommandListHostSynchronize", *timeout_ns, None)
    }
    EventHostSynchronize(event: Handle = phEvent 0, timeout_ns: u64 = ptimeout 1) {
        wait("zeEventHostSynchronize", *timeout_ns, tracker.awaited_by(*event))
    }
    FenceHostSynchronize(timeout_ns: u64 = ptimeout 1) {
        wait("zeFenceHostSynchronize", *timeout_ns, None)
    }

    CommandListAppendLaunchKernel(
        list: Handle = phCommandList 0, kernel: Handle = phKernel 1,
        groups: Groups = ppLaunchFuncArgs 2, signal: Handle = phSignalEvent 3,
    ) {
        append(tracker, *list, signal, launch(*kernel, groups.as_ref()))
    }
    CommandListAppendLaunchCooperativeKernel(
        list: Handle = phCommandList 0, kernel: Handle = phKernel 1,
        groups: Groups = ppLaunchFuncArgs 2, signal: Handle = phSignalEvent 3,
    ) {
        append(tracker, *list, signal, launch(*kernel, groups.as_ref()))
    }
    CommandListAppendLaunchKernelWithParameters(
        list: Handle = phCommandList 0, kernel: Handle = phKernel 1,
        groups: Groups = ppGroupCounts 2, signal: Handle = phSignalEvent 4,
    ) {
        append(tracker, *list, signal, launch(*kernel, groups.as_ref()))
    }
    CommandListAppendLaunchKernelWithArguments(
        list: Handle = phCommandList 0, kernel: Handle = phKernel 1,
        signal: Handle = phSignalEvent 6,
        groups: [u32; 3] = pgroupCounts 2, size: [u32; 3] = pgroupSizes 3,
    ) {
        let work = Work::Kernel { kernel: *kernel, groups: Some(*groups), group_size: Some(*size) };
        append(tracker, *list, signal, work)
    }
    CommandListAppendLaunchKernelIndirect(
        list: Handle = phCommandList 0, kernel: Handle = phKernel 1,
        signal: Handle = phSignalEvent 3,
    ) {
        append(tracker, *list, signal, launch(*kernel, None))
    }
    CommandListAppendLaunchMultipleKernelsIndirect(
        list: Handle = phCommandList 0, signal: Handle = phSignalEvent 5,
    ) {
        append(tracker, *list, signal, Work::Command(Kind::Group, "indirect kernels", None))
    }
    CommandListAppendGraphExt(list: Handle = phCommandList 0, signal: Handle = phSignalEvent 3) {
        append(tracker, *list, signal, Work::Command(Kind::Group, "graph", None))
    }
    CommandListAppendMemoryCopy(
        list: Handle = phCommandList 0, size: usize = psize 3, signal: Handle = phSignalEvent 4,
    ) {
        append(tracker, *list, signal, copy("copy memory", *size))
    }
    CommandListAppendMemoryCopyWithParameters(
        list: Handle = phCommandList 0, size: usize = psize 3, signal: Handle = phSignalEvent 5,
    ) {
        append(tracker, *list, signal, copy("copy memory", *size))
    }
    CommandListAppendMemoryCopyFromContext(
        list: Handle = phCommandList 0, size: usize = psize 4, signal: Handle = phSignalEvent 5,
    ) {
        append(tracker, *list, signal, copy("copy memory from context", *size))
    }
    CommandListAppendMemoryCopyRegion(
        list: Handle = phCommandList 0, region: *const CopyRegion = psrcRegion 6,
        signal: Handle = phSignalEvent 9,
    ) {
        // A region in two dimensions has a depth of zero.
        let sides = region.as_ref().map(|region| [region.width, region.height, region.depth.max(1)]);
        let volume = |sides: [u32; 3]| {
            sides.into_iter().try_fold(1usize, |bytes, side| bytes.checked_mul(side as usize))
        };
        append(tracker, *list, signal, copy("copy memory region", sides.and_then(volume)))
    }
    CommandListAppendMemoryFill(
        list: Handle = phCommandList 0, size: usize = psize 4, signal: Handle = phSignalEvent 5,
    ) {
        append(tracker, *list, signal, fill(*size))
    }
    CommandListAppendMemoryFillWithParameters(
        list: Handle = phCommandList 0, size: usize = psize 4, signal: Handle = phSignalEvent 6,
    ) {
        append(tracker, *list, signal, fill(*size))
    }
    CommandListAppendImageCopy(list: Handle = phCommandList 0, signal: Handle = phSignalEvent 3) {
        append(tracker, *list, signal, copy("copy image", None))
    }
    CommandListAppendImageCopyRegion(
        list: Handle = phCommandList 0, signal: Handle = phSignalEvent 5,
    ) {
        append(tracker, *list, signal, copy("copy image", None))
    }
    CommandListAppendImageCopyToMemory(
        list: Handle = phCommandList 0, signal: Handle = phSignalEvent 4,
    ) {
        append(tracker, *list, signal, copy("copy image to memory", None))
    }
    CommandListAppendImageCopyToMemoryExt(
        list: Handle = phCommandList 0, signal: Handle = phSignalEvent 6,
    ) {
        append(tracker, *list, signal, copy("copy image to memory", None))
    }
    CommandListAppendImageCopyFromMemory(
        list: Handle = phCommandList 0, signal: Handle = phSignalEvent 4,
    ) {
        append(tracker, *list, signal, copy("copy memory to image", None))
    }
    CommandListAppendImageCopyFromMemoryExt(
        list: Handle = phCommandList 0, signal: Handle = phSignalEvent 6,
    ) {
        append(tracker, *list, signal, copy("copy memory to image", None))
    }
}

/// Follows an execution of lists, and puts among them any of ours that must run first.
unsafe fn execute(
    tracker: &mut Tracker,
    function: &'static str,
    queue: Handle,
    count: &mut u32,
    lists: &mut *const Handle,
) -> Option<After> {
    if lists.is_null() {
        return None;
    }
    // SAFETY: the program's array has this many lists.
    let given = unsafe { std::slice::from_raw_parts(*lists, *count as usize) };
    let batch = tracker.execute(queue, given)?;
    (*count, *lists) = (batch.lists.len() as u32, batch.lists.as_ptr());
    Some(After::call(move |tracker, succeeded| tracker.executed(function, batch, succeeded)))
}

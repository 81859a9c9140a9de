//! Sharing CUPTI with another profiler in this process, such as torch.profiler.
//!
//! CUPTI serves one client and tells it nothing when a second takes over: the newcomer would get our
//! half-filled buffer, and we would flush away its records. So the functions that change CUPTI's state
//! are redirected here. Our own pointers to them were looked up earlier, and lead to the originals.

use crate::control::Owner;
use crate::cupti::{BufferRequest, BufferReturn, Callback, Error, ReadClock, abi};
use crate::sampling::Sampling;
use crate::subscription::{CallbackId, MAX_DOMAIN, callbacks_of};
use crate::tracer::Tracer;
use std::mem::transmute;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use warpglass_runtime::guard;
use warpglass_runtime::interpose::{Redirect, redirect};
use warpglass_runtime::library::Library;

/// None of the functions takes more than four arguments, all of them pointers or integers.
type Function = unsafe extern "C" fn(usize, usize, usize, usize) -> u32;

const SUCCESS: u32 = 0;

#[derive(Clone, Copy)]
enum Call {
    Subscribe,
    /// The newer functions that follow it cannot be mixed with those that we use.
    SubscribeV2,
    Unsubscribe,
    EnableCallback,
    EnableDomain,
    EnableAllDomains,
    RegisterBuffers,
    RegisterClock,
    Enable,
    Disable,
    Flush,
    Finalize,
    InitializeCounters,
    EnableSampling,
}

const WATCHED: [(&str, Call, Function); 14] = [
    ("cuptiSubscribe", Call::Subscribe, intercept::<0>),
    ("cuptiSubscribe_v2", Call::SubscribeV2, intercept::<1>),
    ("cuptiUnsubscribe", Call::Unsubscribe, intercept::<2>),
    ("cuptiEnableCallback", Call::EnableCallback, intercept::<3>),
    ("cuptiEnableDomain", Call::EnableDomain, intercept::<4>),
    ("cuptiEnableAllDomains", Call::EnableAllDomains, intercept::<5>),
    ("cuptiActivityRegisterCallbacks", Call::RegisterBuffers, intercept::<6>),
    ("cuptiActivityRegisterTimestampCallback", Call::RegisterClock, intercept::<7>),
    ("cuptiActivityEnable", Call::Enable, intercept::<8>),
    ("cuptiActivityDisable", Call::Disable, intercept::<9>),
    ("cuptiActivityFlushAll", Call::Flush, intercept::<10>),
    ("cuptiFinalize", Call::Finalize, intercept::<11>),
    ("cuptiProfilerInitialize", Call::InitializeCounters, intercept::<12>),
    ("cuptiPCSamplingEnable", Call::EnableSampling, intercept::<13>),
];

static ORIGINALS: [AtomicUsize; WATCHED.len()] = [const { AtomicUsize::new(0) }; WATCHED.len()];

/// Redirects the functions of the CUPTI at `path`, and says whether that worked.
pub fn install(path: &Path) -> bool {
    let redirects = WATCHED
        .into_iter()
        .zip(&ORIGINALS)
        .map(|((name, _, ours), original)| Redirect { name, replacement: ours as usize, original });
    // SAFETY: each of ours does what its original would, or calls it with the same arguments.
    Library::open(path).is_ok_and(|library| unsafe { redirect(&library, redirects) })
}

unsafe extern "C" fn intercept<const INDEX: usize>(a: usize, b: usize, c: usize, d: usize) -> u32 {
    let call = WATCHED[INDEX].1;
    // SAFETY: these are the arguments of that function.
    if let Some(Some(status)) = guard(|| unsafe { answer(Tracer::get()?, call, [a, b, c, d]) }) {
        return status;
    }
    let original = ORIGINALS[INDEX].load(Ordering::Acquire);
    // SAFETY: the address was stored before anything led here, and these are the caller's arguments.
    unsafe { transmute::<usize, Function>(original)(a, b, c, d) }
}

/// Gives the status of a call, or `None` if CUPTI is to answer it.
///
/// # Safety
/// The arguments are those of `call`.
unsafe fn answer(tracer: &Tracer, call: Call, [a, b, c, d]: [usize; 4]) -> Option<u32> {
    let Tracer { cupti, subscription, .. } = tracer;
    let status = |outcome: Result<(), Error>| outcome.map_or_else(|Error(code)| code, |()| SUCCESS);
    let switch = |callbacks: &mut dyn Iterator<Item = CallbackId>| {
        let on = a as u32 != 0;
        subscription.is_shared().then(|| subscription.switch_theirs(callbacks, on))?;
        (!on).then_some(SUCCESS)
    };
    match call {
        // SAFETY: the arguments are room for the handle, the callback, and its data.
        Call::Subscribe => unsafe {
            let room = (a as *mut usize).as_mut()?;
            *room = subscription.share(transmute::<usize, Option<Callback>>(b)?, c)?.0;
            Some(SUCCESS)
        },
        Call::SubscribeV2 => {
            tracer.step_aside();
            None
        }
        Call::Unsubscribe => {
            subscription.is_shared().then(|| subscription.unshare()).and(Some(SUCCESS))
        }
        Call::EnableCallback => switch(&mut [(c as u32, d as u32)].into_iter()),
        Call::EnableDomain => switch(&mut callbacks_of([c as u32].into_iter())),
        Call::EnableAllDomains => switch(&mut callbacks_of(0..MAX_DOMAIN)),
        Call::RegisterBuffers => {
            // SAFETY: the arguments are these two functions.
            let callbacks = unsafe {
                transmute::<usize, Option<BufferRequest>>(a)
                    .zip(transmute::<usize, Option<BufferReturn>>(b))?
            };
            tracer.hand_over(|other| {
                other.set_buffer_callbacks(callbacks);
                status(other.install(cupti))
            })
        }
        Call::RegisterClock => {
            // SAFETY: the argument is this function.
            let clock = unsafe { transmute::<usize, Option<ReadClock>>(a) }?;
            tracer.hand_over(|other| {
                other.clock = Some(clock);
                status(other.install(cupti))
            })
        }
        Call::Enable => tracer.hand_over(|other| status(other.switch(cupti, a as u32, true))),
        Call::Disable | Call::Flush => tracer.with_other(|other, owner| match (owner, call) {
            (Owner::Other(_), Call::Disable) => Some(status(other.switch(cupti, a as u32, false))),
            (Owner::Other(_), _) => Some(status(cupti.flush(a as u32 & abi::FLUSH_FORCED != 0))),
            // It has no records to disable or flush.
            (Owner::Us, _) => Some(SUCCESS),
            (Owner::Released, _) => None,
        }),
        Call::Finalize => finalize(tracer).then_some(SUCCESS),
        Call::InitializeCounters | Call::EnableSampling => {
            tracer.sampling.into_iter().for_each(Sampling::yield_to_other_profiler);
            tracer.counters?.yield_to_other_profiler();
            None
        }
    }
}

/// Undoes all that the other profiler has set up, as `cuptiFinalize` would, while CUPTI keeps running
/// for us. Gives false if we are done with CUPTI, so that it may really be finalised.
fn finalize(tracer: &Tracer) -> bool {
    let Tracer { cupti, subscription, .. } = tracer;
    let owner = tracer.with_other(|other, owner| {
        if matches!(owner, Owner::Other(_)) {
            other.stop(cupti);
        }
        other.clock = None;
        owner
    });
    if owner == Owner::Released {
        // Any records that are left must be read before their names are freed.
        tracer.step_aside();
        subscription.forget();
    } else if subscription.is_shared() {
        subscription.unshare();
    }
    owner != Owner::Released
}

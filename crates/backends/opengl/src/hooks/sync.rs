//! Flushes and waits, and the program's own use of the queries and flags that we use too.

use super::{Current, STALL_NS, array};
use crate::context::Context;
use crate::driver::{GPU_DISJOINT, QUERY_RESULT};
use crate::functions::{Parameter, Sync};
use crate::thunks::Call;
use warpglass_runtime::guard;
use warpglass_trace::{HostKind, Missing};

const OUT_OF_MEMORY: u32 = 0x0505;

/// # Safety
/// The call's arguments are valid.
#[inline(never)]
pub unsafe fn run(role: Sync, call: &Call<'_>, current: Current) -> usize {
    let give_up = |names: &[u32]| {
        current.with(|context| {
            names.iter().for_each(|&name| context.timer.give_up(&context.driver, name))
        });
    };
    let poll = |with_fresh| {
        current.with(|context| context.poll(with_fresh));
        guard(|| current.recorder.session.after_call());
    };
    match role {
        Sync::Flush => {
            current.with(Context::before_flush);
            let result = call.pass_on();
            // A fence need not flush, and a flush has only just sent the fresh timestamps.
            poll(false);
            result
        }
        // With no time to wait, the program only asks whether the fence has been reached.
        Sync::ClientWait if call.word_of(Parameter::Timeout) == Some(0) => call.pass_on(),
        Sync::Finish | Sync::ClientWait => {
            current.with(Context::before_flush);
            let result = current.time(call, HostKind::Wait, 0);
            poll(true);
            result
        }
        Sync::Map => current.time(call, HostKind::Wait, STALL_NS),
        Sync::QueryResult => {
            give_up(&[call.int(0)]);
            if call.int(1) == QUERY_RESULT {
                current.time(call, HostKind::Wait, STALL_NS)
            } else {
                call.pass_on()
            }
        }
        Sync::UseQuery => {
            give_up(call.int_of(Parameter::Object).as_slice());
            call.pass_on()
        }
        Sync::DeleteQueries => {
            // SAFETY: the call passes that many names.
            give_up(unsafe { array(call.word(1), call.int(0)) });
            call.pass_on()
        }
        Sync::Get => {
            let result = call.pass_on();
            if call.int(0) == GPU_DISJOINT && call.word(1) != 0 {
                // SAFETY: the call passes room for one value of its type.
                current.with(|context| unsafe { share_disjoint(call, context) });
            }
            result
        }
        Sync::Error => {
            let result = call.pass_on();
            if result as u32 != 0 {
                current.always(|context| {
                    let bytes =
                        context.refused_bytes.take().filter(|_| result as u32 == OUT_OF_MEMORY);
                    bytes.map(|bytes| context.shared.memory.fail(bytes))
                });
            }
            result
        }
        Sync::ResetStatus => {
            let result = call.pass_on();
            if result as u32 != 0 {
                current.always(lose);
            }
            result
        }
    }
}

/// Reading the flag clears it, so whichever of us reads it first tells the other.
unsafe fn share_disjoint(call: &Call<'_>, context: &mut Context) {
    if !context.driver.queries.as_ref().is_some_and(|queries| queries.can_be_disjoint)
        || context.is_lost
    {
        return;
    }
    let set: &[u8] = match &call.function.name["glGet".len()..] {
        name if name.starts_with("Boolean") => &[1],
        name if name.starts_with("Integer64") => &1i64.to_ne_bytes(),
        name if name.starts_with("Integer") => &1i32.to_ne_bytes(),
        _ => &1f32.to_ne_bytes(),
    };
    // SAFETY: the driver has just written a value of that size there.
    let answer = unsafe { std::slice::from_raw_parts_mut(call.word(1) as *mut u8, set.len()) };
    if answer.iter().any(|&byte| byte != 0) {
        context.timer.spoil();
    }
    if std::mem::take(&mut context.timer.owes_disjoint) {
        answer.copy_from_slice(set);
    }
}

fn lose(context: &mut Context) {
    context.is_lost = true;
    context.abandon(Missing::DeviceLost);
    let message = "An OpenGL context was lost. The work that was pending has no times.";
    context.recorder.session.stream().note("device-lost", message);
}

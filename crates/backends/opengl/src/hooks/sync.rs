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
    // The call may make the driver send all work and wait for it, and may be the program's last.
    let read_back = || {
        current.with(Context::before_flush);
        let result = current.time(call, HostKind::Wait, STALL_NS);
        poll(false);
        result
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
        Sync::Map if maps_for_reading(call) => read_back(),
        Sync::Map => current.time(call, HostKind::Wait, STALL_NS),
        Sync::QueryResult => {
            let query = call.int(0);
            give_up(&[query]);
            match call.int(1) {
                QUERY_RESULT if current.with(|it| it.newest_query == Some(query)) == Some(true) => {
                    read_back()
                }
                QUERY_RESULT => current.time(call, HostKind::Wait, STALL_NS),
                _ => call.pass_on(),
            }
        }
        Sync::UseQuery => {
            let query = call.int_of(Parameter::Object);
            give_up(query.as_slice());
            current.with(|context| context.newest_query = query);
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

/// Whether the call maps a buffer to read what the GPU has written so far.
fn maps_for_reading(call: &Call<'_>) -> bool {
    const READ_ONLY: u32 = 0x88B8;
    const READ_WRITE: u32 = 0x88BA;
    const READ_BIT: u32 = 0x1;
    const PERSISTENT_BIT: u32 = 0x40;
    match call.function.words {
        2 => matches!(call.int(1), READ_ONLY | READ_WRITE),
        _ => call.int(3) & (READ_BIT | PERSISTENT_BIT) == READ_BIT,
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

//! The state that names work or ends a pass: framebuffers, programs, debug groups and display lists.

use super::{Current, array, label};
use crate::context::Context;
use crate::functions::{Parameter, State};
use crate::thunks::Call;
use warpglass_capture::Operation;

const READ_FRAMEBUFFER: u32 = 0x8CA8;
const COMPILE: u32 = 0x1300;
const COMPILE_AND_EXECUTE: u32 = 0x1301;
const VIEWPORT_BIT: u32 = 0x800;
/// The depth of the stack of `glPushAttrib` that every driver has.
const MAX_SAVED: usize = 16;

/// # Safety
/// The call's arguments are valid.
#[inline(never)]
pub unsafe fn run(role: State, call: &Call<'_>, current: Current) -> usize {
    // SAFETY: as the caller promises.
    current.with(|context| unsafe { before(role, call, context) });
    let result = call.pass_on();
    if matches!(role, State::PushGroup | State::PopGroup) {
        current.tell_monitor(|monitor, handle| match role {
            State::PushGroup => {
                // SAFETY: as the caller promises.
                let name = unsafe { group_name(call) };
                monitor.observe(Operation::OpenZone(handle as u64, &name))
            }
            _ => monitor.observe(Operation::CloseZone(handle as u64)),
        });
    }
    result
}

unsafe fn group_name(call: &Call<'_>) -> String {
    let (text, length) = (call.word_of(Parameter::Data), call.int_of(Parameter::Length));
    // SAFETY: the call passes such a text.
    unsafe { label(call, text.unwrap_or(0), length.unwrap_or(0)) }
}

#[inline]
unsafe fn before(role: State, call: &Call<'_>, context: &mut Context) {
    match role {
        State::BindFramebuffer if call.int(0) != READ_FRAMEBUFFER => {
            bind_framebuffer(context, call.int(1))
        }
        State::BindFramebuffer => {}
        State::Attach => {
            let is_drawn_to = match call.int_of(Parameter::Target) {
                Some(target) if !call.function.name.starts_with("glNamed") => {
                    target != READ_FRAMEBUFFER
                }
                _ => call.int(0) == context.framebuffer,
            };
            if is_drawn_to {
                context.end_pass();
            }
        }
        State::DeleteFramebuffers => {
            // SAFETY: the call passes that many names.
            for name in unsafe { array::<u32>(call.word(1), call.int(0)) } {
                context.framebuffer_labels.remove(name);
                if *name == context.framebuffer {
                    bind_framebuffer(context, 0);
                }
            }
        }
        State::BindPipeline => context.bindings.pipeline = call.int(0),
        State::NewList => {
            let (list, mode) = (call.int(0), call.int(1));
            if context.list.is_none() && list != 0 && [COMPILE, COMPILE_AND_EXECUTE].contains(&mode)
            {
                context.end();
                context.unbalanced_lists.remove(&list);
                context.list = Some((list, mode == COMPILE_AND_EXECUTE));
            }
        }
        State::EndList => {
            if context.list.is_some() {
                context.end();
                context.list = None;
            }
        }
        // SAFETY: as the caller promises.
        State::PushGroup => context.open_zone(&unsafe { group_name(call) }),
        State::PopGroup => context.close_zone(),
        // The rest can go into a display list.
        _ if context.only_compiles() => {}
        State::Viewport => context.viewport = [call.int(2), call.int(3)],
        // Of several viewports, the first names the pass.
        State::ViewportFloats | State::ViewportArray if call.int(0) != 0 => {}
        State::ViewportFloats => context.viewport = [2, 3].map(|at| call.float(at) as u32),
        State::ViewportArray => {
            let count = call.int_of(Parameter::Count).unwrap_or(1);
            let address = call.word(usize::from(call.function.words) - 1);
            // SAFETY: the last argument points to that many rectangles.
            if let [[_, _, width, height], ..] = *unsafe { array::<[f32; 4]>(address, count) } {
                context.viewport = [width as u32, height as u32];
            }
        }
        State::PushAttributes if context.saved_viewports.len() == MAX_SAVED => {}
        State::PushAttributes => {
            let saved = (call.int(0) & VIEWPORT_BIT != 0).then_some(context.viewport);
            context.saved_viewports.push(saved);
        }
        State::PopAttributes => {
            context.viewport = context.saved_viewports.pop().flatten().unwrap_or(context.viewport)
        }
        State::UseProgram => context.bindings.program = call.int(0),
    }
}

fn bind_framebuffer(context: &mut Context, name: u32) {
    if name != context.framebuffer {
        context.end_pass();
        context.framebuffer = name;
    }
}

//! Shaders and programs with their compilation, labels, and the deletion of memory.

use super::{Current, STALL_NS, array, label};
use crate::context::Context;
use crate::functions::Object as Role;
use crate::memory::Type;
use crate::programs::Object;
use crate::thunks::Call;
use std::ffi::c_char;
use warpglass_runtime::library::bytes;
use warpglass_trace::HostKind;

/// The types of object in `KHR_debug`, and in `EXT_debug_label`.
const SHADER_OR_PROGRAM: [u32; 4] = [0x82E1, 0x82E2, 0x8B48, 0x8B40];
const PIPELINE: [u32; 2] = [0x82E4, 0x8A4F];
const FRAMEBUFFER: u32 = 0x8D40;
const STORAGE: [(u32, Type); 4] = [
    (0x82E0, Type::Buffer),
    (0x9151, Type::Buffer),
    (0x1702, Type::Texture),
    (0x8D41, Type::Renderbuffer),
];

/// # Safety
/// The call's arguments are valid.
#[inline(never)]
pub unsafe fn run(role: Role, call: &Call<'_>, current: Current) -> usize {
    // Another thread may be given a name as soon as the driver has deleted it.
    // SAFETY: as the caller promises.
    current.with(|context| unsafe { before(role, call, context) });
    let result = match role {
        Role::Compile | Role::Link | Role::ProgramBinary | Role::CreateShaderProgram => {
            current.time(call, HostKind::Compile, 0)
        }
        // Drivers compile on other threads, and block when they are asked how it went.
        Role::Status => current.time(call, HostKind::Compile, STALL_NS),
        _ => call.pass_on(),
    };
    if matches!(role, Role::CreateShader | Role::CreateProgram | Role::CreateShaderProgram)
        && result as u32 != 0
    {
        // SAFETY: as the caller promises.
        current.with(|context| unsafe { create(role, call, context, result as u32) });
    } else if role == Role::CreateTextures {
        // SAFETY: the call passes room for that many names, which the driver has filled.
        let names = unsafe { array(call.word(2), call.int(1)) };
        current.with(|context| context.shared.memory.create_textures(call.int(0), names));
    }
    result
}

unsafe fn create(role: Role, call: &Call<'_>, context: &Context, name: u32) {
    let (programs, mut program) = (&context.shared.programs, Object::default());
    if role == Role::CreateShader {
        return programs.create_shader(name, call.int(0));
    } else if role == Role::CreateShaderProgram {
        let mut shader = Object::default();
        shader.stage = call.int(0);
        // SAFETY: the call passes that many C strings.
        shader.set_source(
            unsafe { source(call.word(2), call.int(1), 0) },
            context.recorder.sources.is_some(),
        );
        program.link(vec![shader]);
    }
    programs.create(name, program);
}

unsafe fn before(role: Role, call: &Call<'_>, context: &mut Context) {
    let (programs, first) = (&context.shared.programs, call.int(0));
    // SAFETY: each array and text has the length that the call gives for it.
    unsafe {
        let names = || array::<u32>(call.word(1), first).iter().copied();
        let delete = |kind| names().for_each(|name| context.shared.memory.delete(kind, name));
        match role {
            Role::ShaderSource => {
                programs.edit(first, |shader| {
                    shader.set_source(
                        source(call.word(2), call.int(1), call.word(3)),
                        context.recorder.sources.is_some(),
                    )
                });
            }
            Role::ShaderBinary => {
                let code = array(call.word(3), call.int(4));
                names().for_each(|name| programs.edit(name, |shader| shader.set_code([code])));
            }
            Role::ProgramBinary => programs.edit(first, |program| {
                program.set_code([array(call.word(2), call.int(3))]);
                program.may_compute = true;
            }),
            Role::AttachShader | Role::DetachShader => programs.edit(first, |program| {
                program.attached.retain(|&shader| shader != call.int(1));
                program.attached.extend((role == Role::AttachShader).then(|| call.int(1)));
            }),
            Role::Link => programs.link(first),
            Role::DeleteProgram => programs.delete(first),
            Role::UseStages => context
                .bindings
                .pipelines()
                .entry(first)
                .or_default()
                .use_stages(call.int(1), call.int(2)),
            Role::DeletePipelines => {
                names().for_each(|name| _ = context.bindings.pipelines().remove(&name))
            }
            Role::Label => {
                let text =
                    Some(label(call, call.word(3), call.int(2))).filter(|text| !text.is_empty());
                set_label(context, first, call.int(1), text);
            }
            Role::DeleteBuffers => delete(Type::Buffer),
            Role::DeleteTextures => delete(Type::Texture),
            Role::DeleteRenderbuffers => delete(Type::Renderbuffer),
            Role::CreateShader
            | Role::CreateProgram
            | Role::CreateShaderProgram
            | Role::CreateTextures
            | Role::Compile
            | Role::Status => {}
        }
    }
}

fn set_label(context: &mut Context, kind: u32, name: u32, label: Option<String>) {
    if SHADER_OR_PROGRAM.contains(&kind) {
        context.shared.programs.edit(name, |object| object.label = label);
    } else if PIPELINE.contains(&kind) {
        context.bindings.pipelines().entry(name).or_default().label = label;
    } else if kind == FRAMEBUFFER {
        context.framebuffer_labels.remove(&name);
        context.framebuffer_labels.extend(label.map(|label| (name, label.into())));
    } else if let Some(&(_, kind)) = STORAGE.iter().find(|(other, _)| *other == kind) {
        context.shared.memory.set_label(kind, name, label.unwrap_or_default());
    }
}

/// The parts of a shader's source. One with no length, or a negative one, ends at a null.
unsafe fn source<'a>(strings: usize, count: u32, lengths: usize) -> impl Iterator<Item = &'a [u8]> {
    // SAFETY: the caller passes `count` strings, and as many lengths or none.
    unsafe {
        let lengths = array::<i32>(lengths, count);
        array::<usize>(strings, count).iter().enumerate().map(move |(at, &text)| {
            match lengths.get(at) {
                Some(&length @ 0..) => array(text, length as u32),
                _ => bytes(text as *const c_char),
            }
        })
    }
}

//! A small OpenGL program, for `doctor` and its self-test. It uses EGL, and needs no window.

use crate::driver::{Driver, GetProcAddress, function};
use std::ffi::{c_char, c_void};
use std::ptr::{null, null_mut};
use warpglass_runtime::library::Library;

/// The label of the self-test's compute program.
pub const KERNEL: &str = "count";
/// How often it is dispatched.
pub const LAUNCHES: u64 = 16;
/// The threads of one dispatch.
pub const THREADS: u64 = 1024;
/// One upload, and one read-back.
pub const TRANSFERS: u64 = 2;

const SOURCE: &std::ffi::CStr = c"#version 430
layout(local_size_x = 64) in;
layout(std430, binding = 0) buffer Values { uint values[]; };
void main() { values[gl_GlobalInvocationID.x] += gl_GlobalInvocationID.x; }";

type Handle = *mut c_void;

/// Calls a function that has the given types, and leaves with an error if there is none.
macro_rules! call {
    ($get:expr, $name:ident($($argument:expr => $type:ty),*) $(-> $result:ty)?) => {
        function::<unsafe extern "C" fn($($type),*) $(-> $result)?>($get, stringify!($name))
            .ok_or(concat!("the driver lacks ", stringify!($name)))?($($argument),*)
    };
}

/// Whether a program could use OpenGL through GLX.
pub fn has_glx() -> bool {
    Library::open("libGL.so.1").is_ok()
}

/// Makes a context current on this thread, for the rest of the process.
fn open() -> Result<GetProcAddress, String> {
    const PLATFORM_DEVICE: u32 = 0x313F;
    const OPENGL_API: u32 = 0x30A2;
    let egl = Library::open("libEGL.so.1").map_err(|_| "the EGL library is not installed")?;
    // SAFETY: each function has the signature that EGL gives it, and each array is as long as is said.
    unsafe {
        let get: GetProcAddress = egl.function("eglGetProcAddress").ok_or("libEGL is broken")?;
        let (mut devices, mut count) = ([null_mut(); 16], 0);
        call!(get, eglQueryDevicesEXT(16 => i32, devices.as_mut_ptr() => *mut Handle, &mut count => *mut i32) -> u32);
        for &device in devices.iter().take(count as usize) {
            let display = call!(get, eglGetPlatformDisplayEXT(PLATFORM_DEVICE => u32, device => Handle, null() => *const i32) -> Handle);
            call!(get, eglInitialize(display => Handle, null_mut() => *mut i32, null_mut() => *mut i32) -> u32);
            call!(get, eglBindAPI(OPENGL_API => u32) -> u32);
            let context = call!(get, eglCreateContext(display => Handle, null_mut() => Handle, null_mut() => Handle, null() => *const i32) -> Handle);
            if !context.is_null()
                && call!(get, eglMakeCurrent(display => Handle, null_mut() => Handle, null_mut() => Handle, context => Handle) -> u32)
                    != 0
            {
                return Ok(get);
            }
        }
    }
    Err("no EGL driver gives an OpenGL context".to_owned())
}

/// A line on the first device that works, and what limits recording on it.
pub fn describe() -> Result<(String, Option<String>), String> {
    let get = open()?;
    // SAFETY: the context stays current.
    let driver = unsafe { Driver::of_current_context(get) }.ok_or("the driver gives no version")?;
    let (name, version) = (&driver.device.name, &driver.device.driver);
    let bits = driver.queries.as_ref().map(|it| format!(", timestamps of {} bits", it.valid_bits));
    let limit = match &bits {
        None => Some(format!("{name} has no timestamps, so commands are counted but not timed")),
        Some(_) if driver.is_llvmpipe => {
            Some("llvmpipe cannot time dispatches and copies, which are only counted".to_owned())
        }
        Some(_) => None,
    };
    Ok((format!("{name}: OpenGL {version}{}", bits.unwrap_or_default()), limit))
}

/// Runs [`KERNEL`], and checks its results.
pub fn run_known_work() -> Result<(), String> {
    const COMPUTE_SHADER: u32 = 0x91B9;
    const PROGRAM: u32 = 0x82E2;
    const STORAGE_BUFFER: u32 = 0x90D2;
    const DYNAMIC_READ: u32 = 0x88E9;
    let (get, mut values, mut buffer) = (open()?, [0u32; THREADS as usize], 0);
    let bytes = size_of_val(&values);
    // SAFETY: the context is current, each function has its signature, and each size is its data's.
    unsafe {
        let program = call!(get, glCreateShaderProgramv(COMPUTE_SHADER => u32, 1 => i32, &SOURCE.as_ptr() => *const *const c_char) -> u32);
        if program == 0 {
            return Err("the driver has no compute shaders, which came with OpenGL 4.3".to_owned());
        }
        call!(get, glObjectLabel(PROGRAM => u32, program => u32, KERNEL.len() as i32 => i32, KERNEL.as_ptr() => *const u8));
        call!(get, glUseProgram(program => u32));
        call!(get, glGenBuffers(1 => i32, &mut buffer => *mut u32));
        call!(get, glBindBufferBase(STORAGE_BUFFER => u32, 0 => u32, buffer => u32));
        call!(get, glBufferData(STORAGE_BUFFER => u32, bytes => usize, values.as_ptr() => *const u32, DYNAMIC_READ => u32));
        for _ in 0..LAUNCHES {
            call!(get, glDispatchCompute(THREADS as u32 / 64 => u32, 1 => u32, 1 => u32));
            call!(get, glMemoryBarrier(u32::MAX => u32));
        }
        call!(get, glGetBufferSubData(STORAGE_BUFFER => u32, 0 => usize, bytes => usize, values.as_mut_ptr() => *mut u32));
        let error = call!(get, glGetError() -> u32);
        if error != 0 {
            return Err(format!("OpenGL reported error {error:#x}"));
        }
    }
    let is_right = values.iter().zip(0..).all(|(&value, index)| value == index * LAUNCHES as u32);
    is_right.then_some(()).ok_or_else(|| "the results are wrong".to_owned())
}

//! The calls that we make ourselves, and what a context allows. None of them may raise an error,
//! which the program's `glGetError` would collect.

use crate::memory::Type;
use std::ffi::{CString, c_char};
use std::mem::transmute;
use warpglass_runtime::library::text;
use warpglass_trace::{Clock, Device};

pub const TIMESTAMP: u32 = 0x8E28;
pub const GPU_DISJOINT: u32 = 0x8FBB;
pub const QUERY_RESULT: u32 = 0x8866;
const QUERY_RESULT_AVAILABLE: u32 = 0x8867;
const QUERY_COUNTER_BITS: u32 = 0x8864;
const QUERY_BUFFER: u32 = 0x9192;
const QUERY_BUFFER_BINDING: u32 = 0x9193;
const VENDOR: u32 = 0x1F00;
const RENDERER: u32 = 0x1F01;
const VERSION: u32 = 0x1F02;
const EXTENSIONS: u32 = 0x1F03;
const NUM_EXTENSIONS: u32 = 0x821D;
const DEVICE_UUID: u32 = 0x9597;
const VIEWPORT: u32 = 0x0BA2;
const BUFFER_SIZE: u32 = 0x8764;
const TEXTURE_WIDTH: u32 = 0x1000;
const RENDERBUFFER_WIDTH: u32 = 0x8D42;
const LINK_STATUS: u32 = 0x8B82;
const COMPUTE_WORK_GROUP_SIZE: u32 = 0x8267;

/// For each [`Type`], what tells the extent of the object that is bound, and of one that is named.
const EXTENT_FUNCTIONS: [[&str; 2]; 3] = [
    ["glGetBufferParameteri64v", "glGetNamedBufferParameteri64v"],
    ["glGetTexLevelParameteriv", "glGetTextureLevelParameteriv"],
    ["glGetRenderbufferParameteriv", "glGetNamedRenderbufferParameteriv"],
];

pub type GetProcAddress = unsafe extern "C" fn(*const c_char) -> usize;

/// Finds a function. An address proves nothing, since glvnd gives one for any name.
///
/// # Safety
/// `F` is a pointer to a function with that function's signature.
pub unsafe fn function<F: Copy>(get_proc_address: GetProcAddress, name: &str) -> Option<F> {
    // SAFETY: the name is a C string, and the caller vouches for the type.
    unsafe {
        let address = get_proc_address(CString::new(name).ok()?.as_ptr());
        (address != 0).then(|| std::mem::transmute_copy(&address))
    }
}

/// The functions of one context. Every method needs that context to be current, outside `glBegin`.
pub struct Driver {
    pub device: Device,
    pub queries: Option<Queries>,
    pub has_pixel_buffers: bool,
    /// llvmpipe stamps the time when it rasterises, and does all other work inside the program's call.
    pub is_llvmpipe: bool,
    /// What a timestamp inside a pass costs at most. A tiling GPU has none, since one may split the pass.
    pub pass_stamp_ns: Option<u64>,
    /// They are found in advance, because a search would clear the program's `eglGetError`.
    extent_functions: [[Option<usize>; 2]; 3],
    get_integer: unsafe extern "C" fn(u32, *mut i32),
    get_program: Option<unsafe extern "C" fn(u32, u32, *mut i32)>,
    flush: unsafe extern "C" fn(),
}

/// Timestamp queries.
pub struct Queries {
    pub valid_bits: u32,
    /// Whether the context has `GL_GPU_DISJOINT_EXT`.
    pub can_be_disjoint: bool,
    generate: unsafe extern "C" fn(i32, *mut u32),
    delete: unsafe extern "C" fn(i32, *const u32),
    counter: unsafe extern "C" fn(u32, u32),
    get_32: unsafe extern "C" fn(u32, u32, *mut u32),
    get_64: unsafe extern "C" fn(u32, u32, *mut u64),
    get_time: Option<unsafe extern "C" fn(u32, *mut u64)>,
    /// `glBindBuffer` and `glIsBuffer`, if results can go to a buffer.
    query_buffers: Option<(unsafe extern "C" fn(u32, u32), unsafe extern "C" fn(u32) -> u8)>,
}

impl Driver {
    /// # Safety
    /// A context of the library that has `get` is current, now and whenever a method is called.
    pub unsafe fn of_current_context(get: GetProcAddress) -> Option<Self> {
        // SAFETY: each function has its name's signature, and is called only if the context has it.
        unsafe {
            let get_string =
                function::<unsafe extern "C" fn(u32) -> *const c_char>(get, "glGetString")?;
            let get_integer: unsafe extern "C" fn(u32, *mut i32) = function(get, "glGetIntegerv")?;
            let (name, driver) = (text(get_string(RENDERER)), text(get_string(VERSION)));
            let (is_es, version) = (driver.starts_with("OpenGL ES"), parse_version(&driver)?);
            let extensions = if version >= (3, 0) {
                let get_one: unsafe extern "C" fn(u32, i32) -> *const c_char =
                    function(get, "glGetStringi")?;
                let mut count = 0;
                get_integer(NUM_EXTENSIONS, &mut count);
                (0..count).map(|index| text(get_one(EXTENSIONS, index)) + " ").collect()
            } else {
                text(get_string(EXTENSIONS))
            };
            let has =
                |name: &str| extensions.split(' ').any(|it| it.strip_prefix("GL_") == Some(name));
            let mut uuid = [0; 16];
            if has("EXT_memory_object") {
                function::<unsafe extern "C" fn(u32, u32, *mut u8)>(
                    get,
                    "glGetUnsignedBytei_vEXT",
                )?(DEVICE_UUID, 0, uuid.as_mut_ptr());
            }
            let uuid = if uuid == [0; 16] { String::new() } else { Device::format_uuid(uuid) };
            let tells_extents = version >= if is_es { (3, 1) } else { (3, 2) };
            Some(Self {
                queries: Queries::load(get, is_es, version, has),
                has_pixel_buffers: version >= if is_es { (3, 0) } else { (2, 1) },
                pass_stamp_ns: pass_stamp_ns(&name, &text(get_string(VENDOR))),
                is_llvmpipe: name.starts_with("llvmpipe"),
                device: Device { name, driver, uuid, ..Device::default() },
                extent_functions: EXTENT_FUNCTIONS
                    .map(|names| names.map(|name| function(get, name).filter(|_| tells_extents))),
                get_integer,
                get_program: function(get, "glGetProgramiv"),
                flush: function(get, "glFlush")?,
            })
        }
    }

    pub fn clock(&self) -> Clock {
        Clock { period_ns: 1.0, valid_bits: self.queries.as_ref().map_or(64, |it| it.valid_bits) }
    }

    /// A value of the context's state, which it must have.
    pub fn integer(&self, name: u32) -> u32 {
        self.integers(name)[0] as u32
    }

    fn integers(&self, name: u32) -> [i32; 4] {
        let mut values = [0; 4];
        // SAFETY: the context is current, and no value that we ask for has more than four parts.
        unsafe { (self.get_integer)(name, values.as_mut_ptr()) };
        values
    }

    pub fn viewport_size(&self) -> [u32; 2] {
        let [_, _, width, height] = self.integers(VIEWPORT);
        [width as u32, height as u32]
    }

    /// The workgroup of a program that has a compute shader of fixed size.
    pub fn workgroup(&self, program: u32) -> Option<[u32; 3]> {
        let (get, mut is_linked, mut size) = (self.get_program?, 0, [0; 3]);
        // SAFETY: the context is current, and the answers have one and three parts.
        unsafe {
            get(program, LINK_STATUS, &mut is_linked);
            (is_linked != 0).then(|| get(program, COMPUTE_WORK_GROUP_SIZE, size.as_mut_ptr()))?;
        }
        (size[0] > 0).then(|| size.map(|side| side as u32))
    }

    /// A buffer's size or an image's width, if the context can tell. `object` is a name that exists, or
    /// else a target.
    pub fn extent(&self, kind: Type, is_name: bool, object: u32, level: u32) -> Option<u64> {
        type OfLevel = unsafe extern "C" fn(u32, u32, u32, *mut u64);
        type OfObject = unsafe extern "C" fn(u32, u32, *mut u64);
        let address = self.extent_functions[kind as usize][usize::from(is_name)]?;
        let parameter = [BUFFER_SIZE, TEXTURE_WIDTH, RENDERBUFFER_WIDTH][kind as usize];
        let mut extent = 0u64;
        // SAFETY: the context is current, and each function has that signature. On these little-endian
        // processors an answer of 32 bits fills the lower half.
        unsafe {
            if kind == Type::Texture {
                transmute::<usize, OfLevel>(address)(object, level, parameter, &mut extent);
            } else {
                transmute::<usize, OfObject>(address)(object, parameter, &mut extent);
            }
        }
        Some(extent)
    }

    pub fn flush(&self) {
        // SAFETY: the context is current.
        unsafe { (self.flush)() }
    }

    /// Runs `read` with no query buffer bound, which would take our pointers for offsets into itself.
    /// Does nothing if the program's buffer could not be bound again, as another context has deleted it.
    pub fn without_query_buffer(&self, queries: &Queries, read: impl FnOnce()) {
        let bound = queries.query_buffers.map(|it| (it, self.integer(QUERY_BUFFER_BINDING)));
        let Some(((bind, exists), buffer @ 1..)) = bound else { return read() };
        // SAFETY: the context is current, and has this target.
        unsafe {
            if exists(buffer) != 0 {
                bind(QUERY_BUFFER, 0);
                read();
                bind(QUERY_BUFFER, buffer);
            }
        }
    }
}

impl Queries {
    /// # Safety
    /// As [`Driver::of_current_context`].
    unsafe fn load(
        get: GetProcAddress,
        is_es: bool,
        version: (u32, u32),
        has: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        let is_offered = if is_es {
            has("EXT_disjoint_timer_query")
        } else {
            version >= (3, 3) || has("ARB_timer_query")
        };
        let name = |name: &str| format!("{name}{}", if is_es { "EXT" } else { "" });
        let has_get_64 =
            if is_es { version >= (3, 0) } else { version >= (3, 2) || has("ARB_sync") };
        let has_buffers = !is_es
            && (version >= (4, 4)
                || has("ARB_query_buffer_object")
                || has("AMD_query_buffer_object"));
        // SAFETY: each function has its name's signature.
        unsafe {
            let mut valid_bits = 0;
            let get_query =
                function::<unsafe extern "C" fn(u32, u32, *mut u32)>(get, &name("glGetQueryiv"));
            get_query.filter(|_| is_offered)?(TIMESTAMP, QUERY_COUNTER_BITS, &mut valid_bits);
            Some(Self {
                valid_bits: Some(valid_bits).filter(|&bits| bits > 0)?,
                can_be_disjoint: is_es,
                generate: function(get, &name("glGenQueries"))?,
                delete: function(get, &name("glDeleteQueries"))?,
                counter: function(get, &name("glQueryCounter"))?,
                get_32: function(get, &name("glGetQueryObjectuiv"))?,
                get_64: function(get, &name("glGetQueryObjectui64v"))?,
                get_time: function(get, "glGetInteger64v").filter(|_| has_get_64),
                query_buffers: function(get, "glBindBuffer")
                    .zip(function(get, "glIsBuffer"))
                    .filter(|_| has_buffers),
            })
        }
    }

    /// New names. Those that the driver refuses are 0.
    pub fn generate<const N: usize>(&self) -> [u32; N] {
        let mut names = [0; N];
        // SAFETY: the context is current, and the array has that length.
        unsafe { (self.generate)(N as i32, names.as_mut_ptr()) };
        names
    }

    pub fn delete(&self, query: u32) {
        // SAFETY: the context is current.
        unsafe { (self.delete)(1, &query) }
    }

    pub fn stamp(&self, query: u32) {
        // SAFETY: the context is current.
        unsafe { (self.counter)(query, TIMESTAMP) }
    }

    pub fn is_available(&self, query: u32) -> bool {
        let mut answer = 0;
        // SAFETY: the context is current, with no query buffer.
        unsafe { (self.get_32)(query, QUERY_RESULT_AVAILABLE, &mut answer) };
        answer != 0
    }

    /// The result of an available query. A lost context gives none.
    pub fn result(&self, query: u32) -> Option<u64> {
        let mut time = 0;
        // SAFETY: the context is current, with no query buffer.
        unsafe { (self.get_64)(query, QUERY_RESULT, &mut time) };
        (time != 0).then_some(time)
    }

    /// The GPU's clock.
    pub fn now(&self) -> Option<u64> {
        let mut time = 0;
        // SAFETY: the context is current.
        unsafe { self.get_time?(TIMESTAMP, &mut time) };
        (time != 0).then_some(time)
    }
}

fn pass_stamp_ns(renderer: &str, vendor: &str) -> Option<u64> {
    const IMMEDIATE_MODE: [&str; 4] = ["NVIDIA", "AMD", "Radeon", "Intel"];
    if renderer.starts_with("llvmpipe") {
        // It hands all the draws so far to its threads.
        return Some(50_000);
    }
    IMMEDIATE_MODE.iter().any(|it| renderer.contains(it) || vendor.contains(it)).then_some(5_000)
}

/// The first two numbers of a text such as `OpenGL ES 3.2 Mesa 22.3.6`.
fn parse_version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.split(|it: char| !it.is_ascii_digit()).filter(|it| !it.is_empty());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

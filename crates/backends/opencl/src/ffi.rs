//! The part of `CL/cl.h` and `CL/cl_icd.h` that the layer needs.

use std::ffi::c_void;
use std::ptr::null_mut;

/// Any OpenCL object. Its first word points to its driver's dispatch table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Object(pub usize);

impl Object {
    pub const NULL: Self = Self(0);
}

pub const LOADER: &str = "libOpenCL.so.1";

pub const SUCCESS: i32 = 0;
pub const PROFILING_INFO_NOT_AVAILABLE: i32 = -7;
pub const INVALID_VALUE: i32 = -30;
pub const INVALID_OPERATION: i32 = -59;

pub const PLATFORM_VERSION: u32 = 0x0901;
pub const PLATFORM_NAME: u32 = 0x0902;
pub const DEVICE_NAME: u32 = 0x102B;
pub const DRIVER_VERSION: u32 = 0x102D;
pub const DEVICE_PLATFORM: u32 = 0x1031;
pub const DEVICE_UUID: u32 = 0x106A;
pub const CONTEXT_REFERENCE_COUNT: u32 = 0x1080;
pub const QUEUE_DEVICE: u32 = 0x1091;
pub const QUEUE_REFERENCE_COUNT: u32 = 0x1092;
pub const QUEUE_PROPERTIES: u32 = 0x1093;
pub const QUEUE_PROPERTIES_ARRAY: u32 = 0x1098;
pub const ALLOCATION_FAILURE: i32 = -4;
pub const MEMORY_SIZE: u32 = 0x1102;
pub const MEMORY_PARENT: u32 = 0x1107;
pub const IMAGE_ELEMENT_SIZE: u32 = 0x1111;
pub const KERNEL_FUNCTION_NAME: u32 = 0x1190;
pub const EVENT_COMMAND_QUEUE: u32 = 0x11D0;
pub const EVENT_REFERENCE_COUNT: u32 = 0x11D2;
pub const EVENT_STATUS: u32 = 0x11D3;
pub const PROFILING_QUEUED: u32 = 0x1280;
pub const PROFILING_SUBMIT: u32 = 0x1281;
pub const PROFILING_START: u32 = 0x1282;
pub const PROFILING_END: u32 = 0x1283;

pub const QUEUE_OUT_OF_ORDER: u64 = 1;
pub const QUEUE_PROFILING: u64 = 2;
pub const QUEUE_ON_DEVICE: u64 = 4;

/// The length of the dispatch table of OpenCL 3.0.
pub const SLOTS: usize = 149;

/// The slot of a `clGet...Info` function, all of which have one signature.
#[derive(Clone, Copy)]
pub enum Info {
    Platform = 1,
    Device = 3,
    Context = 8,
    Queue = 12,
    Memory = 20,
    Image = 21,
    Kernel = 39,
    Event = 42,
    Profiling = 45,
}

const GET_DEVICE_IDS: usize = 2;
pub const CREATE_CONTEXT_FROM_TYPE: usize = 5;
pub const RELEASE_QUEUE: usize = 11;
const RETAIN_EVENT: usize = 43;
const RELEASE_EVENT: usize = 44;

/// Where a `clGet...Info` function puts its answer.
#[derive(Clone, Copy)]
pub struct Answer {
    pub capacity: usize,
    pub value: *mut c_void,
    pub size: *mut usize,
}

impl Answer {
    /// Answers with `value`, by the rules that all these functions share.
    ///
    /// # Safety
    /// Each pointer is null or writable, `value` for `capacity` bytes.
    pub unsafe fn give<T: Copy>(self, value: &[T]) -> i32 {
        let size = size_of_val(value);
        if !self.value.is_null() && self.capacity < size {
            return INVALID_VALUE;
        }
        // SAFETY: the caller vouches for the pointers, and the room was checked above.
        unsafe {
            if !self.value.is_null() {
                self.value.cast::<u8>().copy_from(value.as_ptr().cast(), size);
            }
            if !self.size.is_null() {
                self.size.write(size);
            }
        }
        SUCCESS
    }

    /// Corrects an answer that has been given.
    ///
    /// # Safety
    /// As [`Self::give`].
    pub unsafe fn amend<T>(self, change: impl FnOnce(T) -> T) {
        if !self.value.is_null() && self.capacity >= size_of::<T>() {
            let value = self.value.cast::<T>();
            // SAFETY: the caller vouches for the pointer, and the room was checked above.
            unsafe { value.write_unaligned(change(value.read_unaligned())) };
        }
    }
}

/// A copy of the functions beneath ours. A slot that the source lacks is zero.
#[derive(Debug)]
pub struct Table(pub [usize; SLOTS]);

impl Table {
    /// Copies a dispatch table.
    ///
    /// # Safety
    /// `table` has at least `len` slots.
    pub unsafe fn copy_of(table: *const usize, len: usize) -> Self {
        let mut slots = [0; SLOTS];
        // SAFETY: both sides have that many slots.
        unsafe { slots.as_mut_ptr().copy_from(table, len.min(SLOTS)) };
        Self(slots)
    }

    /// The function in `slot`.
    ///
    /// # Safety
    /// `F` is that slot's type of function pointer.
    #[inline]
    pub unsafe fn function<F: Copy>(&self, slot: usize) -> Option<F> {
        // SAFETY: the caller names the type, which has the size of an address.
        (self.0[slot] != 0).then(|| unsafe { std::mem::transmute_copy(&self.0[slot]) })
    }

    /// Calls a `clGet...Info` function.
    ///
    /// # Safety
    /// As that function.
    #[inline]
    pub unsafe fn info(&self, info: Info, object: Object, name: u32, answer: Answer) -> i32 {
        type GetInfo = unsafe extern "C" fn(Object, u32, usize, *mut c_void, *mut usize) -> i32;
        // SAFETY: every `Info` slot has this type, and the caller vouches for the arguments.
        unsafe {
            self.function::<GetInfo>(info as usize).map_or(INVALID_OPERATION, |get| {
                get(object, name, answer.capacity, answer.value, answer.size)
            })
        }
    }

    /// A property of fixed size.
    ///
    /// # Safety
    /// `object` is alive, and any bits are a valid `T`.
    #[inline]
    pub unsafe fn get<T: Default>(&self, info: Info, object: Object, name: u32) -> Option<T> {
        let mut value = T::default();
        let answer =
            Answer { capacity: size_of::<T>(), value: (&raw mut value).cast(), size: null_mut() };
        // SAFETY: the answer describes `value`.
        (unsafe { self.info(info, object, name, answer) } == SUCCESS).then_some(value)
    }

    /// A property that is text; empty if the driver has none.
    ///
    /// # Safety
    /// `object` is alive.
    pub unsafe fn text(&self, info: Info, object: Object, name: u32) -> String {
        let mut size = 0;
        let ask_size = Answer { capacity: 0, value: null_mut(), size: &raw mut size };
        // SAFETY: each answer describes a local of the size that it gives.
        let bytes = unsafe {
            self.info(info, object, name, ask_size);
            let mut bytes = vec![0u8; size];
            let value = bytes.as_mut_ptr().cast();
            self.info(info, object, name, Answer { capacity: size, value, size: null_mut() });
            bytes
        };
        String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or(&[])).into_owned()
    }

    /// A device's place among those of its platform.
    ///
    /// # Safety
    /// `device` is alive.
    pub unsafe fn device_index(&self, device: Object) -> Option<usize> {
        type List = unsafe extern "C" fn(Object, u64, u32, *mut Object, *mut u32) -> i32;
        const ALL_TYPES: u64 = 0xFFFF_FFFF;
        let mut all = [Object::NULL; 256];
        // SAFETY: the slot has this type, and the array has the room that is claimed.
        unsafe {
            let platform = self.get(Info::Device, device, DEVICE_PLATFORM)?;
            let list = self.function::<List>(GET_DEVICE_IDS)?;
            list(platform, ALL_TYPES, all.len() as u32, all.as_mut_ptr(), null_mut());
        }
        all.iter().position(|&other| other == device)
    }

    /// # Safety
    /// `event` is alive.
    #[inline]
    pub unsafe fn retain_event(&self, event: Object) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.count_reference(RETAIN_EVENT, event) }
    }

    /// # Safety
    /// The caller owns a reference to `event`.
    #[inline]
    pub unsafe fn release_event(&self, event: Object) {
        // SAFETY: the caller's promise.
        unsafe { self.count_reference(RELEASE_EVENT, event) };
    }

    /// Calls the function in `slot`, which retains or releases.
    ///
    /// # Safety
    /// As that function.
    #[inline]
    pub unsafe fn count_reference(&self, slot: usize, object: Object) -> bool {
        // SAFETY: retaining and releasing have this type, and the caller vouches for the object.
        unsafe {
            self.function::<unsafe extern "C" fn(Object) -> i32>(slot)
                .is_some_and(|count| count(object) == SUCCESS)
        }
    }
}

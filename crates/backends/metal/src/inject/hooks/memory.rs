//! The buffers, textures and heaps that hold a device's memory.
//!
//! Metal may free one on any thread, inside any call. So each carries a small object of ours, which the
//! runtime frees with it. The address of that object is its handle.

use crate::inject::profiler::{Profiler, profiler};
use crate::inject::swizzle::{Hook, Hooks, Id, after, around};
use crate::inject::tag::ObjectTag;
use objc2::rc::Retained;
use objc2::runtime::{AnyClass, AnyObject, ClassBuilder, NSObject, Sel};
use objc2::{ClassType, msg_send, sel};
use objc2_foundation::NSString;
use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use warpglass_recorder::Object;
use warpglass_runtime::guard;
use warpglass_trace::{Heap, MemoryKind};

static MARKER: ObjectTag = ObjectTag::new();

macro_rules! follows_label {
    () => {
        after!(c"setLabel:", |profiler, this: &AnyObject, label: Option<&NSString>| {
            let label = label.map(NSString::to_string).unwrap_or_default();
            objects_of(this).for_each(|object| profiler.memory.name(object, &label))
        })
    };
}

/// Each protocol needs hooks of its own, since a hook knows only a few classes.
macro_rules! resource_hooks {
    ($list:ident) => {
        static $list: &[Hook] = &[
            follows_label!(),
            // Later resources of its heap may then take its bytes.
            after!(c"makeAliasable", |profiler, this: &AnyObject| {
                objects_of(this).skip(1).for_each(|object| profiler.memory.release(object))
            }),
        ];
    };
}

resource_hooks!(OF_BUFFER);
resource_hooks!(OF_TEXTURE);
pub static DATA_BUFFER: Hooks = Hooks::new("MTLResource", &[OF_BUFFER]);
pub static TEXTURE: Hooks = Hooks::new("MTLResource", &[OF_TEXTURE]);
pub static HEAP: Hooks = Hooks::new("MTLHeap", &[OF_HEAP]);

/// A method that makes memory of this kind. If it fails, `$wanted` is the size that it found no room for.
macro_rules! makes {
    ($selector:literal, $kind:ident $(at $offset:ident)?, $wanted:expr $(, $name:ident: $type:ty)*) => {
        around!($selector, |profiler, call, this: &AnyObject $(, $name: $type)*| -> Id {
            let made = call($($name),*);
            // SAFETY: Metal has just made the object, or failed to.
            guard(|| match unsafe { made.as_ref() } {
                Some(made) => add(profiler, this, made, MemoryKind::$kind, None$(.or(Some($offset)))?),
                None => refused(profiler, $wanted),
            });
            made
        })
    };
}

#[rustfmt::skip]
pub static OF_DEVICE: &[Hook] = &[
    makes!(c"newBufferWithLength:options:", Buffer, Some(length), length: usize, options: usize),
    makes!(c"newBufferWithBytes:length:options:", Buffer, Some(length), bytes: *const c_void, length: usize, options: usize),
    // This one and those of textures also fail for reasons other than room.
    makes!(c"newBufferWithBytesNoCopy:length:options:deallocator:", Buffer, None, bytes: *mut c_void, length: usize, options: usize, deallocator: Id),
    makes!(c"newTextureWithDescriptor:", Image, None, descriptor: Id),
    makes!(c"newSharedTextureWithDescriptor:", Image, None, descriptor: Id),
    makes!(c"newHeapWithDescriptor:", Memory, descriptor.map(size), descriptor: Option<&AnyObject>),
];

// Allocators ask a heap until one has room, so its refusal is no failure.
#[rustfmt::skip]
static OF_HEAP: &[Hook] = &[
    makes!(c"newBufferWithLength:options:", Buffer, None, length: usize, options: usize),
    makes!(c"newBufferWithLength:options:offset:", Buffer at offset, None, length: usize, options: usize, offset: usize),
    makes!(c"newTextureWithDescriptor:", Image, None, descriptor: Id),
    makes!(c"newTextureWithDescriptor:offset:", Image at offset, None, descriptor: Id, offset: usize),
    follows_label!(),
];

/// The size of a heap, or of its descriptor.
fn size(heap: &AnyObject) -> usize {
    // SAFETY: both have this getter.
    unsafe { msg_send![heap, size] }
}

fn refused(profiler: &Profiler, wanted: Option<usize>) {
    if let Some(bytes @ 1..) = wanted.filter(|_| !profiler.yields_to_vulkan()) {
        profiler.memory.fail(bytes as u64);
    }
}

/// `maker` is the device or the heap that has made a buffer, a texture or a heap.
fn add(
    profiler: &Profiler,
    maker: &AnyObject,
    made: &AnyObject,
    kind: MemoryKind,
    offset: Option<usize>,
) {
    // Only a placement heap has offsets, so in any other a resource gets a stretch that none has had.
    static OFFSET: AtomicU64 = AtomicU64::new(0);
    let heap = MARKER.get(maker).map(handle);
    if heap.is_none() && profiler.yields_to_vulkan() {
        return;
    }
    let Some(marker) = new_marker() else { return };
    MARKER.set(made, &marker);
    let (hooks, bytes) = match kind {
        MemoryKind::Memory => (&HEAP, size(made)),
        // SAFETY: every resource has this getter.
        _ => (if kind == MemoryKind::Buffer { &DATA_BUFFER } else { &TEXTURE }, unsafe {
            msg_send![made, allocatedSize]
        }),
    };
    hooks.install(made.class());
    let (own, bytes) = (handle(&marker), bytes as u64);
    match heap {
        Some(heap) => {
            profiler.memory.create(kind, own);
            let offset = offset.map_or_else(|| OFFSET.fetch_add(bytes, Relaxed), |it| it as u64);
            profiler.memory.bind(Object::Resource(kind, own), heap.into(), offset, bytes);
        }
        None => profiler.memory.add_as(own, bytes, kind, Heap::Device),
    }
}

fn handle(marker: &AnyObject) -> u64 {
    ptr::from_ref(marker).addr() as u64
}

/// All that a handle may stand for: first memory of its own, then a part of a heap.
fn objects(handle: u64) -> [Object; 3] {
    let in_heap = |kind| Object::Resource(kind, handle);
    [handle.into(), in_heap(MemoryKind::Buffer), in_heap(MemoryKind::Image)]
}

fn objects_of(resource: &AnyObject) -> impl Iterator<Item = Object> {
    MARKER.get(resource).map(handle).into_iter().flat_map(objects)
}

fn new_marker() -> Option<Retained<AnyObject>> {
    static CLASS: OnceLock<Option<&'static AnyClass>> = OnceLock::new();
    let class = (*CLASS.get_or_init(|| {
        let mut builder = ClassBuilder::new(c"WarpglassMemoryMarker", NSObject::class())?;
        // SAFETY: the function has the signature of its selector.
        unsafe { builder.add_method(sel!(dealloc), dealloc as unsafe extern "C-unwind" fn(_, _)) };
        Some(builder.register())
    }))?;
    // SAFETY: the class is an `NSObject`.
    unsafe { msg_send![class, new] }
}

unsafe extern "C-unwind" fn dealloc(this: Id, _: Sel) {
    guard(|| {
        profiler().map(|it| objects(this.addr() as u64).map(|object| it.memory.release(object)))
    });
    // SAFETY: the runtime passes a marker that nothing else can reach now.
    unsafe { msg_send![super(this, NSObject::class()), dealloc] }
}

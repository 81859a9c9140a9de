//! A device's queues, libraries and pipelines.

use super::buffer::{DRAWABLE, QUEUE};
use super::library::LIBRARY;
use crate::autoreleasing;
use crate::inject::names::Named;
use crate::inject::profiler::Profiler;
use crate::inject::swizzle::{Hook, Hooks, Id, around};
use block2::{DynBlock, RcBlock};
use objc2::runtime::{AnyClass, AnyObject};
use warpglass_runtime::guard;
use warpglass_trace::Kind;

const METAL_4: &str = "The program made a Metal 4 queue, whose work is not recorded.";

pub static DEVICE: Hooks = Hooks::new("MTLDevice", &[METHODS, super::memory::OF_DEVICE]);

fn function(profiler: &Profiler, function: &AnyObject) -> &'static Named {
    profiler.names.of_function(function)
}

fn compute(profiler: &Profiler, descriptor: &AnyObject) -> &'static Named {
    profiler.names.of_descriptor(Kind::Dispatch, descriptor)
}

fn render(profiler: &Profiler, descriptor: &AnyObject) -> &'static Named {
    profiler.names.of_descriptor(Kind::Draw, descriptor)
}

fn give(profiler: &Profiler, pipeline: Id, name: Option<&'static Named>) {
    // SAFETY: Metal has just made the pipeline, or failed to.
    guard(|| unsafe { pipeline.as_ref() }.zip(name).map(|it| profiler.names.give(it.0, it.1)));
}

fn hook_queue(queue: Id) {
    // SAFETY: Metal has just made the queue, or failed to.
    unsafe { queue.as_ref() }.map(|queue| QUEUE.install(queue.class()));
    // A program that shows anything has loaded QuartzCore by now.
    AnyClass::get(c"CAMetalDrawable").map(|class| DRAWABLE.install(class));
}

macro_rules! makes_queue {
    ($selector:literal $(, $name:ident: $type:ty)*) => {
        around!($selector, |_, call, this: &AnyObject $(, $name: $type)*| -> Id {
            let queue = call($($name),*);
            guard(|| hook_queue(queue));
            queue
        })
    };
}

fn hook_library(library: Id) {
    // SAFETY: Metal has just made the library, or failed to.
    guard(|| unsafe { library.as_ref() }.map(|library| LIBRARY.install(library.class())));
}

macro_rules! makes_library {
    ($selector:literal $(, $name:ident: $type:ty)*) => {
        around!($selector, |_, call, this: &AnyObject $(, $name: $type)*| -> Id {
            let library = call($($name),*);
            hook_library(library);
            library
        })
    };
}

macro_rules! makes_pipeline {
    ($selector:literal, $naming:ident $(, $name:ident: $type:ty)*) => {
        around!($selector, |profiler, call, this: &AnyObject, source: Option<&AnyObject> $(, $name: $type)*| -> Id {
            let name = source.and_then(|it| guard(|| autoreleasing(|| $naming(profiler, it))));
            let pipeline = call(source $(, $name)*);
            give(profiler, pipeline, name);
            pipeline
        })
    };
}

macro_rules! any_object {
    ($name:ident) => {
        Id
    };
}

/// The pipeline is named just before the program's handler gets it.
macro_rules! makes_pipeline_later {
    ($selector:literal, $naming:ident $(, $name:ident: $type:ty)*; $($other:ident),*) => {{
        type Handler = DynBlock<dyn Fn(Id $(, any_object!($other))*)>;
        around!($selector, |profiler, call, this: &AnyObject, source: Option<&AnyObject> $(, $name: $type)*, handler: *mut Handler| {
            let ours = guard(|| {
                let name = source.map(|source| autoreleasing(|| $naming(profiler, source)));
                // SAFETY: the program passes a block of this type, or nil.
                let theirs = unsafe { RcBlock::copy(handler) }?;
                Some(RcBlock::new(move |pipeline: Id $(, $other: Id)*| {
                    give(profiler, pipeline, name);
                    let _outside = Inside::leave();
                    theirs.call((pipeline, $($other),*));
                }))
            });
            call(source $(, $name)*, ours.as_ref().and_then(Option::as_ref).map_or(handler, RcBlock::as_ptr));
        })
    }};
}

#[rustfmt::skip]
static METHODS: &[Hook] = &[
    makes_queue!(c"newCommandQueue"),
    makes_queue!(c"newCommandQueueWithMaxCommandBufferCount:", count: usize),
    makes_queue!(c"newCommandQueueWithDescriptor:", descriptor: Id),
    around!(c"newMTL4CommandQueue", |profiler, call, this: &AnyObject| -> Id {
        guard(|| profiler.note("metal-4", METAL_4));
        call()
    }),
    around!(c"newMTL4CommandQueueWithDescriptor:error:", |profiler, call, this: &AnyObject, descriptor: Id, error: *mut Id| -> Id {
        guard(|| profiler.note("metal-4", METAL_4));
        call(descriptor, error)
    }),
    makes_library!(c"newDefaultLibrary"),
    makes_library!(c"newDefaultLibraryWithBundle:error:", bundle: Id, error: *mut Id),
    makes_library!(c"newLibraryWithData:error:", data: Id, error: *mut Id),
    makes_library!(c"newLibraryWithFile:error:", path: Id, error: *mut Id),
    makes_library!(c"newLibraryWithURL:error:", url: Id, error: *mut Id),
    makes_library!(c"newLibraryWithSource:options:error:", source: Id, options: Id, error: *mut Id),
    // Apple's headers leave this one out, but its drivers have it, and metal-rs calls it.
    makes_pipeline!(c"newComputePipelineStateWithDescriptor:error:", compute, error: *mut Id),
    makes_pipeline!(c"newComputePipelineStateWithFunction:error:", function, error: *mut Id),
    makes_pipeline!(c"newComputePipelineStateWithFunction:options:reflection:error:", function, options: usize, reflection: *mut Id, error: *mut Id),
    makes_pipeline_later!(c"newComputePipelineStateWithFunction:completionHandler:", function; error),
    makes_pipeline_later!(c"newComputePipelineStateWithFunction:options:completionHandler:", function, options: usize; reflection, error),
    makes_pipeline!(c"newComputePipelineStateWithDescriptor:options:reflection:error:", compute, options: usize, reflection: *mut Id, error: *mut Id),
    makes_pipeline_later!(c"newComputePipelineStateWithDescriptor:options:completionHandler:", compute, options: usize; reflection, error),
    makes_pipeline!(c"newRenderPipelineStateWithDescriptor:error:", render, error: *mut Id),
    makes_pipeline!(c"newRenderPipelineStateWithDescriptor:options:reflection:error:", render, options: usize, reflection: *mut Id, error: *mut Id),
    makes_pipeline_later!(c"newRenderPipelineStateWithDescriptor:completionHandler:", render; error),
    makes_pipeline_later!(c"newRenderPipelineStateWithDescriptor:options:completionHandler:", render, options: usize; reflection, error),
    makes_pipeline!(c"newRenderPipelineStateWithTileDescriptor:options:reflection:error:", render, options: usize, reflection: *mut Id, error: *mut Id),
    makes_pipeline_later!(c"newRenderPipelineStateWithTileDescriptor:options:completionHandler:", render, options: usize; reflection, error),
    makes_pipeline!(c"newRenderPipelineStateWithMeshDescriptor:options:reflection:error:", render, options: usize, reflection: *mut Id, error: *mut Id),
    makes_pipeline_later!(c"newRenderPipelineStateWithMeshDescriptor:options:completionHandler:", render, options: usize; reflection, error),
];

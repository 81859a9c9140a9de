//! GLX and EGL: finding functions, the lives of contexts, and swaps.

use super::{Current, THREAD, Thread};
use crate::context::Context;
use crate::driver::{self, Driver, GetProcAddress};
use crate::functions::{Function, Parameter, Window};
use crate::recorder::{Recorder, SharedContext};
use crate::thunks::{self, Call};
use crate::wine;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::sync::{Arc, Mutex};
use warpglass_capture::Operation;
use warpglass_recorder::frames::Mode;
use warpglass_runtime::library::bytes;
use warpglass_runtime::{PerProcess, guard, lock};
use warpglass_trace::{HostKind, HostNs, Missing};

/// How this thread's context was made current.
#[derive(Clone)]
struct Binding {
    context: SharedContext,
    handle: usize,
    display: usize,
    drawable: usize,
    is_egl: bool,
    get_current: Option<unsafe extern "C" fn() -> usize>,
}

impl Binding {
    /// Closing an X display releases its context behind our back.
    fn is_current(&self) -> bool {
        // SAFETY: the function takes no arguments, and its library stays loaded.
        self.get_current.map(|get| unsafe { get() }) == Some(self.handle)
    }
}

/// Its destructor runs when the thread ends or calls `exit`, before any exit handler of the driver.
struct ThreadBinding(Cell<Option<Binding>>);

thread_local!(static BINDING: ThreadBinding = const { ThreadBinding(Cell::new(None)) });

impl Drop for ThreadBinding {
    fn drop(&mut self) {
        if THREAD.with(|thread| thread.is_inside.get()) {
            Recorder::existing().inspect(|recorder| recorder.session.note_exit_inside_hook());
            return std::mem::forget(self.0.take());
        }
        let Some(binding) = self.0.take() else { return };
        THREAD.with(|thread| {
            let Some(current) = thread.current() else { return std::mem::forget(binding) };
            thread.enter(|| binding.is_current().then(|| current.close()));
            // The program's own exit handlers may still draw, so the main thread keeps its context.
            if warpglass_runtime::thread_id() == std::process::id() {
                std::mem::forget(binding);
            } else {
                thread.current.set(None);
            }
        });
    }
}

fn binding() -> Option<Binding> {
    let copy = |cell: &ThreadBinding| {
        let binding = cell.0.take();
        cell.0.set(binding.clone());
        binding
    };
    BINDING.try_with(copy).ok()?
}

fn set_binding(thread: &Thread, binding: Option<(&'static Recorder, Binding)>) {
    thread.current.set(None);
    let (recorder, binding) = binding.unzip();
    let current = recorder.zip(binding.as_ref()).map(|(recorder, it)| Current {
        recorder,
        context: Arc::as_ptr(&it.context),
        plain_draws: Arc::as_ptr(&lock(&it.context).plain_draws),
    });
    // In an exit handler the thread's storage has gone, and the context is kept for good.
    let mut binding = binding;
    _ = BINDING.try_with(|cell| cell.0.set(binding.take()));
    std::mem::forget(binding);
    thread.current.set(current);
}

/// The swap interval that the program has set for each drawable.
fn modes() -> &'static Mutex<FxHashMap<usize, Mode>> {
    static MODES: PerProcess<Mutex<FxHashMap<usize, Mode>>> = PerProcess::new();
    MODES.get_or_init(Mutex::default)
}

/// # Safety
/// The call's arguments are valid.
#[inline(never)]
pub unsafe fn run(role: Window, call: &Call<'_>, thread: &Thread) -> usize {
    if matches!(role, Window::CreateContext | Window::MakeCurrent | Window::DestroyContext) {
        guard(|| forget_closed_display(thread));
    }
    let (current, display) = (thread.current(), call.word(0));
    let is_bound = |test: &dyn Fn(&Binding) -> bool| {
        guard(|| binding().is_some_and(|it| test(&it))) == Some(true)
    };
    match role {
        // SAFETY: as the caller promises.
        Window::GetProcAddress => unsafe { get_proc_address(call) },
        Window::CreateContext => {
            let (handle, sibling) = (call.pass_on(), call.word_of(Parameter::Context).unwrap_or(0));
            if handle != 0 {
                guard(|| {
                    Recorder::get().map(|recorder| recorder.add_context(handle, display, sibling))
                });
            }
            handle
        }
        Window::MakeCurrent => make_current(call, thread),
        Window::DestroyContext => {
            let handle = call.word(1);
            if is_bound(&|binding| binding.handle == handle) {
                current.inspect(|current| current.close());
            }
            remove_contexts(|other, _| other == handle);
            call.pass_on()
        }
        Window::Terminate => {
            if is_bound(&|binding| binding.is_egl && binding.display == display) {
                current.inspect(|current| current.close());
                // The driver may be unloaded now.
                guard(|| set_binding(thread, None));
            }
            remove_contexts(|_, other| other == display);
            call.pass_on()
        }
        Window::DestroySurface => {
            guard(|| {
                Recorder::existing()?
                    .frames
                    .remove_swapchain((display as u64, call.word(1) as u64));
                lock(modes()).remove(&call.word(1))
            });
            call.pass_on()
        }
        Window::Swap => swap(call, current),
        Window::SwapInterval => {
            guard(|| {
                let drawable =
                    call.word_of(Parameter::Drawable).or_else(|| Some(binding()?.drawable))?;
                let mode = match call.int_of(Parameter::Interval)? as i32 {
                    0 => "immediate",
                    1.. => "fifo",
                    _ => "fifo-relaxed",
                };
                lock(modes()).insert(drawable, Some(mode))
            });
            call.pass_on()
        }
    }
}

/// Lets go of a context that went with its X display. The next context may get the same handle.
fn forget_closed_display(thread: &Thread) {
    let is_gone = |it: Binding| !it.is_egl && it.get_current.is_some() && !it.is_current();
    if let Some(current) = thread.current()
        && binding().is_some_and(is_gone)
    {
        current.always(|context| context.abandon(Missing::Unread));
        set_binding(thread, None);
    }
}

fn remove_contexts(are_gone: impl Fn(usize, usize) -> bool) {
    guard(|| Recorder::existing().map(|recorder| recorder.remove_contexts(are_gone)));
}

/// # Safety
/// The call's argument is null or a C string.
pub unsafe fn get_proc_address(call: &Call<'_>) -> usize {
    let address = call.pass_on();
    // SAFETY: as the caller promises.
    let function = Function::named(unsafe { bytes(call.word(0) as *const _) });
    let wrap = |function| guard(|| thunks::wrap(function, address, call.get_proc_address()));
    function.and_then(wrap).unwrap_or(address)
}

fn make_current(call: &Call<'_>, thread: &Thread) -> usize {
    let (handle, is_egl) = (call.word_of(Parameter::Context).unwrap_or(0), call.function.is_egl());
    let (display, drawable) = (call.word(0), call.word_of(Parameter::Drawable).unwrap_or(0));
    let old = thread.current().and_then(|_| guard(binding)?);
    // One window system cannot release the other's context.
    if handle == 0 && old.as_ref().is_some_and(|old| old.is_egl != is_egl) {
        return call.pass_on();
    }
    if let Some(current) = thread.current() {
        current.always(|context| leave(context, old.as_ref().filter(|old| old.handle != handle)));
    }
    let result = call.pass_on();
    if result as u32 == 0 {
        return result;
    }
    guard(|| {
        // SAFETY: the address is 0, or that of the `GetProcAddress` of the library that was called.
        let get = unsafe {
            std::mem::transmute::<usize, Option<GetProcAddress>>(call.get_proc_address())
        };
        let new = get.filter(|_| handle != 0).and_then(|get| {
            let recorder = Recorder::get()?;
            // A context that was destroyed while current is in no table.
            if let Some(old) = old.as_ref().filter(|old| old.handle == handle) {
                return Some((recorder, Binding { drawable, ..old.clone() }));
            }
            // SAFETY: the context is current, and is so whenever a hook uses its driver.
            let context =
                recorder.context(handle, display, || unsafe { Driver::of_current_context(get) })?;
            let name = if is_egl { "eglGetCurrentContext" } else { "glXGetCurrentContext" };
            // SAFETY: that is the function's signature.
            let get_current = unsafe { driver::function(get, name) };
            Some((recorder, Binding { context, handle, display, drawable, is_egl, get_current }))
        });
        if let Some((recorder, binding)) = new.as_ref().filter(|_| drawable != 0) {
            let context = &mut *lock(&binding.context);
            if context.viewport == [0; 2] && context.primitive.is_none() {
                context.viewport = context.driver.viewport_size();
                context.tested_on = wine::is_driver_test(context.viewport).then_some(drawable);
            }
            context.tested_on.take_if(|tested_on| *tested_on != drawable);
            if context.tested_on.is_none() {
                recorder.frames.add_swapchain(
                    (display as u64, drawable as u64),
                    drawable as u64,
                    None,
                );
            }
        }
        set_binding(thread, new);
    });
    result
}

/// Comes before the context gets another drawable, or is `released`.
fn leave(context: &mut Context, released: Option<&Binding>) {
    context.before_flush();
    let Some(binding) = released else { return };
    // A release flushes anyway.
    context.poll(true);
    context.close();
    if !context.recorder.is_known(binding.handle) {
        context.abandon(Missing::Unread);
    }
}

fn swap(call: &Call<'_>, current: Option<Current>) -> usize {
    let end_work = |context: &mut Context| {
        context.before_flush();
        context.tested_on = None;
        context.queue()
    };
    let queue = current.and_then(|current| current.always(end_work));
    let (window, start) = ((call.word(0) as u64, call.word(1) as u64), HostNs::now());
    let result = call.pass_on();
    guard(|| {
        let recorder = Recorder::existing()?;
        recorder.add_call(HostKind::Wait, call.function.name, start);
        if !call.function.is_egl() || result as u32 != 0 {
            let mode = lock(modes()).get(&call.word(1)).copied().flatten();
            recorder.add_frame(window, mode, queue, start);
        }
        current.and_then(|current| current.with(|context| context.poll(true)));
        recorder.monitor.inspect(|monitor| monitor.observe(Operation::Present));
        recorder.session.after_call();
        Some(())
    });
    result
}

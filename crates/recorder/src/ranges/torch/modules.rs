//! Finding the `nn.Module` that is running on this thread, and naming it.
//!
//! It is the `self` of the innermost frame of `Module.__call__`. Hooks could tell too, but they change
//! what `torch.compile` does. This runs no Python code, and keeps no module alive. It does take Python's
//! lock, as any operator may for a subclass of tensors.

use super::python_api::{Api, Interpreter, Object};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::sync::{Mutex, OnceLock};
use warpglass_runtime::PerProcess;

/// Paths are never freed. A module whose path would pass these limits goes by that of its parent.
const MAX_PATH_BYTES: usize = 1024;
const MAX_BYTES_OF_PATHS: usize = 8 << 20;

/// The most outermost modules of one class that are told apart.
const MAX_NUMBER: usize = 256;

static API: OnceLock<Option<Api>> = OnceLock::new();

#[derive(Default)]
pub struct Modules {
    /// The code of `Module.__call__`.
    call: Option<Object>,
    /// By its address, a weak reference to each module, and its path.
    known: FxHashMap<usize, (Object, &'static str)>,
    /// How many of those were alive when they were last counted.
    alive: usize,
    /// The address of the outermost module that last had each name.
    roots: FxHashMap<&'static str, usize>,
    paths: FxHashSet<&'static str>,
    path_bytes: usize,
}

impl Modules {
    pub fn prepare() {
        API.get_or_init(Api::find);
    }

    /// The path of the innermost module that this thread is in.
    pub fn running() -> Option<&'static str> {
        static MODULES: PerProcess<Mutex<Modules>> = PerProcess::new();
        let python = Interpreter::lock(API.get()?.as_ref()?)?;
        // A collection of garbage may run any code while this is held, so nobody waits for it.
        let mut modules = MODULES.get_or_init(Mutex::default).try_lock().ok()?;
        modules.innermost(&python)
    }

    fn innermost(&mut self, python: &Interpreter) -> Option<&'static str> {
        let mut frame = Some(python.frame()?);
        if self.call.is_none() {
            let class =
                python.imported()?.item(c"torch.nn.modules.module")?.attribute(c"Module")?;
            // Tracers replace `__call__` for a while, so it is found by its other name.
            let method =
                class.attribute(c"_wrapped_call_impl").or_else(|| class.attribute(c"_call_impl"));
            self.call = method?.attribute(c"__code__");
        }
        let (call, mut new, mut path) = (self.call.as_ref()?.address(), Vec::new(), None);
        while let Some(inner) = frame.take().filter(|_| path.is_none()) {
            // SAFETY: it came from the interpreter as a frame.
            let [code, outer] = unsafe { inner.code_and_outer_frame() };
            if code?.address() == call {
                let module = inner.attribute(c"f_locals")?.item(c"self")?;
                path = self.path_at(module.address());
                new.extend(path.is_none().then_some(module));
            }
            frame = outer;
        }
        // Naming a module names all its descendants, so few of these are still new in their turn.
        new.into_iter().rev().fold(path, |caller, module| {
            self.path_at(module.address()).or_else(|| self.name(module, caller)).or(caller)
        })
    }

    /// The path of the module at this address, unless it is new or has died.
    fn path_at(&self, address: usize) -> Option<&'static str> {
        let (reference, path) = self.known.get(&address)?;
        (reference.call()?.address() == address).then_some(path)
    }

    /// Names a module that is no descendant of any that has run, and its own descendants.
    #[cold]
    fn name(&mut self, module: Object, caller: Option<&str>) -> Option<&'static str> {
        self.forget_the_dead();
        let class = module.class()?.attribute(c"__name__")?.text()?.replace('.', "_");
        let path = match caller {
            Some(caller) => self.keep(format!("{caller}.{class}"))?,
            None => self.name_root(&class, module.address())?,
        };
        let mut seen = FxHashSet::from_iter([module.address()]);
        let mut waiting = VecDeque::from([(module, path)]);
        while let Some((module, path)) = waiting.pop_front() {
            let Some(reference) = module.weak_reference() else { continue };
            // A module that is made on the fly does not take others from the model that owns them.
            if caller.is_some() && self.path_at(module.address()).is_some() {
                continue;
            }
            self.known.insert(module.address(), (reference, path));
            let children = module.own_attributes().and_then(|own| own.item(c"_modules"));
            for (name, child) in children.iter().flat_map(Object::items) {
                if seen.insert(child.address()) {
                    let own = name.text().and_then(|name| self.keep(format!("{path}.{name}")));
                    waiting.push_back((child, own.unwrap_or(path)));
                }
            }
        }
        Some(path)
    }

    /// The name of a class, with a number if an earlier module of that name is still alive.
    fn name_root(&mut self, class: &str, address: usize) -> Option<&'static str> {
        let is_free = |name: &String| {
            self.roots.get(name.as_str()).and_then(|&holder| self.path_at(holder)) != Some(name)
        };
        let mut names =
            [class.to_owned()].into_iter().chain((2..MAX_NUMBER).map(|n| format!("{class}#{n}")));
        let name = names.find(is_free).unwrap_or_else(|| format!("{class}#{MAX_NUMBER}+"));
        let name = self.keep(name)?;
        self.roots.insert(name, address);
        Some(name)
    }

    fn keep(&mut self, path: String) -> Option<&'static str> {
        self.paths.get(path.as_str()).copied().or_else(|| {
            (path.len() <= MAX_PATH_BYTES && self.path_bytes < MAX_BYTES_OF_PATHS).then(|| {
                let path: &str = Box::leak(path.into_boxed_str());
                self.path_bytes += path.len();
                self.paths.insert(path);
                path
            })
        })
    }

    fn forget_the_dead(&mut self) {
        if self.known.len() > 2 * self.alive {
            self.known.retain(|&address, (reference, _)| {
                reference.call().is_some_and(|module| module.address() == address)
            });
            self.alive = self.known.len();
        }
    }
}

//! Giving modules their paths. This runs no Python code, and keeps no module alive.

use super::python_api::Object;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Mutex;
use warpglass_runtime::lock;

/// Paths are never freed. A module whose path would pass these limits goes by that of its parent.
const MAX_PATH_BYTES: usize = 1024;
const MAX_BYTES_OF_PATHS: usize = 8 << 20;

/// The most outermost modules of one class that are told apart.
const MAX_NUMBER: usize = 256;

/// By its address, a weak reference to each module, and its path. Reading needs no lock of Python's.
#[derive(Default)]
pub struct Known(Mutex<FxHashMap<usize, (Object, &'static str)>>);

impl Known {
    /// The path of the module at this address, unless it is new or has died.
    pub fn path_at(&self, address: usize) -> Option<&'static str> {
        lock(&self.0).get(&address).filter(|it| is_alive(address, &it.0)).map(|it| it.1)
    }
}

fn is_alive(address: usize, reference: &Object) -> bool {
    // SAFETY: only weak references are kept, and only in a Python whose frames can be read.
    unsafe { reference.referent() == address }
}

/// Use it only under Python's lock.
#[derive(Default)]
pub struct Names {
    /// How many known modules were alive when they were last counted.
    alive: usize,
    /// The address of the outermost module that last had each name.
    roots: FxHashMap<&'static str, usize>,
    paths: FxHashSet<&'static str>,
    path_bytes: usize,
}

impl Names {
    /// Names the new modules that are being called. `stack` lists, outermost first, the modules that are
    /// some function's first argument, each with whether that function is `__call__`.
    pub fn name_all(&mut self, known: &Known, stack: &[(Object, bool)]) {
        self.forget_the_dead(known);
        let (mut caller, path_of) = (None, |module: &Object| known.path_at(module.address()));
        for (depth, (module, _)) in stack.iter().enumerate().filter(|(_, it)| it.1) {
            if path_of(module).is_none() {
                // A model may be entered by another method, such as `training_step` or `encode`.
                let holds = |outer: &&Object| {
                    path_of(outer).is_none()
                        && descendants(outer)
                            .iter()
                            .any(|it| it.module.address() == module.address())
                };
                let model = stack[..depth].iter().map(|it| &it.0).find(holds);
                self.name(known, model.unwrap_or(module), caller);
            }
            caller = path_of(module).or(caller);
        }
    }

    /// Names a module that is no descendant of any that has run, and its own descendants.
    fn name(&mut self, known: &Known, module: &Object, caller: Option<&'static str>) -> Option<()> {
        let class = module.class()?.attribute(c"__name__")?.text()?.replace('.', "_");
        let own = match caller {
            Some(caller) => self.keep(format!("{caller}.{class}")).unwrap_or(caller),
            None => self.name_root(known, &class, module.address())?,
        };
        let mut paths = Vec::new();
        for Descendant { module, parent } in descendants(module) {
            let path = parent.map_or(own, |(parent, name)| {
                let parent = paths[parent];
                self.keep(format!("{parent}.{name}")).unwrap_or(parent)
            });
            paths.push(path);
            // A module that is made on the fly does not take others from the model that owns them.
            if caller.is_none() || known.path_at(module.address()).is_none() {
                let entry = module.weak_reference().map(|reference| (reference, path));
                lock(&known.0).extend(entry.map(|entry| (module.address(), entry)));
            }
        }
        Some(())
    }

    /// The name of a class, with a number if an earlier module of that name is still alive.
    fn name_root(&mut self, known: &Known, class: &str, address: usize) -> Option<&'static str> {
        let is_free = |name: &String| {
            self.roots.get(name.as_str()).and_then(|&holder| known.path_at(holder)) != Some(name)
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

    fn forget_the_dead(&mut self, known: &Known) {
        let mut known = lock(&known.0);
        if known.len() > 2 * self.alive {
            known.retain(|&address, (reference, _)| is_alive(address, reference));
            self.alive = known.len();
        }
    }
}

struct Descendant {
    module: Object,
    /// The position of its parent in the list, and that one's name for it.
    parent: Option<(usize, String)>,
}

/// A module and all below it, each once and after its parent.
fn descendants(root: &Object) -> Vec<Descendant> {
    let mut seen = FxHashSet::from_iter([root.address()]);
    let (mut all, mut parent) = (vec![Descendant { module: root.clone(), parent: None }], 0);
    while let Some(Descendant { module, .. }) = all.get(parent) {
        let children = module.own_attributes().and_then(|own| own.item(c"_modules"));
        for (name, module) in children.iter().flat_map(Object::items) {
            let name = name.text().filter(|_| seen.insert(module.address()));
            all.extend(name.map(|name| Descendant { module, parent: Some((parent, name)) }));
        }
        parent += 1;
    }
    all
}

//! The kernels that have been defined, and the names of passes.

use crate::log::Pass;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};
use warpglass_runtime::lock;
use warpglass_trace::{Kernel, KernelId, Kind, NameSource, Stream};

/// The most names of passes, so that labels which hold a frame number cannot fill memory.
const MAX_PASS_NAMES: usize = 4096;
/// Passes of one name are numbered up to this, and the rest share the last row.
const MAX_NUMBER: usize = 32;

pub struct Names {
    stream: &'static Stream,
    defined: Mutex<FxHashMap<KernelId, Arc<str>>>,
}

impl Names {
    pub fn new(stream: &'static Stream) -> Self {
        Self { stream, defined: Mutex::default() }
    }

    pub fn define(&self, kernel: Kernel) -> KernelId {
        let name = kernel.name.as_str().into();
        let id = self.stream.kernel(kernel);
        lock(&self.defined).insert(id, name);
        id
    }

    pub fn of(&self, kernel: KernelId) -> Arc<str> {
        lock(&self.defined).get(&kernel).cloned().unwrap_or_default()
    }
}

/// The passes of one context.
#[derive(Default)]
pub struct PassNames {
    labelled: FxHashMap<Box<str>, Numbered>,
    unlabelled: FxHashMap<([u32; 2], KernelId), Numbered>,
    overflow: Option<KernelId>,
}

/// The passes that would share a name.
#[derive(Default)]
struct Numbered {
    /// Their framebuffers, in the order in which `frame` has drawn to them.
    framebuffers: Vec<u32>,
    frame: Option<u64>,
    kernels: Vec<KernelId>,
}

impl PassNames {
    /// The kernel of a pass, which the debug `group` may wrap.
    pub fn kernel(
        &mut self,
        names: &Names,
        pass: &Pass,
        group: Option<&str>,
        frame: Option<u64>,
    ) -> KernelId {
        self.numbered(names, pass, group, |numbered| {
            if std::mem::replace(&mut numbered.frame, frame) != frame {
                numbered.framebuffers.clear();
            }
            let framebuffers = &mut numbered.framebuffers;
            framebuffers.iter().position(|&it| it == pass.framebuffer).unwrap_or_else(|| {
                framebuffers.truncate(MAX_NUMBER - 1);
                framebuffers.push(pass.framebuffer);
                framebuffers.len() - 1
            })
        })
    }

    /// A kernel for a pass whose place in its frame and its group is not known yet.
    pub fn provisional(&mut self, names: &Names, pass: &Pass) -> KernelId {
        self.numbered(names, pass, None, |_| 0)
    }

    fn numbered(
        &mut self,
        names: &Names,
        pass: &Pass,
        group: Option<&str>,
        index: impl FnOnce(&mut Numbered) -> usize,
    ) -> KernelId {
        let has_room = |label: &&str| {
            self.labelled.len() < MAX_PASS_NAMES || self.labelled.contains_key(*label)
        };
        let (label, key) =
            (pass.label.as_deref().or(group).filter(has_room), (pass.size, pass.first_program));
        let numbered = match label {
            Some(label) => self.labelled.entry(label.into()).or_default(),
            None if self.unlabelled.len() < MAX_PASS_NAMES
                || self.unlabelled.contains_key(&key) =>
            {
                self.unlabelled.entry(key).or_default()
            }
            None => {
                let define =
                    || names.define(Kernel::new(Kind::Pass, "other passes", NameSource::Command));
                return *self.overflow.get_or_insert_with(define);
            }
        };
        let index = index(numbered);
        while numbered.kernels.len() <= index {
            let [width, height] = pass.size;
            let (mut name, source) = match label {
                Some(label) if pass.label.is_some() => (label.to_owned(), NameSource::Object),
                Some(label) => (label.to_owned(), NameSource::Label),
                None => (
                    format!("{width}x{height} pass: {}", names.of(pass.first_program)),
                    NameSource::Command,
                ),
            };
            if !numbered.kernels.is_empty() {
                name += &format!(" #{}", numbered.kernels.len() + 1);
            }
            numbered.kernels.push(names.define(Kernel::new(Kind::Pass, name, source)));
        }
        numbered.kernels[index]
    }
}

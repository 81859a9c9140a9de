//! Shaders, programs and pipelines, and the kernels that stand for them.
//!
//! They are followed through the program's calls. Asking the driver would make it finish compiling.

use crate::context::Context;
use crate::sources;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use warpglass_runtime::lock;
use warpglass_trace::{Kernel, KernelId, Kind, NameSource};

const COMPUTE_SHADER: u32 = 0x91B9;
/// Each stage's type, its bit for `glUseProgramStages` and its name, in the order of the pipeline.
const STAGES: [(u32, u32, &str); 8] = [
    (0x955A, 0x80, "task"),
    (0x9559, 0x40, "mesh"),
    (0x8B31, 0x01, "vertex"),
    (0x8E88, 0x08, "tessellation control"),
    (0x8E87, 0x10, "tessellation evaluation"),
    (0x8DD9, 0x04, "geometry"),
    (0x8B30, 0x02, "fragment"),
    (COMPUTE_SHADER, 0x20, "compute"),
];

/// A deleted object lives on while it is attached or in use, so this many are remembered.
const DELETED_KEPT: usize = 4096;

/// The shaders and programs of a share group, which have one set of names.
#[derive(Default)]
pub struct Programs {
    table: Mutex<Table>,
    /// Grows whenever a program's kernel may have changed.
    version: AtomicU32,
}

#[derive(Default)]
struct Table {
    objects: FxHashMap<u32, Object>,
    deleted: VecDeque<u32>,
}

/// A shader or a program.
#[derive(Clone, Default)]
pub struct Object {
    pub label: Option<String>,
    /// A shader's type.
    pub stage: u32,
    /// A checksum of a shader's code, or of the code of a program as it was linked.
    pub hash: u32,
    /// Whether it is a compute shader whose workgroup is given with each dispatch, or has one.
    pub has_variable_size: bool,
    pub attached: Vec<u32>,
    /// What a program had when it was linked: its shaders' labels, and whether it may be for compute.
    pub shader_labels: Vec<String>,
    pub may_compute: bool,
    /// Under `--lines`, a shader's type and text, or those of the shaders that a program was linked from.
    sources: Vec<(u32, Arc<[u8]>)>,
    is_deleted: bool,
}

impl Object {
    /// Takes a shader's code, which comes in parts.
    pub fn set_code<'a>(&mut self, parts: impl IntoIterator<Item = &'a [u8]>) {
        const VARIABLE: &[u8] = b"local_size_variable";
        let mut hasher = crc32fast::Hasher::new();
        (self.has_variable_size, self.sources) = Default::default();
        for part in parts {
            hasher.update(part);
            self.has_variable_size |= self.stage == COMPUTE_SHADER
                && part.windows(VARIABLE.len()).any(|it| it == VARIABLE);
        }
        self.hash = hasher.finalize();
    }

    /// As [`Self::set_code`], for GLSL.
    pub fn set_source<'a>(&mut self, parts: impl Iterator<Item = &'a [u8]>, is_kept: bool) {
        let parts = Vec::from_iter(parts);
        self.set_code(parts.iter().copied());
        self.sources.extend(is_kept.then(|| (self.stage, parts.concat().into())));
    }

    /// Makes this program the result of linking `shaders`.
    pub fn link(&mut self, mut shaders: Vec<Self>) {
        shaders
            .sort_by_key(|it| (STAGES.iter().position(|&(stage, ..)| stage == it.stage), it.hash));
        self.hash = combined(shaders.iter().map(|shader| shader.hash));
        self.may_compute = shaders.iter().any(|shader| shader.stage == COMPUTE_SHADER);
        self.has_variable_size = shaders.iter().any(|shader| shader.has_variable_size);
        self.sources = shaders.iter().flat_map(|shader| shader.sources.clone()).collect();
        self.shader_labels = shaders.into_iter().filter_map(|shader| shader.label).collect();
    }
}

fn stage_name(stage: u32) -> &'static str {
    STAGES.iter().find(|known| known.0 == stage).map_or("unknown", |known| known.2)
}

fn combined(hashes: impl Iterator<Item = u32>) -> u32 {
    crc32fast::hash(&Vec::from_iter(hashes.flat_map(u32::to_be_bytes)))
}

impl Programs {
    #[inline]
    pub fn version(&self) -> u32 {
        self.version.load(Relaxed)
    }

    pub fn create(&self, name: u32, object: Object) {
        lock(&self.table).objects.insert(name, object);
        self.version.fetch_add(1, Relaxed);
    }

    pub fn create_shader(&self, name: u32, stage: u32) {
        lock(&self.table).objects.insert(name, Object { stage, ..Object::default() });
    }

    /// Changes an object, if there is one of that name.
    pub fn edit(&self, name: u32, edit: impl FnOnce(&mut Object)) {
        lock(&self.table).objects.get_mut(&name).map(edit);
        self.version.fetch_add(1, Relaxed);
    }

    pub fn link(&self, name: u32) {
        let attached = self.get(name).map(|program| program.attached).unwrap_or_default();
        let shaders = attached.into_iter().filter_map(|shader| self.get(shader)).collect();
        self.edit(name, |program| program.link(shaders));
    }

    pub fn delete(&self, name: u32) {
        let Table { objects, deleted } = &mut *lock(&self.table);
        objects.entry(name).and_modify(|object| object.is_deleted = true);
        deleted.push_back(name);
        if deleted.len() > DELETED_KEPT
            && let Some(oldest) = deleted.pop_front()
            && objects.get(&oldest).is_some_and(|object| object.is_deleted)
        {
            objects.remove(&oldest);
        }
    }

    fn get(&self, name: u32) -> Option<Object> {
        lock(&self.table).objects.get(&name).cloned()
    }
}

/// A program pipeline, which belongs to one context.
#[derive(Default)]
pub struct Pipeline {
    pub label: Option<String>,
    programs: [u32; STAGES.len()],
}

impl Pipeline {
    pub fn use_stages(&mut self, bits: u32, program: u32) {
        let stages = self.programs.iter_mut().zip(STAGES);
        stages.filter(|(_, (_, bit, _))| bits & bit != 0).for_each(|(slot, _)| *slot = program);
    }
}

/// A kernel, and its workgroup if it is for compute.
pub type Bound = (KernelId, Option<[u32; 3]>);

/// The programs that a context uses.
#[derive(Default)]
pub struct Bindings {
    pub program: u32,
    pub pipeline: u32,
    pipelines: FxHashMap<u32, Pipeline>,
    /// By program, pipeline and kind, as of a version of [`Programs`].
    kernels: FxHashMap<(u32, u32, Kind), Bound>,
    version: u32,
    /// The kernels of commands that run no program, by the address of their name.
    commands: FxHashMap<usize, KernelId>,
}

impl Bindings {
    /// The context's pipelines, to be changed.
    pub fn pipelines(&mut self) -> &mut FxHashMap<u32, Pipeline> {
        self.kernels.retain(|&(_, pipeline, _), _| pipeline == 0);
        &mut self.pipelines
    }
}

impl Context {
    /// The kernel that a draw or a dispatch would run now.
    #[inline]
    pub fn bound(&mut self, kind: Kind) -> Bound {
        let (bindings, version) = (&mut self.bindings, self.shared.programs.version());
        if std::mem::replace(&mut bindings.version, version) != version {
            bindings.kernels.clear();
        }
        let key =
            (bindings.program, if bindings.program == 0 { bindings.pipeline } else { 0 }, kind);
        bindings.kernels.get(&key).copied().unwrap_or_else(|| {
            let bound = self.define(key);
            self.bindings.kernels.insert(key, bound);
            bound
        })
    }

    #[cold]
    fn define(&self, (program, pipeline, kind): (u32, u32, Kind)) -> Bound {
        let pipeline = self.bindings.pipelines.get(&pipeline);
        let mut names = pipeline.map_or(vec![program], |pipeline| {
            let (graphics, compute) = pipeline.programs.split_at(STAGES.len() - 1);
            if kind == Kind::Dispatch { compute } else { graphics }.to_vec()
        });
        names.retain(|&name| name != 0);
        names.dedup();
        let programs: Vec<_> =
            names.iter().filter_map(|&name| self.shared.programs.get(name)).collect();
        let can_be_asked =
            |it: &&Object| kind == Kind::Dispatch && it.may_compute && !it.has_variable_size;
        let block =
            programs.first().filter(can_be_asked).and_then(|_| self.driver.workgroup(names[0]));

        let hash = format!("{:08x}", combined(programs.iter().map(|program| program.hash)));
        let join = |labels: Vec<&str>| Some(labels.join(" + ")).filter(|name| !name.is_empty());
        let own = || join(programs.iter().filter_map(|it| it.label.as_deref()).collect());
        let of_shaders =
            || join(programs.iter().flat_map(|it| &it.shader_labels).map(String::as_str).collect());
        let (name, name_source) =
            if let Some(label) = pipeline.and_then(|it| it.label.clone()).or_else(own) {
                (label, NameSource::Object)
            } else if let Some(labels) = of_shaders() {
                (labels, NameSource::Module)
            } else if programs.is_empty() {
                (
                    if names.is_empty() { "fixed function" } else { "unknown program" }.to_owned(),
                    NameSource::Command,
                )
            } else {
                let size = block.map(|[x, y, z]| format!(" ({x}x{y}x{z})")).unwrap_or_default();
                (format!("program {hash}{size}"), NameSource::Hash)
            };
        let variant = if programs.is_empty() { String::new() } else { hash };
        let mut kernel = Kernel { variant, ..Kernel::new(kind, name, name_source) };
        let texts = programs.iter().flat_map(|program| &program.sources);
        sources::write(
            self.recorder,
            &mut kernel,
            texts.map(|(stage, text)| (stage_name(*stage), &**text)),
        );
        (self.recorder.names.define(kernel), block)
    }

    /// The kernel of a copy or a clear, which goes by its function.
    pub fn command_kernel(&mut self, kind: Kind, function: &'static str) -> KernelId {
        let define =
            || self.recorder.names.define(Kernel::new(kind, function, NameSource::Command));
        *self.bindings.commands.entry(function.as_ptr().addr()).or_insert_with(define)
    }
}

//! The buffers, textures and renderbuffers of a share group, at the sizes that the program asked for.

use crate::driver::Driver;
use crate::formats::{pixel_bytes, stored_bytes};
use crate::functions::Parameter;
use crate::thunks::Call;
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use warpglass_recorder::Allocations;
use warpglass_runtime::{Session, lock};
use warpglass_trace::{Heap, MemoryKind};

/// From this size on, the driver is asked whether it has made the storage.
const CHECKED_BYTES: u64 = 64 << 20;

const TEXTURE_3D: u32 = 0x806F;
const TEXTURE_1D_ARRAY: u32 = 0x8C18;
const TEXTURE_CUBE_MAP: u32 = 0x8513;
const CUBE_FACES: std::ops::RangeInclusive<u32> = 0x8515..=0x851A;

/// Each type of object has names of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Buffer,
    Texture,
    Renderbuffer,
}

/// A texture's face and level.
type Image = (u32, u32);

pub struct Memory {
    allocations: Allocations,
    objects: Mutex<FxHashMap<u64, Object>>,
}

/// A label may come before the storage, and outlasts it.
#[derive(Default)]
struct Object {
    label: String,
    bytes: u64,
    /// Of a texture whose storage may be given by a call that has no target.
    target: Option<u32>,
    /// Of a texture that is given image by image.
    images: FxHashMap<Image, u64>,
}

impl Memory {
    pub fn new(session: &'static Session) -> Self {
        Self { allocations: Allocations::new(session), objects: Mutex::default() }
    }

    /// Counts the storage that `call` has given to a buffer or a renderbuffer, or to all of a texture.
    /// Gives its size if the driver has refused it.
    pub fn set_storage(&self, driver: &Driver, kind: Type, call: &Call<'_>) -> Option<u64> {
        let created_as =
            || lock(&self.objects).get(&key(kind, call.int_of(Parameter::Object)?))?.target;
        let bytes = match kind {
            Type::Buffer => transferred_bytes(call),
            _ => storage_bytes(call, call.int_of(Parameter::Target).or_else(created_as)),
        };
        self.resize(driver, kind, call, bytes?, |_, bytes| bytes)
    }

    /// Notes the target of new textures, if their size depends on it.
    pub fn create_textures(&self, target: u32, names: &[u32]) {
        if [TEXTURE_3D, TEXTURE_1D_ARRAY, TEXTURE_CUBE_MAP].contains(&target) {
            let mut objects = lock(&self.objects);
            for &name in names {
                objects.entry(key(Type::Texture, name)).or_default().target = Some(target);
            }
        }
    }

    /// As [`Self::set_storage`], for one image of a texture.
    pub fn set_image(&self, driver: &Driver, call: &Call<'_>) -> Option<u64> {
        let bytes = storage_bytes(call, call.int_of(Parameter::Target))
            .or_else(|| transferred_bytes(call))?;
        let place = [Parameter::Target, Parameter::Level].map(|it| call.int_of(it).unwrap_or(0));
        self.resize(driver, Type::Texture, call, bytes, |texture, bytes| {
            texture.images.insert(place.into(), bytes);
            texture.images.values().fold(0, |all, &one| one.saturating_add(all))
        })
    }

    fn resize(
        &self,
        driver: &Driver,
        kind: Type,
        call: &Call<'_>,
        asked: u64,
        total: impl FnOnce(&mut Object, u64) -> u64,
    ) -> Option<u64> {
        let name = object(driver, call).filter(|&name| name != 0 || kind == Type::Texture)?;
        if asked >= CHECKED_BYTES && driver.is_refused(kind, call) {
            return Some(asked);
        }
        let mut objects = lock(&self.objects);
        let object = objects.entry(key(kind, name)).or_default();
        let bytes = total(object, asked);
        // Programs give a buffer new storage of the same size in every frame.
        if std::mem::replace(&mut object.bytes, bytes) != bytes {
            let described =
                if kind == Type::Buffer { MemoryKind::Buffer } else { MemoryKind::Image };
            self.allocations.add_named(
                key(kind, name),
                bytes,
                described,
                Heap::Device,
                &object.label,
            );
        }
        None
    }

    pub fn set_label(&self, kind: Type, name: u32, label: String) {
        self.allocations.name(key(kind, name), &label);
        lock(&self.objects).entry(key(kind, name)).or_default().label = label;
    }

    /// Records that there was no room for so many bytes.
    pub fn fail(&self, bytes: u64) {
        self.allocations.fail(bytes);
    }

    pub fn delete(&self, kind: Type, name: u32) {
        lock(&self.objects).remove(&key(kind, name));
        self.allocations.release(key(kind, name));
    }
}

fn key(kind: Type, name: u32) -> u64 {
    (kind as u64) << 32 | u64::from(name)
}

impl Driver {
    /// Whether the object that `call` was to give storage to is known to lack it. A refusal is an error,
    /// which only the program may read.
    fn is_refused(&self, kind: Type, call: &Call<'_>) -> bool {
        let (name, target) = (call.int_of(Parameter::Object), call.int_of(Parameter::Target));
        let asked = match kind {
            Type::Buffer => call.word_of(Parameter::Size).map(|size| size as u64),
            _ => call.int_of(Parameter::Width).map(u64::from),
        };
        let level = call.int_of(Parameter::Level).unwrap_or(0);
        let found = match (name, target) {
            (Some(_), _) if call.function.name.ends_with("EXT") => None,
            (Some(name), _) => self.extent(kind, true, name, level),
            // A whole cube has no size, but each of its faces does.
            (_, Some(TEXTURE_CUBE_MAP)) => self.extent(kind, false, *CUBE_FACES.start(), level),
            (_, target) => target.and_then(|target| self.extent(kind, false, target, level)),
        };
        // A driver may leave out a texture's border.
        found.zip(asked).is_some_and(|(found, asked)| found.abs_diff(asked) > 2)
    }
}

/// The object that `call` names or has bound. The driver is asked, since vertex arrays, display lists
/// and `glPopAttrib` all change bindings. A proxy has none.
fn object(driver: &Driver, call: &Call<'_>) -> Option<u32> {
    call.int_of(Parameter::Object).or_else(|| {
        let target =
            call.int_of(Parameter::Target).filter(|_| call.int_of(Parameter::Unit).is_none());
        Some(driver.integer(binding_of(target?)?))
    })
}

/// Whether `target` stands for an object, and is no proxy that only asks whether one would fit.
pub fn is_real(target: u32) -> bool {
    binding_of(target).is_some()
}

fn binding_of(target: u32) -> Option<u32> {
    Some(match target {
        // Array and element buffers, pixel buffers, then 1D and 2D textures.
        0x8892 | 0x8893 => target + 2,
        0x88EB => 0x88ED,
        0x88EC => 0x88EF,
        0x0DE0 => 0x8068,
        0x0DE1 => 0x8069,
        TEXTURE_3D => 0x806A,
        TEXTURE_CUBE_MAP | 0x8515..=0x851A => 0x8514,
        TEXTURE_1D_ARRAY => 0x8C1C,
        // 2D arrays, then multisampled textures and their arrays.
        0x8C1A => 0x8C1D,
        0x9100 => 0x9104,
        0x9102 => 0x9105,
        // Uniform, indirect, parameter and transform feedback buffers, and renderbuffers.
        0x8A11 => 0x8A28,
        0x8F3F => 0x8F43,
        0x8D41 => 0x8CA7,
        0x80EE | 0x8C8E | 0x90EE => target + 1,
        // Rectangles and cube arrays; storage, query and atomic buffers.
        0x84F5 | 0x9009 | 0x90D2 | 0x9192 | 0x92C0 => target + 1,
        // Texture and copy buffers.
        0x8C2A | 0x8F36 | 0x8F37 => target,
        _ => return None,
    })
}

fn size(call: &Call<'_>) -> Option<[u32; 3]> {
    let side = |parameter| call.int_of(parameter).unwrap_or(1);
    Some([call.int_of(Parameter::Width)?, side(Parameter::Height), side(Parameter::Depth)])
}

/// The bytes that `call` moves, if its arguments say.
pub fn transferred_bytes(call: &Call<'_>) -> Option<u64> {
    if let Some(bytes) = call.word_of(Parameter::Size) {
        (bytes as isize).try_into().ok()
    } else if let Some(bytes) = call.int_of(Parameter::ImageSize) {
        (bytes as i32).try_into().ok()
    } else {
        pixel_bytes(call.int_of(Parameter::Format)?, call.int_of(Parameter::Type)?, size(call)?)
    }
}

/// The bytes of all the levels, faces and samples that `call` allocates.
fn storage_bytes(call: &Call<'_>, target: Option<u32>) -> Option<u64> {
    let (format, [width, height, depth]) = (call.int_of(Parameter::InternalFormat)?, size(call)?);
    let levels = (0..call.int_of(Parameter::Levels).unwrap_or(1).min(32)).map(|level| {
        let shrink = |side: u32, shrinks: bool| {
            if shrinks && side > 0 { (side >> level).max(1) } else { side }
        };
        let size = [
            shrink(width, true),
            shrink(height, target != Some(TEXTURE_1D_ARRAY)),
            shrink(depth, target == Some(TEXTURE_3D)),
        ];
        stored_bytes(format, size)
    });
    let faces = if target == Some(TEXTURE_CUBE_MAP) { 6 } else { 1 };
    let copies = u64::from(call.int_of(Parameter::Samples).unwrap_or(1).max(1)) * faces;
    levels.into_iter().try_fold(0u64, |all, level| all.checked_add(level?))?.checked_mul(copies)
}

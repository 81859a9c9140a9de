//! CUDA's allocations, and the tensors that PyTorch's allocator cuts from them.

use crate::cupti::abi::{self, CallData};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use warpglass_recorder::{Allocations, Object, stacks};
use warpglass_runtime::{Session, lock};
use warpglass_trace::{Heap, MemoryKind};

/// The owner of the bytes that PyTorch has taken from the driver and has no tensor in.
const TORCH_CACHE: &str = "PyTorch's cache";

/// Keeps the handles of physical memory apart from addresses.
const HANDLE: u64 = 1 << 63;

/// What a function of the driver does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryCall {
    Allocate(Heap),
    AllocatePitched,
    Free,
    /// The calls of virtual memory management. Physical memory lasts until it is released and unmapped.
    Create,
    Retain,
    Release,
    Map,
    Unmap,
    /// The driver does not say how much memory an array takes.
    CreateArray,
}

impl MemoryCall {
    /// Only the versions with 64-bit addresses count.
    pub fn of(symbol: &str) -> Option<Self> {
        Some(match symbol.trim_end_matches("_ptsz") {
            "cuMemAlloc_v2"
            | "cuMemAllocManaged"
            | "cuMemAllocAsync"
            | "cuMemAllocFromPoolAsync" => Self::Allocate(Heap::Device),
            "cuMemAllocHost_v2" | "cuMemHostAlloc" => Self::Allocate(Heap::Host),
            "cuMemAllocPitch_v2" => Self::AllocatePitched,
            "cuMemFree_v2" | "cuMemFreeAsync" | "cuMemFreeHost" => Self::Free,
            "cuMemCreate" => Self::Create,
            "cuMemRetainAllocationHandle" => Self::Retain,
            "cuArrayCreate_v2" | "cuArray3DCreate_v2" | "cuMipmappedArrayCreate" => {
                Self::CreateArray
            }
            "cuMemRelease" => Self::Release,
            "cuMemMap" => Self::Map,
            "cuMemUnmap" => Self::Unmap,
            _ => return None,
        })
    }
}

/// The addresses of an allocation, or of a mapping of physical memory.
struct Extent {
    end: u64,
    object: u64,
    /// The context that it ends with, or 0.
    context: usize,
    is_torchs: bool,
}

pub struct Memory {
    session: &'static Session,
    allocations: Allocations,
    /// By first address.
    extents: Mutex<BTreeMap<u64, Extent>>,
    /// PyTorch empties its cache and tries again when the driver refuses, and then says whether that failed.
    has_tensors: AtomicBool,
}

impl Memory {
    pub fn new(session: &'static Session) -> Self {
        Self {
            session,
            allocations: Allocations::new(session),
            extents: Mutex::default(),
            has_tensors: AtomicBool::new(false),
        }
    }

    /// Releases come before the driver's call, since another thread may then get the same address.
    ///
    /// # Safety
    /// `call` is what CUPTI says of a call of that kind, which is under way.
    pub unsafe fn on_call(&self, kind: MemoryCall, call: &CallData) -> Option<()> {
        // SAFETY: the kind says what the parameters are, and a call that has succeeded has filled them.
        unsafe {
            macro_rules! parameters {
                ($type:ident) => {
                    *call.parameters.cast::<abi::$type>().as_ref()?
                };
            }
            let status = if call.site == abi::SITE_ENTER { None } else { call.status.as_ref() };
            let has_made = |bytes| {
                if status == Some(&abi::OUT_OF_MEMORY) && !self.has_tensors.load(Relaxed) {
                    self.allocations.fail(bytes);
                }
                (status == Some(&0)).then_some(())
            };
            match (kind, call.site == abi::SITE_ENTER) {
                (MemoryCall::Allocate(heap), false) => {
                    let abi::AllocateParameters { address, bytes } =
                        parameters!(AllocateParameters);
                    has_made(bytes)?;
                    self.add(*address, bytes, heap, call.context);
                }
                (MemoryCall::AllocatePitched, false) => {
                    let abi::PitchParameters { address, pitch, width, height } =
                        parameters!(PitchParameters);
                    has_made(width.saturating_mul(height))?;
                    self.add(*address, *pitch * height, Heap::Device, call.context);
                }
                (MemoryCall::Free, true) => {
                    let address = parameters!(FreeParameters).address;
                    self.remove(address..address.saturating_add(1));
                }
                (MemoryCall::Create, false) => {
                    let abi::CreateParameters { handle, bytes, properties } =
                        parameters!(CreateParameters);
                    has_made(bytes)?;
                    let heap = if (*properties).location == abi::LOCATION_DEVICE {
                        Heap::Device
                    } else {
                        Heap::Host
                    };
                    self.allocations.add_as(*handle | HANDLE, bytes, MemoryKind::Memory, heap);
                }
                (MemoryCall::Retain, false) if status == Some(&0) => {
                    self.allocations.retain(*parameters!(RetainParameters).handle | HANDLE);
                }
                (MemoryCall::CreateArray, false) if status == Some(&0) => self.session.stream().note(
                    "uncounted-arrays",
                    "The memory of CUDA arrays, which hold textures, is in no total and has no owner.",
                ),
                (MemoryCall::Release, true) => {
                    self.allocations.release(parameters!(ReleaseParameters).handle | HANDLE)
                }
                (MemoryCall::Map, false) if status == Some(&0) => {
                    let abi::MapParameters { address, bytes, handle, .. } =
                        parameters!(MapParameters);
                    self.allocations.retain(handle | HANDLE);
                    let extent = Extent {
                        end: address + bytes,
                        object: handle | HANDLE,
                        context: 0,
                        is_torchs: false,
                    };
                    lock(&self.extents).insert(address, extent);
                }
                (MemoryCall::Unmap, true) => {
                    let abi::UnmapParameters { address, bytes } = parameters!(UnmapParameters);
                    self.remove(address..address.saturating_add(bytes));
                }
                _ => {}
            }
        }
        Some(())
    }

    fn add(&self, address: u64, bytes: u64, heap: Heap, context: usize) {
        self.allocations.add_as(address, bytes, MemoryKind::Memory, heap);
        let extent = Extent { end: address + bytes, object: address, context, is_torchs: false };
        lock(&self.extents).insert(address, extent);
    }

    fn remove(&self, addresses: std::ops::Range<u64>) {
        let mut extents = lock(&self.extents);
        while let Some((&start, extent)) = extents.range(addresses.clone()).next() {
            self.allocations.release(extent.object);
            extents.remove(&start);
        }
    }

    pub fn on_context_destroyed(&self, context: usize) {
        lock(&self.extents).retain(|_, extent| {
            let is_gone = context != 0 && extent.context == context;
            is_gone.then(|| self.allocations.release(extent.object));
            !is_gone
        });
    }

    /// PyTorch has given a tensor these addresses on `device`.
    pub fn on_tensor(&self, address: u64, bytes: u64, device: u64) {
        self.has_tensors.store(true, Relaxed);
        let mut extents = lock(&self.extents);
        let before_end =
            extents.range_mut(..address.saturating_add(bytes)).rev().map(|(_, extent)| extent);
        for extent in
            before_end.take_while(|extent| extent.end > address).filter(|it| !it.is_torchs)
        {
            extent.is_torchs = true;
            self.allocations.join_pool(extent.object, device, TORCH_CACHE);
        }
        drop(extents);
        self.allocations.take_from_pool(
            (MemoryKind::Tensor, address),
            device,
            bytes,
            stacks::here(),
        );
    }

    pub fn on_tensor_freed(&self, address: u64) {
        self.allocations.release(Object::Resource(MemoryKind::Tensor, address));
    }

    pub fn on_tensor_refused(&self, bytes: u64) {
        self.allocations.fail(bytes);
    }
}

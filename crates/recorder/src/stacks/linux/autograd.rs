//! Giving the work of PyTorch's backward pass the stack of its forward operation.
//!
//! A forward operation makes a node of the graph, which takes its thread's next sequence number. We
//! redirect that function and keep the stack under the number. A launch then asks which node its thread
//! is evaluating. An observer of operators could tell too, but costs microseconds for each node.

use std::mem::transmute;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use warpglass_runtime::interpose::{Redirect, redirect};
use warpglass_runtime::library::Library;
use warpglass_runtime::{PerProcess, guard, lock};
use warpglass_trace::Caller;

/// So many of the latest nodes are remembered.
const NODES: usize = 1 << 16;

/// PyTorch's number of a thread, and a sequence number of that thread.
type NodeKey = (u64, u64);

/// A `std::shared_ptr<Node>`, or in later releases an intrusive pointer, which leaves `shared` null.
#[repr(C)]
#[derive(Default)]
struct NodePointer {
    node: usize,
    shared: usize,
}

struct Torch {
    thread: unsafe extern "C" fn() -> u64,
    /// C++ returns the pointer through a hidden argument.
    current_node: unsafe extern "C" fn(*mut NodePointer),
}

static TORCH: OnceLock<Torch> = OnceLock::new();
static NEXT_NUMBER: AtomicUsize = AtomicUsize::new(0);
#[allow(clippy::type_complexity, reason = "it is a table of the two types above")]
static CALLERS: PerProcess<Mutex<Vec<Option<(NodeKey, Caller)>>>> = PerProcess::new();

/// Whether the count of a node's references has been seen to lie where we expect it.
static COUNT: AtomicU8 = AtomicU8::new(UNCHECKED);
const UNCHECKED: u8 = 0;
const CHECKED: u8 = 1;
const WRONG: u8 = 2;

/// Starts following the nodes that PyTorch makes, if the program has loaded it.
pub fn follow() -> Option<()> {
    let library = Library::loaded("libtorch_cpu.so")?;
    let name = "_ZN2at15sequence_number17get_and_incrementEv";
    // SAFETY: the mangled names fix the arguments, and our function passes its call on.
    unsafe {
        let thread = library.function("_ZN2at14RecordFunction15currentThreadIdEv")?;
        let current_node = library.function("_ZN5torch8autograd16get_current_nodeEv")?;
        TORCH.get_or_init(|| Torch { thread, current_node });
        let replacement = next_number as *const () as usize;
        redirect(&library, [Redirect { name, replacement, original: &NEXT_NUMBER }]).then_some(())
    }
}

fn slot((thread, number): NodeKey) -> usize {
    number.wrapping_add(thread.wrapping_mul(40_503)) as usize % NODES
}

unsafe extern "C" fn next_number() -> u64 {
    // SAFETY: the original's address was stored before anything led here.
    let number = unsafe {
        transmute::<usize, unsafe extern "C" fn() -> u64>(NEXT_NUMBER.load(Ordering::Acquire))()
    };
    guard(|| {
        // SAFETY: the function takes no arguments.
        let (key, caller) =
            ((unsafe { (TORCH.get()?.thread)() }, number), crate::stacks::launcher()?);
        lock(CALLERS.get_or_init(|| Mutex::new(vec![None; NODES])))[slot(key)] =
            Some((key, caller));
        Some(())
    });
    number
}

/// The caller of the forward operation whose backward pass this thread is running.
#[inline]
pub fn forward_caller() -> Option<Caller> {
    let callers = CALLERS.get()?;
    let key = TORCH.get()?.current_key()?;
    lock(callers)[slot(key)].filter(|(known, _)| *known == key).map(|(_, caller)| caller)
}

impl Torch {
    /// Takes a reference to the node that this thread is evaluating, and gives the count of references.
    fn acquire(&self) -> Option<(NodePointer, &AtomicU32)> {
        let mut pointer = NodePointer::default();
        // SAFETY: there is room for either pointer. Both keep their count behind a pointer to a table
        // of methods, and the engine keeps the node alive while it is evaluated.
        unsafe {
            (self.current_node)(&mut pointer);
            let counted = [pointer.shared, pointer.node].into_iter().find(|&it| it != 0)?;
            Some((pointer, AtomicU32::from_ptr((counted + 8) as *mut u32)))
        }
    }

    fn current_key(&self) -> Option<NodeKey> {
        let state = Some(COUNT.load(Ordering::Relaxed)).filter(|&state| state != WRONG)?;
        let (pointer, count) = self.acquire()?;
        if state == UNCHECKED {
            let before = count.load(Ordering::Relaxed);
            self.acquire();
            let is_count = count.load(Ordering::Relaxed) == before.wrapping_add(1);
            COUNT.store(if is_count { CHECKED } else { WRONG }, Ordering::Relaxed);
            is_count.then(|| count.fetch_sub(1, Ordering::Relaxed))?;
        }
        // `sequence_nr_` is the first field after the base class, and `thread_id_` the third word after it.
        let fields = (pointer.node + if pointer.shared == 0 { 16 } else { 24 }) as *const u64;
        // SAFETY: a node is far larger. Another layout gives a key that the table does not have.
        let key = unsafe { (fields.add(3).read(), fields.read()) };
        // The engine has references of its own, so ours is never the last.
        count.fetch_sub(1, Ordering::Release);
        Some(key)
    }
}

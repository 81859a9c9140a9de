//! Reading the types and shapes of an operator's tensors. Their data is never touched.
//!
//! libtorch's accessors are inline or may throw, so its objects are read directly. No pointer is
//! followed until reads that cannot fault have found a tensor whose fields agree with one another.

use super::{Operator, note, note_unknown_release};
use crate::ranges::tensors;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use warpglass_runtime::library::Library;
use warpglass_runtime::thread_id;

/// Where an `at::RecordFunction` has the address of its inputs, and after that their number.
pub const INPUTS: usize = 208;
/// The most inputs that are read. A backward node or a compiled graph may have thousands.
const MAX_INPUTS: usize = 32;

/// A `c10::IValue`.
#[repr(C)]
struct Value {
    payload: usize,
    tag: u32,
}
const TENSOR_TAG: u32 = 1;

/// Where a `c10::TensorImpl` has `extra_meta_`, and where releases have put `sizes_and_strides_`.
const EXTRA: usize = 32;
const SHAPE_CANDIDATES: [usize; 4] = [48, 56, 64, 72];
/// A shape is its rank, and then up to so many sizes or a pointer to more.
const INLINE_SIZES: usize = 5;
/// How far `numel_` lies behind the shape.
const ELEMENTS: usize = 96;

/// The layout is taken for unknown once so many operators have contradicted it.
const MAX_CONTRADICTIONS: u32 = 4;

pub struct Inputs {
    /// `at::RecordFunction::num_inputs`.
    count: unsafe extern "C" fn(Operator) -> usize,
    /// `aoti_torch_get_dtype`, of PyTorch's stable interface.
    type_of: unsafe extern "C" fn(*const Value, *mut i32) -> i32,
    /// What the first word of a dense tensor holds, and that of an undefined one.
    dense: usize,
    undefined: usize,
    /// Where a tensor has its shape, or 0 while that is not known.
    shape: AtomicUsize,
    contradictions: AtomicU32,
}

impl Inputs {
    pub fn find(library: &Library) -> Option<Self> {
        // SAFETY: the names fix the signatures, and the tables of methods are only compared.
        unsafe {
            let methods =
                |name| Some(library.function::<*const usize>(name)?.wrapping_add(2).addr());
            Some(Self {
                count: library.function("_ZNK2at14RecordFunction10num_inputsEv")?,
                type_of: library.function("aoti_torch_get_dtype")?,
                dense: methods("_ZTVN3c1010TensorImplE")?,
                undefined: methods("_ZTVN3c1019UndefinedTensorImplE")?,
                shape: AtomicUsize::new(0),
                contradictions: AtomicU32::new(0),
            })
        }
    }

    /// Packs the tensors among an operator's inputs. Gives false if they cannot be read.
    ///
    /// # Safety
    /// `operator` is calling, as it starts, an observer that asked for its inputs.
    pub unsafe fn pack(&self, operator: Operator, into: &mut Vec<u8>) -> bool {
        // SAFETY: the operator is live.
        let count = unsafe { (self.count)(operator) };
        let known = Some(self.shape.load(Relaxed)).filter(|&shape| shape != 0);
        let Some(shape) = known.or_else(|| self.learn(operator, count)) else { return false };
        // SAFETY: the layout has been confirmed, and the inputs are live while observers run.
        unsafe {
            let [values, len] = operator.byte_add(INPUTS).cast::<[usize; 2]>().read();
            // An interpreter passes its whole stack, which ends with the inputs.
            let Some(first) = len.checked_sub(count) else { return false };
            let values =
                (first..len).take(MAX_INPUTS).map(|index| &*(values as *const Value).add(index));
            values.filter(|it| it.tag == TENSOR_TAG).for_each(|it| self.pack_one(it, shape, into));
        }
        true
    }

    /// # Safety
    /// `tensor` is live, and has its shape at that offset.
    unsafe fn pack_one(&self, tensor: &Value, shape: usize, into: &mut Vec<u8>) {
        let field = |offset| (tensor.payload + offset) as *const usize;
        // SAFETY: as the caller promises. The accessor cannot fail for a dense tensor.
        unsafe {
            if *field(0) == self.undefined {
                return;
            }
            // A tensor whose sizes are symbolic keeps them among its extras.
            let is_symbolic = || *field(EXTRA) != 0 && *field(shape + ELEMENTS) == 0;
            let mut kind = 0;
            let is_plain =
                *field(0) == self.dense && !is_symbolic() && (self.type_of)(tensor, &mut kind) == 0;
            let plain = is_plain.then(|| {
                let (rank, inline) = (*field(shape), field(shape + 8));
                let sizes =
                    if rank <= INLINE_SIZES { inline.cast() } else { *inline as *const u64 };
                (kind as u8, std::slice::from_raw_parts(sizes, rank))
            });
            tensors::pack(plain, into);
        }
    }

    #[cold]
    fn learn(&self, operator: Operator, count: usize) -> Option<usize> {
        (self.contradictions.load(Relaxed) < MAX_CONTRADICTIONS).then_some(())?;
        let found = self.find_shape(operator.addr(), count);
        if found.is_none() && self.contradictions.fetch_add(1, Relaxed) + 1 == MAX_CONTRADICTIONS {
            match probe::<1>(operator.addr()) {
                Some(_) => note_unknown_release(),
                None => note(
                    "no-shapes",
                    "Operators have no shapes or FLOP/s, and backward passes have no modules, because the system forbids process_vm_readv. Allow it in the container's seccomp profile.",
                ),
            }
        }
        found?.inspect(|&shape| self.shape.store(shape, Relaxed))
    }

    /// Where tensors have their shapes, if this operator tells. Gives `None` if it contradicts the layout.
    fn find_shape(&self, operator: usize, count: usize) -> Option<Option<usize>> {
        let [values, len] = probe(operator + INPUTS)?;
        let first = len.checked_sub(count).filter(|&first| first <= u16::MAX.into())?;
        for index in (first..len).take(MAX_INPUTS) {
            let [tensor, tag] = probe(values.wrapping_add(index * size_of::<Value>()))?;
            if tag as u32 != TENSOR_TAG || probe(tensor)? != [self.dense] {
                continue;
            }
            let mut is_plausible = false;
            for shape in SHAPE_CANDIDATES {
                let [rank, fields @ ..] = probe::<{ 1 + ELEMENTS / 8 }>(tensor + shape)?;
                let sizes = fields[..INLINE_SIZES].get(..rank);
                let product =
                    sizes.and_then(|it| it.iter().copied().try_fold(1, usize::checked_mul));
                let agrees = product == fields.last().copied();
                if agrees && rank > 0 && product > Some(0) {
                    return Some(Some(shape));
                }
                is_plausible |= agrees || (INLINE_SIZES + 1..=64).contains(&rank);
            }
            is_plausible.then_some(())?;
        }
        Some(None)
    }
}

/// Reads words of our own memory through the kernel, which refuses a bad address.
fn probe<const WORDS: usize>(address: usize) -> Option<[usize; WORDS]> {
    let mut words = [0; WORDS];
    let ours = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(&words) };
    let theirs = libc::iovec { iov_base: address as *mut _, ..ours };
    // SAFETY: the call writes only to `words`.
    let read = unsafe { libc::process_vm_readv(thread_id() as i32, &ours, 1, &theirs, 1, 0) };
    (read == ours.iov_len as isize).then_some(words)
}

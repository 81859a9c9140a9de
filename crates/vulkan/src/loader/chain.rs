//! `pNext` chains, which belong to the program and may lie in read-only memory.

use super::struct_sizes::device_struct_size;
use ash::vk;
use std::ffi::c_void;

type Node = vk::BaseOutStructure<'static>;

/// # Safety
/// `chain` is a valid `pNext` chain for as long as the iterator is used.
pub unsafe fn nodes(chain: *const c_void) -> impl Iterator<Item = *const Node> {
    let non_null = |node: *const Node| (!node.is_null()).then_some(node);
    // SAFETY: every node of a chain begins with its type and its successor.
    std::iter::successors(non_null(chain.cast()), move |&node| non_null(unsafe { (*node).p_next }))
}

/// The chain's structure of type `T`.
///
/// # Safety
/// `chain` is a valid `pNext` chain for `'a`.
pub unsafe fn find<'a, T: vk::TaggedStructure>(chain: *const c_void) -> Option<&'a T> {
    // SAFETY: as the caller promises; the tag says what a node is.
    unsafe {
        nodes(chain).find(|&node| (*node).s_type == T::STRUCTURE_TYPE).map(|node| &*node.cast())
    }
}

/// Copies of the first nodes of a `VkDeviceCreateInfo`'s chain, linked to the rest of the original.
#[derive(Default)]
pub struct ChainCopy(Vec<Vec<u64>>);

impl ChainCopy {
    /// Points `chain` at copies of its nodes up to the `T`, and returns that one for changing. Gives
    /// `None`, with `chain` as it was, if there is no `T` or an earlier node is of unknown size.
    ///
    /// # Safety
    /// `chain` is a valid `pNext` chain, and is not used after `self` is dropped.
    pub unsafe fn edit<T: vk::TaggedStructure>(
        &mut self,
        chain: &mut *const c_void,
    ) -> Option<&mut T> {
        let mut copies: Vec<Vec<u64>> = Vec::new();
        // SAFETY: each copy has room for its node, and is aligned as the node is. A vector's contents
        // stay in place when the vector moves.
        unsafe {
            for node in nodes(*chain) {
                let size = device_struct_size((*node).s_type)?;
                let mut copy = vec![0u64; size.div_ceil(8)];
                copy.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(node.cast(), size);
                if let Some(previous) = copies.last_mut() {
                    (*previous.as_mut_ptr().cast::<Node>()).p_next = copy.as_mut_ptr().cast();
                }
                let wanted = copy.as_mut_ptr().cast::<T>();
                copies.push(copy);
                if (*node).s_type == T::STRUCTURE_TYPE {
                    *chain = copies[0].as_mut_ptr().cast();
                    self.0.append(&mut copies);
                    return Some(&mut *wanted);
                }
            }
        }
        None
    }
}

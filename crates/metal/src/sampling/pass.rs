//! The kinds of pass and encoder, which do alike without sharing a type.

use super::pool::RawBuffer;
use objc2::runtime::ProtocolObject;
use objc2_foundation::NSString;
use objc2_metal::*;

/// How many sample buffers a pass takes.
const ATTACHMENTS: usize = 4;

/// What an encoder encodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassKind {
    /// Dispatches.
    Compute,
    /// Copies and fills.
    Blit,
    /// Draws.
    Render,
    /// Builds of acceleration structures.
    AccelerationStructure,
}

impl PassKind {
    /// The slots that [`Block::attach`](super::Block::attach) fills: a start and an end, or for a
    /// render pass those of the vertex stage and then those of the fragment stage.
    #[inline]
    pub fn samples(self) -> u32 {
        if self == Self::Render { 4 } else { 2 }
    }
}

/// The descriptor of an encoder that is about to be made.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "see `PassKind`")]
pub enum Pass<'a> {
    Compute(&'a MTLComputePassDescriptor),
    Blit(&'a MTLBlitPassDescriptor),
    Render(&'a MTLRenderPassDescriptor),
    AccelerationStructure(&'a MTLAccelerationStructurePassDescriptor),
}

/// The attachments of a descriptor that we filled, a bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attached(pub u8);

/// Runs `$body` with the attachments of whichever descriptor `$pass` is.
macro_rules! with_attachments {
    ($pass:expr, |$all:ident| $body:expr) => {
        with_attachments!($pass, |$all| $body, $body)
    };
    ($pass:expr, |$all:ident| $body:expr, $render:expr) => {
        with_attachments!(@ $pass, $all, Compute $body, Blit $body, AccelerationStructure $body, Render $render)
    };
    (@ $pass:expr, $all:ident, $($kind:ident $body:expr),*) => {
        match $pass {
            $(Pass::$kind(descriptor) => {
                let $all = descriptor.sampleBufferAttachments();
                $body
            })*
        }
    };
}

impl Pass<'_> {
    /// Its kind.
    #[inline]
    pub fn kind(self) -> PassKind {
        match self {
            Self::Compute(_) => PassKind::Compute,
            Self::Blit(_) => PassKind::Blit,
            Self::Render(_) => PassKind::Render,
            Self::AccelerationStructure(_) => PassKind::AccelerationStructure,
        }
    }

    /// Has the first free attachment write to `buffer` from index `first`. Unless `has_stages`, a
    /// render pass writes only its first and last samples.
    #[inline]
    pub(super) fn attach(
        self,
        buffer: &RawBuffer,
        first: usize,
        has_stages: bool,
    ) -> Option<Attached> {
        macro_rules! free {
            ($all:ident) => {
                (0..ATTACHMENTS)
                    .map(|index| (index, $all.objectAtIndexedSubscript(index)))
                    .find(|(_, attachment)| attachment.sampleBuffer().is_none())
                    .inspect(|(_, attachment)| attachment.setSampleBuffer(Some(buffer)))?
            };
        }
        let inner = |offset| if has_stages { first + offset } else { MTLCounterDontSample };
        // SAFETY: attachments are indexed below their number, and the caller leases these samples.
        let index = unsafe {
            with_attachments!(
                self,
                |all| {
                    let (index, attachment) = free!(all);
                    attachment.setStartOfEncoderSampleIndex(first);
                    attachment.setEndOfEncoderSampleIndex(first + 1);
                    index
                },
                {
                    let (index, attachment) = free!(all);
                    attachment.setStartOfVertexSampleIndex(first);
                    attachment.setEndOfVertexSampleIndex(inner(1));
                    attachment.setStartOfFragmentSampleIndex(inner(2));
                    attachment.setEndOfFragmentSampleIndex(first + 3);
                    index
                }
            )
        };
        Some(Attached(1 << index))
    }

    /// Whether it has a sample buffer.
    pub(crate) fn has_attachments(self) -> bool {
        // SAFETY: attachments are indexed below their number.
        (0..ATTACHMENTS).any(|index| unsafe {
            with_attachments!(self, |all| all
                .objectAtIndexedSubscript(index)
                .sampleBuffer()
                .is_some())
        })
    }

    /// Frees the attachments that were filled, so that the descriptor can be used again.
    #[inline]
    pub fn detach(self, Attached(bits): Attached) {
        for index in (0..ATTACHMENTS).filter(|index| bits >> index & 1 != 0) {
            // SAFETY: attachments are indexed below their number. Nil restores the defaults.
            unsafe { with_attachments!(self, |all| all.setObject_atIndexedSubscript(None, index)) }
        }
    }
}

/// An encoder that has not ended.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "see `PassKind`")]
pub enum Encoder<'a> {
    Compute(&'a ProtocolObject<dyn MTLComputeCommandEncoder>),
    Blit(&'a ProtocolObject<dyn MTLBlitCommandEncoder>),
    Render(&'a ProtocolObject<dyn MTLRenderCommandEncoder>),
    AccelerationStructure(&'a ProtocolObject<dyn MTLAccelerationStructureCommandEncoder>),
}

macro_rules! with_encoder {
    ($any:expr, |$encoder:ident| $body:expr) => {
        match $any {
            Encoder::Compute($encoder) => $body,
            Encoder::Blit($encoder) => $body,
            Encoder::Render($encoder) => $body,
            Encoder::AccelerationStructure($encoder) => $body,
        }
    };
}

impl Encoder<'_> {
    /// Its kind.
    #[inline]
    pub fn kind(self) -> PassKind {
        match self {
            Self::Compute(_) => PassKind::Compute,
            Self::Blit(_) => PassKind::Blit,
            Self::Render(_) => PassKind::Render,
            Self::AccelerationStructure(_) => PassKind::AccelerationStructure,
        }
    }

    /// Opens a debug group.
    pub fn push_debug_group(self, name: &str) {
        with_encoder!(self, |encoder| encoder.pushDebugGroup(&NSString::from_str(name)));
    }

    /// Closes the innermost debug group.
    pub fn pop_debug_group(self) {
        with_encoder!(self, |encoder| encoder.popDebugGroup());
    }

    /// The device must sample inside this kind of encoder, and the caller must lease the sample.
    #[inline]
    pub(super) fn sample(self, buffer: &RawBuffer, index: usize, barrier: bool) {
        // SAFETY: a lease lies within its buffer.
        unsafe {
            with_encoder!(self, |encoder| encoder
                .sampleCountersInBuffer_atSampleIndex_withBarrier(buffer, index, barrier));
        }
    }
}

//! Guards that are both a zone and the encoder or pass that it is in.

use crate::{Label, Missing, OpenZone, Profiler, Timestamps};
use std::ops::{Deref, DerefMut};
use warpglass_zones::backend;
use wgpu::{CommandEncoder, ComputePass, QuerySet, RenderPass};

/// A [`CommandEncoder`], [`ComputePass`] or [`RenderPass`].
pub trait Recorder: sealed::Sealed {}

pub(crate) mod sealed {
    pub trait Sealed {
        const NEEDS: super::Timestamps;
        fn stamp(&mut self, set: &super::QuerySet, slot: u32) -> Result<(), super::Missing>;
        fn push_label(&mut self, name: &str);
        fn pop_label(&mut self);
    }
}

macro_rules! recorders {
    ($($recorder:ty => $needs:ident,)*) => {$(
        impl Recorder for $recorder {}

        impl sealed::Sealed for $recorder {
            const NEEDS: Timestamps = Timestamps::$needs;

            #[inline]
            fn stamp(&mut self, set: &QuerySet, slot: u32) -> Result<(), Missing> {
                self.write_timestamp(set, slot);
                Ok(())
            }

            fn push_label(&mut self, name: &str) {
                self.push_debug_group(name);
            }

            fn pop_label(&mut self) {
                self.pop_debug_group();
            }
        }
    )*};
}

recorders! {
    CommandEncoder => OutsidePasses,
    ComputePass<'_> => Anywhere,
    RenderPass<'_> => Anywhere,
}

/// A zone in an encoder or pass, to which it dereferences. The zone closes when this is dropped.
#[must_use = "the zone closes when the guard is dropped"]
pub struct ZoneGuard<'a, R: Recorder> {
    profiler: &'a Profiler,
    recorder: &'a mut R,
    zone: OpenZone,
    /// In a multiview pass a timestamp takes a slot for each view, of which wgpu resets only one.
    is_multiview: bool,
}

impl<'a, R: Recorder> ZoneGuard<'a, R> {
    #[inline]
    #[track_caller]
    pub(crate) fn open<'l>(
        profiler: &'a Profiler,
        recorder: &'a mut R,
        label: impl Into<Label<'l>>,
        is_multiview: bool,
    ) -> Self {
        let zone = if profiler.is_enabled() {
            Self::begin(profiler, recorder, &backend::located(label), is_multiview)
        } else {
            OpenZone::default()
        };
        Self { profiler, recorder, zone, is_multiview }
    }

    #[inline(never)]
    fn begin(
        profiler: &Profiler,
        recorder: &mut R,
        label: &Label<'_>,
        is_multiview: bool,
    ) -> OpenZone {
        let pushed = backend::with_label(profiler, label, |name, _| recorder.push_label(name));
        let zone = backend::begin(profiler, label, R::NEEDS, |set, slot, _| {
            if is_multiview { Err(Missing::Forbidden) } else { recorder.stamp(set, slot) }
        });
        backend::labelled(zone, pushed.is_some())
    }

    #[inline(never)]
    fn end(profiler: &Profiler, recorder: &mut R, zone: OpenZone) {
        let is_labelled = backend::is_labelled(&zone);
        profiler.end(recorder, zone);
        if is_labelled {
            recorder.pop_label();
        }
    }

    /// Opens a zone inside this one.
    #[inline]
    #[track_caller]
    pub fn zone<'l>(&mut self, label: impl Into<Label<'l>>) -> ZoneGuard<'_, R> {
        ZoneGuard::open(self.profiler, self.recorder, label, self.is_multiview)
    }
}

impl ZoneGuard<'_, CommandEncoder> {
    /// As [`Profiler::compute_pass`], inside this zone.
    #[inline]
    #[track_caller]
    pub fn compute_pass<'l>(
        &mut self,
        label: impl Into<Label<'l>>,
    ) -> PassGuard<'_, ComputePass<'_>> {
        self.profiler.compute_pass(self.recorder, label)
    }

    /// As [`Profiler::render_pass`], inside this zone.
    #[inline]
    #[track_caller]
    pub fn render_pass<'l>(
        &mut self,
        label: impl Into<Label<'l>>,
        descriptor: &wgpu::RenderPassDescriptor<'_>,
    ) -> PassGuard<'_, RenderPass<'_>> {
        self.profiler.render_pass(self.recorder, label, descriptor)
    }
}

impl<R: Recorder> Drop for ZoneGuard<'_, R> {
    #[inline]
    fn drop(&mut self) {
        if self.zone.is_live() {
            Self::end(self.profiler, self.recorder, std::mem::take(&mut self.zone));
        }
    }
}

/// A pass that is also a zone. It dereferences to the pass, and both end when this is dropped.
#[must_use = "the pass ends when the guard is dropped"]
pub struct PassGuard<'a, P: Recorder> {
    recorder: P,
    zone: PassZone<'a>,
    is_multiview: bool,
}

/// A zone whose timestamps are written by its pass.
struct PassZone<'a>(&'a Profiler, OpenZone);

/// A query set, and the slots for the start and end of a pass.
type Slots = (QuerySet, Option<u32>, Option<u32>);

impl<'a> PassZone<'a> {
    /// Gives `begin_pass` the slots to write and the debug label to use, where there are any.
    #[inline]
    fn open<P>(
        profiler: &'a Profiler,
        label: &Label<'_>,
        may_write: bool,
        mut begin_pass: impl FnMut(Option<&Slots>, Option<&str>) -> P,
    ) -> (Self, P) {
        if !profiler.is_enabled() {
            return (Self(profiler, OpenZone::default()), begin_pass(None, None));
        }
        let mut slots = None;
        let zone =
            backend::begin(profiler, label, Timestamps::PassBoundaries, |set, first, last| {
                slots = may_write.then(|| (set.clone(), Some(first), Some(last)));
                if may_write { Ok(()) } else { Err(Missing::Forbidden) }
            });
        let pass =
            backend::with_label(profiler, label, |name, _| begin_pass(slots.as_ref(), Some(name)));
        (Self(profiler, zone), pass.unwrap_or_else(|| begin_pass(slots.as_ref(), None)))
    }
}

impl Drop for PassZone<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.1.is_live() {
            backend::end(self.0, std::mem::take(&mut self.1), |_, _| Ok(()));
        }
    }
}

impl<'a> PassGuard<'a, ComputePass<'a>> {
    pub(crate) fn compute(
        profiler: &'a Profiler,
        encoder: &'a mut CommandEncoder,
        label: &Label<'_>,
    ) -> Self {
        let (zone, recorder) = PassZone::open(profiler, label, true, |slots, label| {
            let timestamp_writes =
                slots.map(|(query_set, first, last)| wgpu::ComputePassTimestampWrites {
                    query_set,
                    beginning_of_pass_write_index: *first,
                    end_of_pass_write_index: *last,
                });
            let descriptor = wgpu::ComputePassDescriptor { label, timestamp_writes };
            encoder.begin_compute_pass(&descriptor).forget_lifetime()
        });
        Self { recorder, zone, is_multiview: false }
    }
}

impl<'a> PassGuard<'a, RenderPass<'a>> {
    pub(crate) fn render(
        profiler: &'a Profiler,
        encoder: &'a mut CommandEncoder,
        label: &Label<'_>,
        descriptor: &wgpu::RenderPassDescriptor<'_>,
    ) -> Self {
        let may_write = descriptor.timestamp_writes.is_none();
        let (zone, recorder) = PassZone::open(profiler, label, may_write, |slots, label| {
            let ours = slots.map(|(query_set, first, last)| wgpu::RenderPassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: *first,
                end_of_pass_write_index: *last,
            });
            let descriptor = wgpu::RenderPassDescriptor {
                label: label.or(descriptor.label),
                timestamp_writes: ours.or_else(|| descriptor.timestamp_writes.clone()),
                ..descriptor.clone()
            };
            encoder.begin_render_pass(&descriptor).forget_lifetime()
        });
        Self { recorder, zone, is_multiview: descriptor.multiview_mask.is_some() }
    }
}

impl<P: Recorder> PassGuard<'_, P> {
    /// Opens a zone inside the pass, which only a device with [`Timestamps::Anywhere`] can time.
    #[inline]
    #[track_caller]
    pub fn zone<'l>(&mut self, label: impl Into<Label<'l>>) -> ZoneGuard<'_, P> {
        ZoneGuard::open(self.zone.0, &mut self.recorder, label, self.is_multiview)
    }

    /// The pass alone, as for `forget_lifetime`. It is still timed to its end, but later zones do not
    /// nest inside it.
    pub fn into_pass(self) -> P {
        self.recorder
    }
}

macro_rules! deref_to_recorder {
    ($($guard:ident),*) => {$(
        impl<R: Recorder> Deref for $guard<'_, R> {
            type Target = R;

            #[inline]
            fn deref(&self) -> &R {
                &self.recorder
            }
        }

        impl<R: Recorder> DerefMut for $guard<'_, R> {
            #[inline]
            fn deref_mut(&mut self) -> &mut R {
                &mut self.recorder
            }
        }
    )*};
}

deref_to_recorder!(ZoneGuard, PassGuard);

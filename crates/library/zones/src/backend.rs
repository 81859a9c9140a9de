//! How a GPU API is joined to a profiler. Only warpglass's own crates use this: it is not stable.

pub use crate::api::{
    Backend, Capabilities, Description, Error, Handle, NoGpu, ReadbackRequest, Timestamps, Used,
    missing_value,
};
pub use crate::capture_tool::CaptureTool;
use crate::label::with_name;
use crate::thread_buffer::OpenZone;
use crate::thread_frame_log::Entry;
use crate::{Label, Options, Profiler, Timestamp};
pub use warpglass_capture::Request;
use warpglass_runtime::lock;
pub use warpglass_trace::{Api, Clock, Counter, Device, HostNs, Interval, Kernel, Missing};

/// A back end whose commands are recorded through a plain handle, such as a command buffer.
pub trait Commands: Backend {
    /// Where commands go.
    type Target: Copy;
    /// A point of the pipeline.
    type Stage: Copy;

    /// Records a timestamp at `stage`, or by default once all earlier work is done.
    ///
    /// # Safety
    /// The caller may record commands to `target`.
    unsafe fn write(
        &self,
        target: Self::Target,
        block: &Self::Block,
        slot: u32,
        stage: Option<Self::Stage>,
    ) -> Result<(), Missing>;

    /// Starts measuring counters for the zone that will end at `last_slot`.
    ///
    /// # Safety
    /// As for [`Self::write`].
    #[inline]
    unsafe fn begin_counters(&self, _target: Self::Target, _block: &Self::Block, _last_slot: u32) {}

    /// Stops what [`Self::begin_counters`] started.
    ///
    /// # Safety
    /// As for [`Self::write`].
    #[inline]
    unsafe fn end_counters(&self, _target: Self::Target, _block: &Self::Block, _last_slot: u32) {}

    /// Opens a zone, if the back end does that itself because it counts by segments.
    ///
    /// # Safety
    /// As for [`Self::write`].
    unsafe fn begin_counted(
        _: &Profiler<Self>,
        _: Self::Target,
        _: &Label<'_>,
    ) -> Option<OpenZone> {
        None
    }

    /// Closes a zone that [`is_counted`].
    ///
    /// # Safety
    /// As for [`Self::write`].
    unsafe fn end_counted(_: &Profiler<Self>, _: Self::Target, _: OpenZone) {}

    /// Whether `target` only repeats work for its counters, and so must take no timestamp.
    fn is_replaying(&self, _target: Self::Target) -> bool {
        false
    }

    /// Opens a debug label, and says whether it did.
    ///
    /// # Safety
    /// As for [`Self::write`].
    unsafe fn push_label(&self, _target: Self::Target, _name: &str, _color: u32) -> bool {
        false
    }

    /// Closes the label that [`Self::push_label`] opened.
    ///
    /// # Safety
    /// As for [`Self::write`].
    unsafe fn pop_label(&self, _target: Self::Target) {}
}

/// Makes a profiler.
pub fn profiler<B: Backend>(backend: B, description: Description, options: Options) -> Profiler<B> {
    Profiler::start(backend, description, options)
}

/// The profiler's back end.
#[inline]
pub fn of<B: Backend>(profiler: &Profiler<B>) -> &B {
    &profiler.backend
}

/// The label, placed at the caller unless it has a place.
#[inline]
#[track_caller]
pub fn located<'l>(label: impl Into<Label<'l>>) -> Label<'l> {
    label.into().located()
}

/// Opens a zone of an enabled profiler. `write` is given its block, first slot and last slot; it is
/// not called if the device is not at the level `needs`, or the zone is dropped.
#[inline]
pub fn begin<B: Backend>(
    profiler: &Profiler<B>,
    label: &Label<'_>,
    needs: Timestamps,
    write: impl FnOnce(&B::Block, u32, u32) -> Result<(), Missing>,
) -> OpenZone {
    profiler.open(Entry::GpuZone, label, needs, write)
}

/// Closes a zone. `write` is given its block and last slot, if it has any and its frame is not over.
#[inline(always)]
pub fn end<B: Backend>(
    profiler: &Profiler<B>,
    zone: OpenZone,
    write: impl FnOnce(&B::Block, u32) -> Result<(), Missing>,
) {
    profiler.close(zone, write);
}

/// Takes a timestamp of an enabled profiler.
#[inline]
pub fn timestamp<B: Backend>(
    profiler: &Profiler<B>,
    needs: Timestamps,
    write: impl FnOnce(&B::Block, u32) -> Result<(), Missing>,
) -> Timestamp {
    let label = Label::new("");
    Timestamp(profiler.open(Entry::Stamp, &label, needs, |block, slot, _| write(block, slot)).place)
}

/// Whether zones need no more than their timestamps: no debug label, query or trigger.
#[inline]
pub fn is_plain<B: Backend>(profiler: &Profiler<B>) -> bool {
    profiler.is_plain
}

/// Shows a GPU zone that opens to the capture's trigger. If zones are also debug labels, gives `push`
/// the name and colour.
#[inline]
pub fn with_label<B: Backend, R>(
    profiler: &Profiler<B>,
    label: &Label<'_>,
    push: impl FnOnce(&str, u32) -> R,
) -> Option<R> {
    #[inline(never)]
    fn named<B: Backend, R>(
        profiler: &Profiler<B>,
        label: &Label<'_>,
        push: impl FnOnce(&str, u32) -> R,
    ) -> Option<R> {
        with_name(label, |name| {
            profiler.capture.iter().for_each(|capture| lock(capture).zone(name));
            profiler.options.labels.then(|| push(name, label.details.color))
        })
    }
    if profiler.is_plain { None } else { named(profiler, label, push) }
}

/// Has `zone` remember whether a debug label was opened with it.
#[inline]
pub fn labelled(zone: OpenZone, is_labelled: bool) -> OpenZone {
    OpenZone { extras: zone.extras | if is_labelled { OpenZone::LABELLED } else { 0 }, ..zone }
}

/// Whether a debug label has to be closed with `zone`.
#[inline]
pub fn is_labelled(zone: &OpenZone) -> bool {
    zone.extras & OpenZone::LABELLED != 0
}

/// Whether a query has to be ended with `zone`.
#[inline]
pub fn is_counted(zone: &OpenZone) -> bool {
    zone.extras & OpenZone::COUNTED != 0
}

/// Whether closing `zone` takes more than its timestamp.
#[inline]
pub fn has_extras(zone: &OpenZone) -> bool {
    zone.extras != 0
}

/// As [`Profiler::end_frame`], with `submit` in place of [`Backend::submit`]. The application
/// submits the frame's last work afterwards.
pub fn end_frame<B: Backend>(
    profiler: &Profiler<B>,
    submit: impl FnOnce(&mut B::Batch, ReadbackRequest<'_, B::Block>) -> Result<(), Missing>,
) {
    profiler.end_frame_by(false, submit);
}

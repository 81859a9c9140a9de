//! Following a recording for the events that call for a snapshot.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};
use warpglass_analysis::text::{duration, fitted, printable};
use warpglass_runtime::settings::SnapshotTrigger as Trigger;
use warpglass_runtime::warn;
use warpglass_trace::names::short_name;
use warpglass_trace::{
    Catalog, Event, Follower, HostKind, HostNs, HostSpan, KernelId, Kind, Missing, Span,
};

/// A trigger does not fire again for this long, so that a slow phase is not saved frame by frame.
const COOLDOWN: Duration = Duration::from_secs(5);

const DEVICE_LOST: &str = "the device was lost";

/// The triggers of one recording.
pub struct SnapshotTriggers {
    follower: Follower,
    triggers: Vec<ArmedTrigger>,
    /// By [`Catalog::index`].
    streams: BTreeMap<usize, StreamState>,
}

struct ArmedTrigger {
    trigger: Trigger,
    fired: Option<Instant>,
    /// How often it was met during a cooldown.
    repeats: u64,
}

#[derive(Default)]
struct StreamState {
    /// When its latest GPU work arrived, unless a stall has been reported since.
    last_work: Option<Instant>,
    has_lost_device: bool,
    /// Whether a trigger's name fits a kernel, by the trigger's position. It lasts for one poll.
    name_matches: HashMap<(usize, KernelId), bool>,
}

impl SnapshotTriggers {
    pub fn new(folder: &Path, triggers: &[Trigger]) -> Self {
        let others = triggers.iter().filter(|trigger| **trigger != Trigger::DeviceLost);
        let all = others.cloned().chain([Trigger::DeviceLost]);
        Self {
            follower: Follower::new(folder),
            triggers: all
                .map(|trigger| ArmedTrigger { trigger, fired: None, repeats: 0 })
                .collect(),
            streams: BTreeMap::new(),
        }
    }

    /// The reasons for a snapshot that have come up since the last call.
    pub fn poll(&mut self) -> io::Result<Vec<String>> {
        let (now, mut reasons) = (Instant::now(), Vec::new());
        let Self { follower, triggers, streams } = self;
        follower.forget_released_kernels();
        streams.values_mut().for_each(|stream| stream.name_matches.clear());
        follower.poll(|catalog, event| {
            let stream = streams.entry(catalog.index()).or_default();
            for (position, armed) in triggers.iter_mut().enumerate() {
                let trigger = &armed.trigger;
                let is_met = match event {
                    Event::Span(span) => {
                        stream.last_work = Some(now);
                        stream.span_meets(position, trigger, catalog, span)
                    }
                    Event::Host(span) => host_span_meets(trigger, span),
                    Event::Frame(frame) => {
                        let ns = frame.time.duration_ns();
                        matches!(trigger, Trigger::Frame(limit) if exceeds(ns, limit))
                    }
                    Event::Sample(_) | Event::Memory(_) | Event::Thread(_) => false,
                };
                if is_met {
                    reasons.extend(armed.fire(now, catalog, || describe(catalog, event)));
                }
            }
        })?;
        let mut known = std::mem::take(streams);
        for catalog in follower.catalogs() {
            let mut stream = known.remove(&catalog.index()).unwrap_or_default();
            for armed in triggers.iter_mut() {
                if let Some(what) = stream.new_trouble(&armed.trigger, catalog, now) {
                    reasons.extend(armed.fire(now, catalog, || what));
                }
            }
            streams.insert(catalog.index(), stream);
        }
        Ok(reasons)
    }

    pub fn report_repeats(&self) {
        if let repeats @ 1.. = self.triggers.iter().map(|armed| armed.repeats).sum::<u64>() {
            warn(&format!(
                "triggers that came within {COOLDOWN:?} of a snapshot, and got none of their own: {repeats}"
            ));
        }
    }
}

impl ArmedTrigger {
    /// The reason for a snapshot, unless the trigger is in its cooldown.
    fn fire(
        &mut self,
        now: Instant,
        catalog: &Catalog,
        what: impl FnOnce() -> String,
    ) -> Option<String> {
        if self.fired.is_some_and(|fired| now < fired + COOLDOWN) {
            self.repeats += 1;
            return None;
        }
        self.fired = Some(now);
        Some(format!("{} in process {}", what(), catalog.process().pid))
    }
}

impl StreamState {
    fn span_meets(
        &mut self,
        position: usize,
        trigger: &Trigger,
        catalog: &Catalog,
        span: &Span<'_, HostNs>,
    ) -> bool {
        match trigger {
            Trigger::Kernel(name, limit) if exceeds(mean_ns(span), limit) => {
                match (name, span.kind, span.kernel) {
                    (None, kind, _) => kind != Kind::Zone,
                    (Some(name), Kind::Zone, _) | (Some(name), _, None) => {
                        name.matches(catalog.name_of(span))
                    }
                    (Some(name), _, Some(id)) => *(self.name_matches.entry((position, id)))
                        .or_insert_with(|| name.matches_kernel(&catalog.kernel(id).name)),
                }
            }
            Trigger::DeviceLost => {
                span.time == Err(Missing::DeviceLost)
                    && !std::mem::replace(&mut self.has_lost_device, true)
            }
            Trigger::Kernel(..) | Trigger::Frame(_) | Trigger::Stall(_) => false,
        }
    }

    /// Describes a stall or a lost device that has not been reported yet.
    fn new_trouble(
        &mut self,
        trigger: &Trigger,
        catalog: &Catalog,
        now: Instant,
    ) -> Option<String> {
        match trigger {
            Trigger::Stall(limit) => {
                let last_work = self.last_work.take_if(|last_work| now - *last_work > *limit)?;
                let silence = duration((now - last_work).as_nanos() as u64);
                catalog.is_running().then(|| format!("no GPU work finished for {silence}"))
            }
            Trigger::DeviceLost if !self.has_lost_device => {
                self.has_lost_device =
                    catalog.notes().iter().any(|note| note.code == "device-lost");
                self.has_lost_device.then(|| DEVICE_LOST.to_owned())
            }
            Trigger::DeviceLost | Trigger::Kernel(..) | Trigger::Frame(_) => None,
        }
    }
}

/// A zone's span on the GPU begins with its first command, so only its span on the host shows a stall
/// before that command, after the last, or in a zone that launches nothing.
fn host_span_meets(trigger: &Trigger, span: &HostSpan<'_>) -> bool {
    let Trigger::Kernel(Some(name), limit) = trigger else { return false };
    span.kind == HostKind::Zone
        && exceeds(span.time.duration_ns(), limit)
        && name.matches(span.name)
}

fn exceeds(ns: u64, limit: &Duration) -> bool {
    u128::from(ns) > limit.as_nanos()
}

/// A span's time divided by the commands that were timed only by it. At least one took that long.
fn mean_ns(span: &Span<'_, HostNs>) -> u64 {
    let commands = match span.kind {
        Kind::Pass | Kind::Zone => 1,
        Kind::Group | Kind::Submit => span.members.iter().map(|one| u64::from(one.count)).sum(),
        _ => span.count.into(),
    };
    span.time.ok().and_then(|time| time.duration_ns().checked_div(commands)).unwrap_or(0)
}

fn describe(catalog: &Catalog, event: Event<'_>) -> String {
    let Some(time) = event.time().map(|time| duration(time.duration_ns())) else {
        return DEVICE_LOST.to_owned();
    };
    let shown = |name: &str| fitted(&printable(name), 100);
    match event {
        Event::Span(span) => format!("{} took {time}", shown(&short_name(catalog.name_of(span)))),
        Event::Host(span) => format!("{} took {time} on the host", shown(span.name)),
        Event::Frame(frame) => format!("frame {} took {time}", frame.index),
        Event::Sample(sample) => shown(&catalog.counter(sample.counter).name),
        Event::Memory(_) | Event::Thread(_) => String::new(),
    }
}

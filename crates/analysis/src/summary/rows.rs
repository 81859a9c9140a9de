//! Finding the row that an event belongs to.

use super::counts::StreamIds;
use super::tally::Tally;
use super::{Fallback, GroupBy, Row, RowKind};
use crate::input::lost_its_name;
use crate::stacks::PlaceId;
pub(crate) use crate::steps::NO_ROW;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use warpglass_trace::{Api, HostNs, KernelId, Kind, Launch, NameSource, QueueId, Span, Zones};

/// The most rows of zones, whose labels may hold frame numbers, and the most of all else.
const MAX_ZONE_ROWS: usize = 20_000;
const MAX_ROWS: usize = 50_000;

// There is also an overflow row for each API and kind.
const _: () = assert!(MAX_ZONE_ROWS + MAX_ROWS + 10_000 < 1 << super::runs::ROW_BITS);

/// The most bytes that the names of zones' rows may take.
const MAX_ZONE_NAME_BYTES: usize = 16 << 20;

/// The attribute of a kernel that says why it could not time itself.
const FALLBACK: &str = "shader-clock-fallback";
const MAX_FALLBACKS: usize = 1000;

/// The most rows that the passes of one name are split into.
const MAX_PASS_VARIANTS: usize = 64;

/// The name of the row that gathers everything past the limit.
pub const OVERFLOW: &str = "(other)";

type Size = Option<[u32; 3]>;

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Kernel(Box<KernelKey>),
    Queue(usize),
    Process(usize),
    Caller(PlaceId),
    Frame { process: usize, index: Option<u64> },
    Overflow { api: Api, kind: RowKind },
}

#[derive(PartialEq, Eq, Hash)]
struct KernelKey {
    api: Api,
    kind: Kind,
    name: Box<str>,
    variant: Box<str>,
    grid: Size,
    block: Size,
}

/// The rows that the kernels of one stream last had.
#[derive(Default)]
pub struct KernelRows {
    recent: Vec<(u32, Api)>,
    shapes: FxHashMap<(KernelId, Api, Size, Size), u32>,
}

/// The rows so far.
#[derive(Default)]
pub struct Rows {
    by: GroupBy,
    pub tallies: Vec<Tally>,
    fallbacks: BTreeSet<Fallback>,
    /// For the current stream.
    pub known: KernelRows,
    keyed: FxHashMap<Key, u32>,
    /// By a pass's row: the variants of the pipelines that it began with, each with its own row.
    passes: FxHashMap<u32, Vec<(Box<str>, u32)>>,
    /// By API and the row of the enclosing zone, where that counts; then by name.
    zones: FxHashMap<(Api, u32), FxHashMap<Box<str>, u32>>,
    zone_rows: usize,
    zone_name_bytes: usize,
}

impl Rows {
    pub fn new(by: GroupBy) -> Self {
        Self { by, ..Self::default() }
    }

    /// The rows in the order of their numbers, and the kernels that could not time themselves.
    pub fn finish(self) -> (Vec<Tally>, Vec<Fallback>) {
        (self.tallies, self.fallbacks.into_iter().collect())
    }

    #[inline]
    pub fn tally(&mut self, row: u32) -> &mut Tally {
        &mut self.tallies[row as usize]
    }

    /// The row of a kernel.
    #[inline]
    pub fn of_kernel(
        &mut self,
        stream: &impl StreamIds,
        api: Api,
        id: KernelId,
        launch: &Launch,
    ) -> u32 {
        match self.known.recent.get(id.0 as usize) {
            Some(&(row, known)) if row != NO_ROW && known == api => row,
            _ if self.by == GroupBy::Shape => self.of_shape(stream, api, id, launch),
            _ => self.of_new_kernel(stream, api, id),
        }
    }

    /// The row of a pass. Earlier releases of the Vulkan layer gave passes no variant, and one name to
    /// all whose first pipelines had one name. Those are numbered here, as the layer now does.
    #[inline(never)]
    pub fn of_pass(
        &mut self,
        stream: &impl StreamIds,
        api: Api,
        id: KernelId,
        span: &Span<'_, HostNs>,
    ) -> u32 {
        let (row, catalog) = (self.of_kernel(stream, api, id, &span.launch), stream.catalog());
        let pass = catalog.kernel(id);
        let is_old = api == Api::Vulkan
            && pass.name_source == NameSource::Command
            && pass.variant.is_empty();
        let mut members = span.members.iter().map(|member| catalog.kernel(member.kernel));
        let first = members.find(|member| member.kind == Kind::Draw);
        let Some(first) = first.filter(|_| is_old && !self.tallies[row as usize].row.overflow)
        else {
            return row;
        };
        let known =
            self.passes.entry(row).or_insert_with(|| vec![(first.variant.as_str().into(), row)]);
        match known.iter().find(|(variant, _)| **variant == first.variant) {
            Some(&(_, own)) => return own,
            None if known.len() == MAX_PASS_VARIANTS => return row,
            None => {}
        }
        let name = format!("{} #{}", pass.name, known.len() + 1);
        let key = KernelKey {
            api,
            kind: Kind::Pass,
            name: name.as_str().into(),
            variant: "".into(),
            grid: None,
            block: None,
        };
        let new = || Row { name, name_source: Some(pass.name_source), ..Row::default() };
        let own = self.find(Key::Kernel(Box::new(key)), api, RowKind::Of(Kind::Pass), new);
        self.passes.entry(row).or_default().push((first.variant.as_str().into(), own));
        own
    }

    #[cold]
    fn of_new_kernel(&mut self, stream: &impl StreamIds, api: Api, id: KernelId) -> u32 {
        let row = self.define_kernel(stream, api, id, None);
        self.known.recent.resize(stream.catalog().kernels().len(), (NO_ROW, Api::Other));
        if let Some(recent) = self.known.recent.get_mut(id.0 as usize) {
            *recent = (row, api);
        }
        row
    }

    fn of_shape(
        &mut self,
        stream: &impl StreamIds,
        api: Api,
        id: KernelId,
        launch: &Launch,
    ) -> u32 {
        let key = (id, api, launch.grid, launch.block);
        if let Some(&row) = self.known.shapes.get(&key) {
            return row;
        }
        let row = self.define_kernel(stream, api, id, Some(launch));
        if self.known.shapes.len() < 2 * MAX_ROWS {
            self.known.shapes.insert(key, row);
        }
        row
    }

    fn define_kernel(
        &mut self,
        stream: &impl StreamIds,
        api: Api,
        id: KernelId,
        shape: Option<&Launch>,
    ) -> u32 {
        let kernel = stream.catalog().kernel(id);
        if lost_its_name(kernel) {
            return self.overflow(api, RowKind::Of(kernel.kind));
        }
        let (name, variant) = (stream.kernel_name(id), shape.map(|_| kernel.variant.as_str()));
        if let Some(reason) = kernel.attributes.get(FALLBACK)
            && self.fallbacks.len() < MAX_FALLBACKS
        {
            self.fallbacks.insert(Fallback { name: name.to_string(), reason: reason.clone() });
        }
        let (grid, block) = shape.map_or((None, None), |launch| (launch.grid, launch.block));
        let key = Key::Kernel(Box::new(KernelKey {
            api,
            kind: kernel.kind,
            name: name.as_ref().into(),
            variant: variant.unwrap_or("").into(),
            grid,
            block,
        }));
        let row = self.find(key, api, RowKind::Of(kernel.kind), || Row {
            name: name.to_string(),
            name_source: Some(kernel.name_source),
            symbol: (name != kernel.name).then(|| kernel.name.clone()),
            variant: variant.map(str::to_owned),
            attributes: kernel.attributes.clone(),
            ..Row::default()
        });
        self.tally(row)
            .row
            .attributes
            .retain(|key, value| kernel.attributes.get(key) == Some(value));
        row
    }

    /// The row of a queue, process, caller or frame, whichever the summary is by.
    pub fn of_place(
        &mut self,
        stream: &impl StreamIds,
        id: QueueId,
        frame: Option<u64>,
        caller: PlaceId,
    ) -> u32 {
        let (catalog, process) = (stream.catalog(), stream.process_index());
        let queue = catalog.queue(id);
        let (key, kind) = match self.by {
            GroupBy::Queue => (Key::Queue(stream.queue_index(id)), RowKind::Queue),
            GroupBy::Process => (Key::Process(process), RowKind::Process),
            GroupBy::Caller => (Key::Caller(caller), RowKind::Caller),
            _ => (Key::Frame { process, index: frame }, RowKind::Of(Kind::Frame)),
        };
        let row = self.find(key, queue.api, kind, || {
            if kind == RowKind::Caller {
                let at = stream.place(caller).cloned();
                let unknown =
                    if caller == PlaceId::NO_STACK { "(no stack)" } else { "(only libraries)" };
                let name = at.as_ref().map_or(unknown.to_owned(), ToString::to_string);
                return Row { name, at, ..Row::default() };
            }
            let process = stream.process();
            let (name, frame) = match (kind, frame) {
                (RowKind::Queue, _) => (queue.name.clone(), None),
                (RowKind::Process, _) => (process.label(), None),
                (_, Some(index)) => (format!("frame {index}"), frame),
                (_, None) => ("(no frame)".to_owned(), None),
            };
            let device = (kind == RowKind::Queue)
                .then(|| ("device".to_owned(), catalog.device(queue.device).name.clone()));
            let attributes = device.into_iter().collect();
            Row { name, frame, process: Some(process), attributes, ..Row::default() }
        });
        let api = &mut self.tally(row).row.api;
        if *api != queue.api {
            *api = Api::Other;
        }
        row
    }

    fn find(&mut self, key: Key, api: Api, kind: RowKind, new: impl FnOnce() -> Row) -> u32 {
        if let Some(&row) = self.keyed.get(&key) {
            return row;
        }
        if self.keyed.len() >= MAX_ROWS {
            return self.overflow(api, kind);
        }
        let row = add(&mut self.tallies, Row { api, kind, ..new() });
        self.keyed.insert(key, row);
        row
    }

    fn overflow(&mut self, api: Api, kind: RowKind) -> u32 {
        *self.keyed.entry(Key::Overflow { api, kind }).or_insert_with(|| {
            let name = OVERFLOW.to_owned();
            add(&mut self.tallies, Row { name, api, kind, overflow: true, ..Row::default() })
        })
    }

    /// The rows of the innermost of `zones` and of the zone round it.
    pub fn of_zone(&mut self, api: Api, zones: &Zones, name: &str) -> (u32, u32) {
        let outer_depth = zones.len().saturating_sub(1);
        if self.by != GroupBy::Zone {
            let outer =
                zones.iter().nth_back(1).map_or(NO_ROW, |outer| self.zone(api, NO_ROW, outer));
            return (self.zone(api, NO_ROW, name), outer);
        }
        let outer =
            zones.iter().take(outer_depth).fold(NO_ROW, |outer, name| self.zone(api, outer, name));
        (self.zone(api, outer, name), outer)
    }

    /// The row of a host zone inside `outer`.
    pub fn of_host_zone(&mut self, api: Api, outer: &Zones, name: &str) -> u32 {
        let outer = outer.iter().take(if self.by == GroupBy::Zone { usize::MAX } else { 0 });
        let outer = outer.fold(NO_ROW, |outer, name| self.zone(api, outer, name));
        self.zone(api, outer, name)
    }

    fn zone(&mut self, api: Api, outer: u32, name: &str) -> u32 {
        if let Some(&row) = self.zones.get(&(api, outer)).and_then(|names| names.get(name)) {
            return row;
        }
        let kind = RowKind::Of(Kind::Zone);
        if self.zone_rows >= MAX_ZONE_ROWS || self.zone_name_bytes >= MAX_ZONE_NAME_BYTES {
            return self.overflow(api, kind);
        }
        let mut zones = Vec::new();
        if self.by == GroupBy::Zone {
            zones.extend(
                self.tallies.get(outer as usize).iter().flat_map(|outer| &outer.row.zones).cloned(),
            );
            zones.push(name.to_owned());
        }
        self.zone_rows += 1;
        self.zone_name_bytes +=
            name.len() + zones.iter().map(|zone| zone.len() + size_of::<String>()).sum::<usize>();
        let row = add(
            &mut self.tallies,
            Row { name: name.to_owned(), api, kind, zones, ..Row::default() },
        );
        self.zones.entry((api, outer)).or_default().insert(name.into(), row);
        row
    }
}

fn add(tallies: &mut Vec<Tally>, mut row: Row) -> u32 {
    row.self_ns = (row.kind == Kind::Zone).then_some(0);
    let mut tally = Tally::default();
    tally.row = row;
    tallies.push(tally);
    tallies.len() as u32 - 1
}

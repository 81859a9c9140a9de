//! Any number of traces, joined on one clock and filtered.

mod align;
mod filter;
mod info;
mod name_limit;
mod step_map;
mod stream;
mod stream_reader;

pub use align::Alignment;
pub use filter::{Filter, Pattern, ProcessSelector};
pub use info::{ProcessInfo, QueueInfo};
pub(crate) use name_limit::lost_its_name;
pub use step_map::{EventStep, StepRange};
pub(crate) use step_map::{ProcessSteps, StepEdge, StepMap};
pub use stream::InputStream;
pub use stream_reader::Visited;

use crate::Error;
use crate::stacks::{Place, PlaceId, StackTable};
use align::{Aligner, shifted};
use name_limit::NameLimit;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use stream::StreamInfo;
use stream_reader::StreamReader;
use warpglass_trace::names;
use warpglass_trace::{
    Api, Catalog, Damage, Device, Event, HostNs, Kernel, KernelId, Kind, NameSource, Origin,
    QueueId, ReadError, ThreadSample, Trace, Window,
};

/// Any more symbols keep their full names.
const MAX_SHORT_NAMES: usize = 20_000;

/// The attribute that tells equal devices without a UUID apart: the position in their API's list.
const DEVICE_INDEX: &str = "index";

/// The traces to read.
///
/// Times are on the monotonic clock of the machine that started first. Those of other machines are
/// moved onto it by way of their wall clocks.
#[derive(Default)]
pub struct Input {
    traces: Vec<Trace>,
    paths: Vec<PathBuf>,
    infos: Vec<StreamInfo>,
    processes: Vec<ProcessInfo>,
    devices: Vec<Device>,
    queues: Vec<QueueInfo>,
    filter: Filter,
    /// The filter without its choice of names, zones and steps.
    time_filter: Filter,
    steps: StepMap,
    start: HostNs,
    alignment: Option<Alignment>,
    /// By full name, for kernels that are named by a symbol.
    short_names: OnceCell<FxHashMap<String, String>>,
    /// By queue, whether another queue of its process has the same name.
    has_namesake: OnceCell<Vec<bool>>,
    /// By trace and process id: the processes that have had that id, each with its start.
    pids: FxHashMap<(usize, u32), Vec<(HostNs, usize)>>,
    stacks: OnceCell<StackTable>,
    progress: Option<Box<dyn Fn(u64)>>,
}

impl Input {
    /// Opens the traces at `paths`.
    pub fn open(paths: &[impl AsRef<Path>], filter: Filter) -> Result<Self, Error> {
        Self::open_with(paths, filter, |_, _| {})
    }

    /// As [`Self::open`], in memory that does not grow with the length of names: kernels past the
    /// limits of a [`Summary`](crate::Summary) lose theirs, so this is not for exports.
    pub fn open_for_summary(paths: &[impl AsRef<Path>], filter: Filter) -> Result<Self, Error> {
        let mut limit = NameLimit::default();
        Self::open_with(paths, filter, |kernel, filter| limit.apply(kernel, filter))
    }

    fn open_with(
        paths: &[impl AsRef<Path>],
        filter: Filter,
        mut limit_name: impl FnMut(&mut Kernel, &Filter),
    ) -> Result<Self, Error> {
        if filter.from.zip(filter.to).is_some_and(|(from, to)| from > to) {
            return Err(Error::Filter("--from is later than --to".to_owned()));
        }
        let open = |path| Trace::open_abridged(path, &mut |kernel| limit_name(kernel, &filter));
        let traces: Vec<_> = paths.iter().map(open).collect::<Result<_, _>>()?;
        refuse_repeats(&traces, paths)?;
        let time_filter =
            Filter { names: Vec::new(), zones: Vec::new(), steps: None, ..filter.clone() };
        let mut input = Self { filter, time_filter, ..Self::default() };
        input.join(&traces);
        input.traces = traces;
        input.paths = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        input.supersede_labels();
        input.select_processes()?;
        input.select_kernels();
        input.list_pids();
        Ok(input)
    }

    /// The files that were opened.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Has `progress` told of each part of [`Self::event_bytes`] that a visit has read.
    pub fn on_progress(&mut self, progress: impl Fn(u64) + 'static) {
        self.progress = Some(Box::new(progress));
    }

    /// The unpacked size of all events, as a measure of the work of one visit.
    pub fn event_bytes(&self) -> u64 {
        self.traces.iter().map(Trace::event_bytes).sum()
    }

    /// When the first recording started: the moment that [`Filter::from`] counts from.
    pub fn start(&self) -> HostNs {
        self.start
    }

    /// The filter.
    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    /// Every process, including `record` itself and those that the filter leaves out.
    pub fn processes(&self) -> &[ProcessInfo] {
        &self.processes
    }

    /// Every device, once.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// Every queue, including some that have no work.
    pub fn queues(&self) -> &[QueueInfo] {
        &self.queues
    }

    /// The name of one of [`Self::queues`], with whatever tells it from the others of its process.
    pub fn queue_label(&self, queue: usize) -> String {
        let has_namesake = self.has_namesake.get_or_init(|| {
            let keys = || self.queues.iter().map(|queue| (queue.process, &queue.name));
            let mut uses = FxHashMap::<_, usize>::default();
            keys().for_each(|key| *uses.entry(key).or_default() += 1);
            keys().map(|key| uses[&key] > 1).collect()
        });
        let QueueInfo { name, api, device, .. } = &self.queues[queue];
        if has_namesake[queue] { format!("{name} ({api}, GPU {device})") } else { name.clone() }
    }

    /// How the clocks of several machines were joined, if there are several.
    pub fn alignment(&self) -> Option<&Alignment> {
        self.alignment.as_ref()
    }

    /// A name that fits a table and differs from all others, for a demangled name; else `name`.
    pub fn short_name<'a>(&'a self, name: &'a str) -> &'a str {
        let short_names = self.short_names.get_or_init(|| {
            let mut full = BTreeSet::new();
            for stream in self.streams() {
                let kernels = (0..).map(KernelId).zip(stream.catalog.kernels());
                for (id, _) in
                    kernels.filter(|(_, kernel)| kernel.name_source == NameSource::Symbol)
                {
                    if full.len() < MAX_SHORT_NAMES {
                        full.insert(stream.kernel_name(id));
                    }
                }
            }
            let full = Vec::from_iter(full);
            full.iter().map(|&name| name.to_owned()).zip(names::shorten(&full)).collect()
        });
        short_names.get(name).map_or(name, String::as_str)
    }

    /// Whether a flight recorder has let any events go.
    pub fn is_trimmed(&self) -> bool {
        self.traces.iter().any(|trace| trace.trimmed().is_some())
    }

    /// Whether any of the traces holds call stacks.
    pub fn has_stacks(&self) -> bool {
        self.streams().any(|stream| !stream.catalog.stacks().all().is_empty())
    }

    #[inline]
    fn stacks(&self) -> &StackTable {
        self.stacks.get_or_init(|| StackTable::of(&self.traces))
    }

    pub(crate) fn place(&self, id: PlaceId) -> Option<&Place> {
        id.is_known().then(|| self.stacks().place(id))?
    }

    /// The traces.
    pub(crate) fn traces(&self) -> &[Trace] {
        &self.traces
    }

    /// The streams that the filter keeps, oldest first.
    pub fn streams(&self) -> impl ExactSizeIterator<Item = InputStream<'_>> {
        self.infos.iter().enumerate().map(|(index, info)| {
            let catalog = &self.traces[info.trace].catalogs()[info.catalog];
            InputStream { input: self, filter: &self.filter, info, catalog, index, raw_start: None }
        })
    }

    /// Gives `visitor` every event that the filter keeps, stream by stream, and returns all damage.
    pub fn visit<'a, E: From<ReadError>>(
        &'a self,
        mut visitor: impl FnMut(&InputStream<'a>, Event<'_>) -> Result<(), E>,
    ) -> Result<Vec<Damage>, E> {
        self.visit_all(
            #[inline(always)]
            |stream, visited| match visited {
                Visited::Kept(event) => visitor(stream, event),
                Visited::LeftOut(_) => Ok(()),
            },
        )
    }

    /// As [`Self::visit`], and also gives the work that a filter on names or zones leaves out.
    /// Estimates under a budget need it, to know how much of all work was timed.
    pub fn visit_all<'a, E: From<ReadError>>(
        &'a self,
        visitor: impl FnMut(&InputStream<'a>, Visited<'_>) -> Result<(), E>,
    ) -> Result<Vec<Damage>, E> {
        self.visit_through(&self.filter, visitor)
    }

    /// The filter that steps are found under: the same processes and times, and all their work.
    pub(crate) fn time_filter(&self) -> &Filter {
        &self.time_filter
    }

    pub(crate) fn set_steps(&mut self, steps: StepMap) {
        self.steps = steps;
    }

    /// As [`Self::visit_all`], through [`Self::filter`] or [`Self::time_filter`].
    pub(crate) fn visit_through<'a, E: From<ReadError>>(
        &'a self,
        filter: &'a Filter,
        mut visitor: impl FnMut(&InputStream<'a>, Visited<'_>) -> Result<(), E>,
    ) -> Result<Vec<Damage>, E> {
        let mut damage: Vec<_> = self.traces.iter().flat_map(Trace::damage).cloned().collect();
        for stream in self.streams() {
            let StreamInfo { trace, shift_ns, .. } = *stream.info;
            let progress = |bytes| self.progress.iter().for_each(|progress| progress(bytes));
            let reader = StreamReader::new(
                InputStream { filter, ..stream },
                &self.traces[trace],
                self.window(shift_ns),
            );
            damage.extend(reader.read(progress, &mut visitor)?);
        }
        Ok(damage)
    }

    /// Gives `visitor` the samples of threads that `filter` keeps, each with its process. Only the
    /// streams of `record` itself are read.
    pub(crate) fn visit_samples<'a>(
        &'a self,
        filter: &'a Filter,
        mut visitor: impl FnMut(&InputStream<'a>, usize, &ThreadSample),
    ) -> Result<(), ReadError> {
        for stream in self.streams().filter(|it| it.catalog.process().origin == Origin::Recorder) {
            let StreamInfo { trace, shift_ns, .. } = *stream.info;
            let stream = InputStream { filter, ..stream };
            StreamReader::new(stream, &self.traces[trace], self.window(shift_ns)).read(
                drop,
                &mut |stream, visited| {
                    if let Visited::Kept(Event::Thread(sample)) = visited {
                        stream.process_of(sample).inspect(|&it| visitor(stream, it, sample));
                    }
                    Ok::<(), ReadError>(())
                },
            )?;
        }
        Ok(())
    }

    fn list_pids(&mut self) {
        let mut pids = FxHashMap::<_, Vec<_>>::default();
        for stream in self.streams().filter(|it| it.catalog.process().origin == Origin::Agent) {
            let own = stream.catalog.process();
            let entry = (stream.on_common_clock(own.started), stream.process_index());
            pids.entry((stream.info.trace, own.pid)).or_default().push(entry);
        }
        self.pids = pids;
    }

    /// The filter's times on the clock of a stream.
    fn window(&self, shift_ns: i64) -> Window {
        let own = |offset: Duration| {
            let offset_ns = offset.as_nanos().try_into().unwrap_or(u64::MAX);
            shifted(HostNs(self.start.0.saturating_add(offset_ns)), shift_ns.saturating_neg())
        };
        Window {
            from: self.filter.from.filter(|from| !from.is_zero()).map_or(Window::ALL.from, own),
            to: self.filter.to.map_or(Window::ALL.to, own),
        }
    }

    fn join(&mut self, traces: &[Trace]) {
        let mut catalogs: Vec<_> = catalogs_of(traces).collect();
        catalogs.sort_by_key(|(_, catalog)| catalog.process().started_unix_ns);
        let mut aligner = Aligner::default();
        let (mut processes, mut queues) = (FxHashMap::default(), FxHashMap::default());
        let mut instances = FxHashMap::<_, u32>::default();
        let (mut start, mut hosts) = (None, Vec::new());
        for (trace, catalog) in catalogs {
            let own = catalog.process();
            let shift_ns = aligner.shift_ns(trace, own);
            if own.started.0 != 0 {
                start = start.into_iter().chain([shifted(own.started, shift_ns)]).min();
            }
            let process = *processes.entry((trace, catalog.process_key())).or_insert_with(|| {
                let count = instances.entry((&own.host, own.pid)).or_default();
                *count += 1;
                self.processes.push(ProcessInfo { pid_instance: *count, ..ProcessInfo::of(own) });
                self.processes.len() - 1
            });
            let ids = (0..=catalog.queues().len() as u32).map(QueueId);
            let queues = ids.map(|id| {
                let queue = catalog.queue(id);
                let device = self.device_index(&mut hosts, &own.host, catalog.device(queue.device));
                let info = QueueInfo { process, device, api: queue.api, name: queue.name.clone() };
                *queues.entry(info).or_insert_with_key(|info| {
                    self.queues.push(info.clone());
                    self.queues.len() - 1
                })
            });
            let queues = queues.collect();
            let kernels = catalog.kernels();
            let last_symbol = kernels.iter().rposition(|kernel| {
                kernel.name_source == NameSource::Symbol && kernel.name.starts_with('_')
            });
            let demangled = vec![OnceCell::new(); last_symbol.map_or(0, |last| last + 1)];
            let apis = || catalog.queues().iter().map(|queue| queue.api);
            let launch_api = apis().find(|&api| api == Api::Cuda).or(apis().next());
            let (catalog, selected) = (catalog.index(), Vec::new());
            self.infos.push(StreamInfo {
                trace,
                catalog,
                process,
                shift_ns,
                queues,
                demangled,
                selected,
                superseded: FxHashSet::default(),
                launch_api,
            });
        }
        (self.start, self.alignment) = (start.unwrap_or_default(), aligner.alignment());
    }

    /// A zone of the library is often a label too, which the injected library has also timed.
    fn supersede_labels(&mut self) {
        let mut zones = FxHashMap::<usize, FxHashSet<String>>::default();
        let origins: Vec<_> =
            self.streams().map(|stream| stream.catalog.process().origin).collect();
        for stream in self.streams().filter(|stream| origins[stream.index] == Origin::Library) {
            let own = stream.catalog.kernels().iter().filter(|kernel| kernel.kind == Kind::Zone);
            zones
                .entry(stream.process_index())
                .or_default()
                .extend(own.map(|zone| zone.name.clone()).chain([Kernel::LIBRARY_READBACK.into()]));
        }
        for (stream, origin) in self.infos.iter_mut().zip(origins) {
            if origin == Origin::Agent {
                stream.superseded = zones.get(&stream.process).cloned().unwrap_or_default();
            }
        }
    }

    /// `hosts` are the machines of the devices so far.
    fn device_index<'a>(&mut self, hosts: &mut Vec<&'a str>, host: &'a str, new: &Device) -> usize {
        let is_same = |(known, known_host): (&Device, &&str)| match new.uuid.as_str() {
            "" => {
                let [ours, theirs] = [new, known].map(|device| device.attributes.get(DEVICE_INDEX));
                let is_other = ours.zip(theirs).is_some_and(|(ours, theirs)| ours != theirs);
                known.name == new.name && *known_host == host && !is_other
            }
            uuid => known.uuid == uuid,
        };
        self.devices.iter().zip(&*hosts).position(is_same).unwrap_or_else(|| {
            self.devices.push(new.clone());
            hosts.push(host);
            self.devices.len() - 1
        })
    }

    fn select_processes(&mut self) -> Result<(), Error> {
        let selectors = &self.filter.processes;
        if selectors.is_empty() {
            return Ok(());
        }
        let is_recorder =
            |stream: &InputStream<'_>| stream.catalog.process().origin == Origin::Recorder;
        let is_chosen = |stream: &InputStream<'_>| {
            !is_recorder(stream)
                && selectors.iter().any(|selector| selector.matches(stream.process()))
        };
        if !self.streams().any(|stream| is_chosen(&stream)) {
            let recorded = self.streams().filter(|stream| !is_recorder(stream));
            let labels: Vec<_> = recorded.take(8).map(|stream| stream.process().label()).collect();
            let known = crate::text::printable(&labels.join(", ")).into_owned();
            return Err(Error::Filter(format!(
                "--process matches none of the processes, such as: {known}"
            )));
        }
        let kept: Vec<_> =
            self.streams().map(|stream| is_recorder(&stream) || is_chosen(&stream)).collect();
        let mut kept = kept.into_iter();
        self.infos.retain(|_| kept.next() == Some(true));
        Ok(())
    }

    fn select_kernels(&mut self) {
        if self.filter.names.is_empty() {
            return;
        }
        let select = |stream: InputStream<'_>| {
            let ids = (0..stream.catalog.kernels().len() as u32).map(KernelId);
            ids.map(|id| stream.is_named_by_filter(id)).collect()
        };
        let selections: Vec<_> = self.streams().map(select).collect();
        for (stream, selected) in self.infos.iter_mut().zip(selections) {
            stream.selected = selected;
        }
    }
}

fn catalogs_of(traces: &[Trace]) -> impl Iterator<Item = (usize, &Catalog)> {
    let numbered = traces.iter().enumerate();
    numbered.flat_map(|(index, trace)| trace.catalogs().iter().map(move |catalog| (index, catalog)))
}

fn refuse_repeats(traces: &[Trace], paths: &[impl AsRef<Path>]) -> Result<(), Error> {
    let mut seen = FxHashMap::default();
    for (trace, catalog) in catalogs_of(traces) {
        let process = catalog.process();
        let identity =
            (&process.host, process.pid, process.rank, process.started.0, process.started_unix_ns);
        let first = *seen.entry(identity).or_insert(trace);
        if first != trace && process.started_unix_ns != 0 {
            return Err(Error::Repeated(
                paths[first].as_ref().into(),
                paths[trace].as_ref().into(),
            ));
        }
    }
    Ok(())
}

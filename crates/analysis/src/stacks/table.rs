//! The stacks of all streams of an input, with their symbols applied.

use super::libraries::*;
use super::model::file_name;
use super::{CallStack, Place, StackEntry, missing_symbols};
use rustc_hash::FxHashMap;
use warpglass_trace::{Catalog, Module, SourceLine, StackFrame, StackId, Symbols, Trace};

/// A [`Place`] in the user's code, or the reason why some work has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PlaceId(u32);

impl PlaceId {
    pub const NO_STACK: Self = Self(u32::MAX);
    pub const LIBRARIES: Self = Self(u32::MAX - 1);

    pub fn is_known(self) -> bool {
        self < Self::LIBRARIES
    }
}

#[derive(Default)]
pub struct StackTable {
    /// By trace and catalog.
    streams: Vec<Vec<StreamStacks>>,
    places: Vec<Place>,
}

struct StreamStacks {
    /// By frame: its entries, innermost first.
    frames: Vec<Vec<StackEntry>>,
    /// By stack.
    places: Vec<PlaceId>,
}

type Lines<'a> = FxHashMap<(&'a Module, u64), &'a [SourceLine]>;

impl StackTable {
    pub fn of(traces: &[Trace]) -> Self {
        let (mut table, mut ids) = (Self::default(), FxHashMap::default());
        for trace in traces {
            let missing = missing_symbols(trace);
            let stored = trace.catalogs().iter().flat_map(Catalog::symbols);
            let lines = Lines::from_iter(stored.chain(&missing).flat_map(by_address));
            let mut id_of = |place: &Place| {
                *ids.entry(place.clone()).or_insert_with(|| {
                    table.places.push(place.clone());
                    PlaceId(table.places.len() as u32 - 1)
                })
            };
            let streams =
                trace.catalogs().iter().map(|it| StreamStacks::of(it, &lines, &mut id_of));
            table.streams.push(streams.collect());
        }
        Place::tell_files_apart(&mut table.places);
        table
    }

    #[inline]
    pub fn place_id(&self, (trace, catalog): (usize, usize), stack: StackId) -> PlaceId {
        let places = &self.streams[trace][catalog].places;
        places.get(stack.0 as usize).copied().unwrap_or(PlaceId::NO_STACK)
    }

    pub fn place(&self, id: PlaceId) -> Option<&Place> {
        self.places.get(id.0 as usize)
    }

    /// Neighbouring frames of one library that have no names are shown as one.
    pub fn stack(&self, trace: usize, catalog: &Catalog, id: StackId) -> Option<CallStack> {
        let (stack, all) =
            (catalog.stacks().get(id)?, &self.streams[trace][catalog.index()].frames);
        let entries = stack.frames.iter().filter_map(|frame| all.get(frame.0 as usize)).flatten();
        let mut frames = Vec::from_iter(entries.cloned());
        frames.dedup_by(|outer, inner| outer.place.function.is_none() && outer == inner);
        Some(CallStack { frames, cut: stack.cut })
    }
}

fn by_address(symbols: &Symbols) -> impl Iterator<Item = ((&Module, u64), &[SourceLine])> {
    symbols.addresses.iter().map(|(address, lines)| ((&symbols.module, *address), &lines[..]))
}

impl StreamStacks {
    fn of(catalog: &Catalog, lines: &Lines<'_>, id_of: &mut impl FnMut(&Place) -> PlaceId) -> Self {
        let stacks = catalog.stacks();
        let native = |frame: &StackFrame| {
            let &StackFrame::Native { module, address } = frame else { return None };
            let module = stacks.module(module)?;
            Some((module, lines.get(&(module, address)).copied().unwrap_or_default()))
        };
        let mut functions = stacks.frames().iter().filter_map(native).flat_map(|(_, lines)| lines);
        let has_rust_main =
            functions.clone().any(|it| it.function.starts_with("std::rt::lang_start"));
        let main_crate = functions
            .find_map(|it| it.function.strip_suffix("::main").filter(|name| !name.contains(':')))
            .filter(|_| has_rust_main);
        let frames =
            Vec::from_iter(stacks.frames().iter().map(|frame| match (frame, native(frame)) {
                (StackFrame::Python(line), _) => {
                    let is_own = !is_python_library(&line.file);
                    vec![StackEntry { place: line.into(), module: None, is_own }]
                }
                (_, Some((module, lines @ [_, ..]))) => {
                    lines.iter().map(|line| native_entry(module, line, main_crate)).collect()
                }
                (&StackFrame::Native { address, .. }, Some((module, [])))
                    if !is_library_module(module) =>
                {
                    let function = Some(format!("{}+{address:#x}", file_name(&module.path)));
                    let place = Place { function, ..Place::default() };
                    vec![StackEntry { place, module: Some(module.path.clone()), is_own: true }]
                }
                (_, unnamed) => {
                    let module = unnamed.map(|(module, _)| module.path.clone());
                    vec![StackEntry { place: Place::default(), module, is_own: false }]
                }
            }));
        let places = stacks.all().iter().map(|stack| {
            let entries = stack.frames.iter().filter_map(|id| frames.get(id.0 as usize)).flatten();
            users_place(entries).map_or(PlaceId::LIBRARIES, &mut *id_of)
        });
        Self { places: places.collect(), frames }
    }
}

fn native_entry(module: &Module, line: &SourceLine, main_crate: Option<&str>) -> StackEntry {
    let is_library = is_library_module(module)
        || match line.file.as_str() {
            "" => is_library_function(&line.function, main_crate),
            file => is_library_source(file),
        };
    StackEntry { place: line.into(), module: Some(module.path.clone()), is_own: !is_library }
}

/// A frame with a line comes first, since libraries that are linked in seldom have any. The code of
/// `python -c` has the same name as generated code, and is told from it by being outermost.
fn users_place<'a>(entries: impl Iterator<Item = &'a StackEntry> + Clone) -> Option<&'a Place> {
    let is_unnamed = |entry: &&StackEntry| entry.place.file.as_deref() == Some("<string>");
    let mut own = entries.clone().filter(|entry| entry.is_own);
    let typed = || entries.clone().last().filter(is_unnamed).and(entries.clone().find(is_unnamed));
    let found = own.clone().find(|entry| entry.place.file.is_some());
    Some(&found.or_else(typed).or_else(|| own.next())?.place)
}

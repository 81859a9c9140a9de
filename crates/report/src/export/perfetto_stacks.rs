//! Call stacks as Perfetto's interned data.

use super::protobuf::Message;
use rustc_hash::FxHashMap;
use warpglass_analysis::InputStream;
use warpglass_analysis::stacks::StackEntry;
use warpglass_trace::StackId;

/// Field numbers, from Perfetto's `.proto` files.
mod field {
    pub const FUNCTION_NAMES: u32 = 5;
    pub const FRAMES: u32 = 6;
    pub const CALLSTACKS: u32 = 7;
    pub const MAPPING_PATHS: u32 = 17;
    pub const SOURCE_PATHS: u32 = 18;
    pub const MAPPINGS: u32 = 19;
    pub const ID: u32 = 1;
    pub const TEXT: u32 = 2;
    pub const FRAME_FUNCTION: u32 = 2;
    pub const FRAME_MAPPING: u32 = 3;
    pub const FRAME_ADDRESS: u32 = 4;
    pub const FRAME_SOURCE: u32 = 5;
    pub const FRAME_LINE: u32 = 6;
    pub const CALLSTACK_FRAME: u32 = 2;
    pub const MAPPING_PATH: u32 = 7;
}

#[derive(Default)]
pub struct InternedStacks {
    /// Entries that have not been written yet, as the contents of an `InternedData`.
    pub new: Message,
    last_id: u64,
    /// By table and text.
    texts: FxHashMap<(u32, String), u64>,
    frames: FxHashMap<StackEntry, u64>,
    stacks: FxHashMap<(usize, StackId), Option<u64>>,
}

impl InternedStacks {
    pub fn id(&mut self, stream: &InputStream<'_>, stack: StackId) -> Option<u64> {
        if let Some(&id) = self.stacks.get(&(stream.index(), stack)) {
            return id;
        }
        let id = stream.stack(stack).filter(|it| !it.frames.is_empty()).map(|stack| {
            let frames = Vec::from_iter(stack.frames.into_iter().rev().map(|it| self.frame(it)));
            self.add(field::CALLSTACKS, |it| {
                frames.iter().fold(it, |it, &id| it.number(field::CALLSTACK_FRAME, id))
            })
        });
        self.stacks.insert((stream.index(), stack), id);
        id
    }

    fn add(&mut self, table: u32, fill: impl FnOnce(&mut Message) -> &mut Message) -> u64 {
        self.last_id += 1;
        self.new.nested(table, |entry| fill(entry.number(field::ID, self.last_id)));
        self.last_id
    }

    fn text(&mut self, table: u32, text: String) -> u64 {
        let key = (table, text);
        self.texts.get(&key).copied().unwrap_or_else(|| {
            let mut id = self.add(table, |entry| entry.text(field::TEXT, &key.1));
            if table == field::MAPPING_PATHS {
                id = self.add(field::MAPPINGS, |mapping| mapping.number(field::MAPPING_PATH, id));
            }
            self.texts.insert(key, id);
            id
        })
    }

    fn frame(&mut self, entry: StackEntry) -> u64 {
        if let Some(&id) = self.frames.get(&entry) {
            return id;
        }
        let function = self.text(field::FUNCTION_NAMES, entry.name());
        let module = entry.module.as_deref().unwrap_or("python").trim_start_matches('/');
        let mapping = self.text(field::MAPPING_PATHS, module.to_owned());
        let source = entry.place.file.clone().map(|file| self.text(field::SOURCE_PATHS, file));
        // Perfetto takes frames with one name and address for the same, so each gets its own.
        let address = self.frames.len() as u64;
        let id = self.add(field::FRAMES, |frame| {
            frame.number(field::FRAME_FUNCTION, function).number(field::FRAME_MAPPING, mapping);
            frame.number(field::FRAME_ADDRESS, address);
            source.into_iter().for_each(|source| _ = frame.number(field::FRAME_SOURCE, source));
            entry
                .place
                .line
                .into_iter()
                .fold(frame, |frame, line| frame.number(field::FRAME_LINE, line.into()))
        });
        self.frames.insert(entry, id);
        id
    }
}

//! Source files and lines, from `OpLine` or from `NonSemantic.Shader.DebugInfo.100`.
//!
//! Whatever is malformed is left out.

use super::shader::Shader;
use crate::reflection::literal;
use rspirv::spirv::Op;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use warpglass_trace::code::{SourceFile, SourceLine};

const SET: &str = "NonSemantic.Shader.DebugInfo.";

const FUNCTION: u32 = 20;
const LEXICAL_BLOCK: u32 = 21;
const SCOPE: u32 = 23;
const NO_SCOPE: u32 = 24;
const INLINED_AT: u32 = 25;
const SOURCE: u32 = 35;
const SOURCE_CONTINUED: u32 = 102;
const LINE: u32 = 103;
const NO_LINE: u32 = 104;

/// Strings may be used many times, so these bound what is kept of them.
const MOST_SOURCE_BYTES: usize = 1 << 20;
const MOST_SOURCE_LINES: usize = 100_000;
const MOST_PATH_WORDS: usize = 128;
const MOST_NAME_WORDS: usize = 32;
const MOST_FILES: usize = 1024;

/// A call that was inlined.
#[derive(Clone, Copy)]
pub struct InlinedCall {
    pub line: SourceLine,
    /// The call that it is itself part of. That one has a lower position.
    pub outer: Option<usize>,
}

/// Where an instruction came from.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub line: Option<SourceLine>,
    /// A position in [`DebugInfo::calls`].
    pub call: Option<usize>,
}

#[derive(Default)]
pub struct DebugInfo {
    pub files: Vec<SourceFile>,
    pub names: Vec<String>,
    pub calls: Vec<InlinedCall>,
    /// For each instruction of the module's code.
    pub origins: Vec<Origin>,
}

#[derive(Default)]
struct Reader<'a> {
    info: DebugInfo,
    strings: FxHashMap<u32, &'a [u32]>,
    object_names: FxHashMap<u32, &'a [u32]>,
    constants: FxHashMap<u32, u32>,
    /// Positions in the lists of `info`: by path and by name, and then by id.
    paths: FxHashMap<String, u32>,
    names: FxHashMap<String, u32>,
    files: FxHashMap<u32, u32>,
    calls: FxHashMap<u32, usize>,
    /// The file and the function of each scope.
    scopes: FxHashMap<u32, (u32, Option<u32>)>,
    texts: Vec<(u32, String)>,
    text_bytes: usize,
    line: Option<(u32, u32)>,
    /// The names of the function that is being read, and of the source's function inside it.
    function: Option<u32>,
    scope: Option<u32>,
    call: Option<usize>,
}

impl DebugInfo {
    pub fn of(shader: &Shader) -> Self {
        let (mut reader, module) = (Reader::default(), &shader.module);
        for (index, instruction) in module.declarations.iter().chain(&module.code).enumerate() {
            match (shader.debug_instruction(instruction), instruction.op) {
                (Some((set, id, number, arguments)), _) if set.starts_with(SET) => {
                    reader.read_extended(id, number, arguments)
                }
                (None, Some(op)) => reader.read(op, instruction.operands()),
                _ => None,
            };
            if index >= module.declarations.len() {
                // glslang does not repeat a line in the next block, so it stays in force there.
                let function = reader.scope.or(reader.function);
                let line = reader.line.map(|(file, line)| SourceLine { file, line, function });
                reader.info.origins.push(Origin { line, call: reader.call });
            }
        }
        reader.finish()
    }
}

fn clipped(words: &[u32], most: usize) -> String {
    literal(&words[..words.len().min(most)])
}

impl<'a> Reader<'a> {
    fn read(&mut self, op: Op, operands: &'a [u32]) -> Option<()> {
        match (op, operands) {
            (Op::String, [id, text @ ..]) => _ = self.strings.insert(*id, text),
            (Op::Name, [id, text @ ..]) => _ = self.object_names.insert(*id, text),
            (Op::Constant, &[_, id, value]) => _ = self.constants.insert(id, value),
            (Op::Source, [_, _, path, text @ ..]) => {
                let file = self.file_named(*path)?;
                self.texts.push((file, String::new()));
                self.add_text(text);
            }
            (Op::SourceContinued, text) => self.add_text(text),
            (Op::Line, &[path, line, _]) => {
                self.line = self.file_named(path).map(|file| (file, line)).filter(|_| line > 0);
            }
            (Op::NoLine, _) => self.line = None,
            (Op::Function, [_, id, ..]) => {
                self.function = self.object_names.get(id).copied().map(|name| self.name(name));
            }
            (Op::FunctionEnd, _) => (self.line, self.scope, self.call) = (None, None, None),
            _ => {}
        }
        Some(())
    }

    fn read_extended(&mut self, id: u32, number: u32, arguments: &[u32]) -> Option<()> {
        match (number, arguments) {
            (SOURCE, [path, text @ ..]) => {
                let file = self.file_named(*path)?;
                self.files.insert(id, file);
                self.texts.push((file, String::new()));
                self.add_text(self.strings.get(text.first()?)?);
            }
            (SOURCE_CONTINUED, [text]) => self.add_text(self.strings.get(text)?),
            (FUNCTION, [name, _, source, ..]) => {
                let name = self.strings.get(name).copied().map(|name| self.name(name));
                self.scopes.insert(id, (*self.files.get(source)?, name));
            }
            (LEXICAL_BLOCK, [source, _, _, parent, ..]) => {
                let function = self.scopes.get(parent).and_then(|scope| scope.1);
                self.scopes.insert(id, (*self.files.get(source)?, function));
            }
            (INLINED_AT, [line, scope, outer @ ..]) => {
                let &(file, function) = self.scopes.get(scope)?;
                let line = SourceLine { file, line: *self.constants.get(line)?, function };
                let outer = outer.first().and_then(|outer| self.calls.get(outer)).copied();
                self.calls.insert(id, self.info.calls.len());
                self.info.calls.push(InlinedCall { line, outer });
            }
            (SCOPE, [scope, call @ ..]) => {
                self.scope = self.scopes.get(scope).and_then(|scope| scope.1);
                self.call = call.first().and_then(|call| self.calls.get(call)).copied();
            }
            // This only stands before a merge instruction and its branch, which belong to the line.
            (NO_SCOPE, _) => {}
            (LINE, [source, line, ..]) => {
                let (file, line) = (self.files.get(source), self.constants.get(line));
                self.line = file.copied().zip(line.copied().filter(|&line| line > 0));
            }
            (NO_LINE, _) => self.line = None,
            _ => {}
        }
        Some(())
    }

    /// glslang adds the types of the parameters to a function's name.
    fn name(&mut self, words: &[u32]) -> u32 {
        let whole = clipped(words, MOST_NAME_WORDS);
        let name = whole.split('(').next().unwrap_or_default();
        *self.names.entry(name.to_owned()).or_insert_with(|| {
            self.info.names.push(name.to_owned());
            self.info.names.len() as u32 - 1
        })
    }

    fn file_named(&mut self, string: u32) -> Option<u32> {
        if let Some(&file) = self.files.get(&string) {
            return Some(file);
        }
        let file = self.file_at(clipped(self.strings.get(&string)?, MOST_PATH_WORDS))?;
        self.files.insert(string, file);
        Some(file)
    }

    fn file_at(&mut self, path: String) -> Option<u32> {
        let files = &mut self.info.files;
        if files.len() == MOST_FILES {
            return self.paths.get(&path).copied();
        }
        Some(*self.paths.entry(path.clone()).or_insert_with(|| {
            files.push(SourceFile { path, lines: Vec::new() });
            files.len() as u32 - 1
        }))
    }

    fn add_text(&mut self, words: &[u32]) {
        let more = clipped(words, MOST_SOURCE_BYTES.saturating_sub(self.text_bytes) / 4);
        self.text_bytes += more.len();
        if let Some((_, text)) = self.texts.last_mut() {
            text.push_str(&more);
        }
    }

    /// Numbers the lines of each text as its compiler did.
    fn finish(mut self) -> DebugInfo {
        let (mut lines, mut room) = (BTreeMap::new(), MOST_SOURCE_LINES);
        let texts = std::mem::take(&mut self.texts);
        for (own, text) in &texts {
            let (mut file, mut number) = (Some(*own), 1u32);
            for line in text.trim_start_matches('\u{feff}').lines().take(room) {
                room -= 1;
                if let Some((next, path)) = line_directive(line) {
                    // DXC doubles each backslash of a path here, and glslang does not.
                    let find = |path: &str| self.paths.get(path).copied();
                    file = path.map_or(file, |it| find(it).or(find(&it.replace("\\\\", "\\"))));
                    number = next;
                } else {
                    lines.extend(file.map(|file| ((file, number), line)));
                    number = number.saturating_add(1);
                }
            }
        }
        for ((file, number), text) in lines {
            self.info.files[file as usize].lines.push((number, text.to_owned()));
        }
        self.info
    }
}

/// The number and the file in a line such as `#line 12 "light.glsl"`.
fn line_directive(line: &str) -> Option<(u32, Option<&str>)> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("line")?;
    Some((rest.split_whitespace().next()?.parse().ok()?, rest.split('"').nth(1)))
}

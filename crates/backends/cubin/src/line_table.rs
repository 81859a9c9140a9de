//! A cubin's DWARF line table, with NVIDIA's extension for inlined calls.

use crate::source::File;
use gimli::{AttributeValue, DebugLine, DebugLineOffset, DwLne, EndianSlice, LineInstruction};
use gimli::{LineProgramHeader, LineRow, LittleEndian, Reader};
use std::collections::BTreeMap;
use std::path::Path;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// Its first operand is the number, in their sequence, of the row that calls the rows which follow.
/// It is 0 outside inlined code.
const INLINED_CALL: DwLne = DwLne(0x90);

#[derive(Default)]
pub struct LineTable {
    pub files: Vec<File>,
    rows: Vec<Row>,
    /// The last row at each address. There is none where a sequence has ended.
    starts: BTreeMap<u64, Option<usize>>,
}

struct Row {
    /// A position in `files`, and the line there. Code that the compiler made up has line 0.
    line: (usize, u32),
    /// The row of the user's line: this one, or one of those that it was inlined in.
    users: Option<usize>,
    /// The file of the function that all of those were inlined in.
    outermost_file: usize,
}

impl LineTable {
    /// The address that the table must give an offset in a section.
    pub fn address(section: u16, offset: u64) -> u64 {
        u64::from(section) << 32 | u64::from(offset as u32)
    }

    /// A linked cubin has a unit for each source file.
    pub fn parse(bytes: &[u8]) -> gimli::Result<Self> {
        let (mut this, section, mut offset) =
            (Self::default(), DebugLine::new(bytes, LittleEndian), 0);
        while offset < bytes.len() {
            let mut program = section.program(DebugLineOffset(offset), 8, None, None)?;
            let header = program.header().clone();
            offset += header.unit_length() + usize::from(header.format().initial_length_size());
            let mut files = BTreeMap::new();
            let (mut instructions, mut row) = (header.instructions(), LineRow::new(&header));
            let (mut first, mut caller) = (this.rows.len(), None);
            while let Some(instruction) = instructions.next_instruction(&header)? {
                if let LineInstruction::UnknownExtended(INLINED_CALL, mut operands) = instruction {
                    let number = operands.read_uleb128()? as usize;
                    caller = number.checked_sub(1).and_then(|number| first.checked_add(number));
                }
                if !row.execute(instruction, &mut program)? {
                    continue;
                }
                if row.end_sequence() {
                    this.starts.entry(row.address()).or_insert(None);
                    (first, caller) = (this.rows.len(), None);
                } else {
                    let file = *files.entry(row.file_index()).or_insert_with(|| {
                        this.files.push(file(&header, row.file_index()).unwrap_or_default());
                        this.files.len() - 1
                    });
                    let line = row.line().map_or(0, |it| u32::try_from(it.get()).unwrap_or(0));
                    this.push(row.address(), (file, line), caller);
                }
                row.reset(&header);
            }
        }
        Ok(this)
    }

    fn push(&mut self, address: u64, line: (usize, u32), caller: Option<usize>) {
        let (own, caller) = (self.rows.len(), caller.and_then(|it| self.rows.get(it)));
        let outermost_file = caller.map_or(line.0, |it| it.outermost_file);
        let is_users = line.1 > 0 && (line.0 == outermost_file || self.files[line.0].is_users);
        let users = if is_users { Some(own) } else { caller.and_then(|it| it.users) };
        self.rows.push(Row { line, users, outermost_file });
        self.starts.insert(address, Some(own));
    }

    /// The innermost line of an instruction that is the user's or in the kernel's own file.
    pub fn line(&self, section: u16, offset: u64) -> Option<(usize, u32)> {
        let before = Self::address(section, 0)..=Self::address(section, offset);
        let row = (*self.starts.range(before).next_back()?.1)?;
        Some(self.rows[self.rows[row].users?].line)
    }
}

fn file(header: &LineProgramHeader<Bytes>, index: u64) -> Option<File> {
    let text = |value: AttributeValue<Bytes>| match value {
        AttributeValue::String(text) => Some(text.to_string_lossy().into_owned()),
        _ => None,
    };
    let entry = header.file(index)?;
    let folder = entry.directory(header).and_then(text).unwrap_or_default();
    let path = Path::new(&folder).join(text(entry.path_name())?);
    Some(File::new(path.to_string_lossy().into_owned(), entry.size()))
}

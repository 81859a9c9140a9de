//! `ArrowArrayStream`, over a file with one JSON object a line.

use crate::column::Type;
use crate::ffi::{Array, Schema, released_on_drop};
use serde_json::Value;
use std::ffi::{CString, c_char, c_int};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Lines, Seek};

/// The rows that are held as JSON values at one time.
const BATCH_ROWS: usize = 8192;

/// `EIO`, on every system that Python runs on.
const IO_ERROR: c_int = 5;

#[repr(C)]
pub struct Stream {
    get_schema: unsafe extern "C" fn(*mut Stream, *mut Schema) -> c_int,
    get_next: unsafe extern "C" fn(*mut Stream, *mut Array) -> c_int,
    get_last_error: unsafe extern "C" fn(*mut Stream) -> *const c_char,
    release: Option<unsafe extern "C" fn(*mut Stream)>,
    private_data: *mut Reader,
}

released_on_drop!(Stream);

struct Reader {
    row: Type,
    lines: Lines<BufReader<File>>,
    error: CString,
}

impl Stream {
    /// Reads `file` once for the types of its columns. `columns` come first, even if it has no rows.
    pub fn open(mut file: File, columns: Vec<String>) -> io::Result<Self> {
        let mut row = Type::Struct(columns.into_iter().map(|name| (name, Type::Null)).collect());
        for line in BufReader::new(&file).lines() {
            row.widen(&parse(line)?);
        }
        file.rewind()?;
        let reader = Reader { row, lines: BufReader::new(file).lines(), error: CString::default() };
        let (release, private_data) = (Some(Self::release as _), Box::into_raw(Box::new(reader)));
        Ok(Self { get_schema, get_next, get_last_error, release, private_data })
    }
}

fn parse(line: io::Result<String>) -> io::Result<Value> {
    Ok(Value::Object(serde_json::from_str(&line?)?))
}

unsafe extern "C" fn get_schema(stream: *mut Stream, out: *mut Schema) -> c_int {
    // SAFETY: the stream is live, and `out` is room for a schema.
    unsafe { out.write((*(*stream).private_data).row.schema("")) };
    0
}

unsafe extern "C" fn get_next(stream: *mut Stream, out: *mut Array) -> c_int {
    // SAFETY: the stream is live, and one thread uses it at a time.
    let reader = unsafe { &mut *(*stream).private_data };
    let batch =
        match reader.lines.by_ref().take(BATCH_ROWS).map(parse).collect::<io::Result<Vec<_>>>() {
            Ok(rows) if rows.is_empty() => Array::end(),
            Ok(rows) => reader.row.array(&Vec::from_iter(&rows)),
            Err(error) => {
                reader.error = CString::new(error.to_string()).unwrap_or_default();
                return IO_ERROR;
            }
        };
    // SAFETY: `out` is room for an array.
    unsafe { out.write(batch) };
    0
}

unsafe extern "C" fn get_last_error(stream: *mut Stream) -> *const c_char {
    // SAFETY: the stream is live.
    unsafe { (*(*stream).private_data).error.as_ptr() }
}

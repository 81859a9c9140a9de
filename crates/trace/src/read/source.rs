//! Finding the streams of a trace and their blocks, in either form.

use super::{Damage, ReadError};
use crate::layout::{self, BlockHeader, MAX_CHUNK_LEN, chunk, header, lane, u32_at, u64_at};
use crate::{HostNs, Interval};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

/// Where one stream's records are.
#[derive(Debug)]
pub struct Source {
    pub path: PathBuf,
    pub header: [u8; header::LEN],
    blocks: Vec<Block>,
}

/// The records of one chunk.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub lane: u32,
    pub offset: u64,
    pub raw_len: u32,
    /// The stored length and checksum, if it is compressed.
    packed: Option<(u32, u32)>,
    pub time: Interval<HostNs>,
    /// Whether unreadable bytes lie between this block and the stream's one before it.
    pub follows_gap: bool,
}

impl Source {
    pub fn blocks(&self, lane: u32) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(move |block| block.lane == lane)
    }
}

/// Up to `len` bytes at `offset`; fewer at the end of the file.
pub fn read_at<'a>(
    mut file: &File,
    offset: u64,
    len: usize,
    buffer: &'a mut Vec<u8>,
) -> io::Result<&'a [u8]> {
    file.seek(SeekFrom::Start(offset))?;
    buffer.clear();
    buffer.reserve(len.min(1 << 20));
    file.take(len as u64).read_to_end(buffer)?;
    Ok(buffer)
}

/// The stream files in a folder, by name.
pub fn stream_paths(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == layout::STREAM_EXTENSION)
            && path.is_file()
        {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

pub fn find(path: &Path, damage: &mut Vec<Damage>) -> Result<Vec<Source>, ReadError> {
    let metadata = fs::metadata(path).map_err(ReadError::io(path))?;
    if metadata.is_file() {
        return scan_file(path, damage);
    }
    let paths = if metadata.is_dir() {
        stream_paths(path).map_err(ReadError::io(path))?
    } else {
        Vec::new()
    };
    if paths.is_empty() {
        return Err(ReadError::NotATrace(path.to_owned()));
    }
    let mut sources = Vec::new();
    for path in paths {
        match scan_file(&path, damage) {
            Ok(found) => sources.extend(found),
            Err(ReadError::NotATrace(_)) => damage.push(Damage(format!(
                "stream {:?} has no header: the disk was full, or a file-size limit was too low",
                path.file_name().unwrap_or_default()
            ))),
            Err(error) => return Err(error),
        }
    }
    Ok(sources)
}

fn scan_file(path: &Path, damage: &mut Vec<Damage>) -> Result<Vec<Source>, ReadError> {
    let file = File::open(path).map_err(ReadError::io(path))?;
    let mut start = Vec::new();
    read_at(&file, 0, header::LEN, &mut start).map_err(ReadError::io(path))?;
    let is_packed =
        start.starts_with(layout::PACKED_MAGIC) && start.len() >= layout::PACKED_HEADER_LEN;
    let stream_header = stream_header(&start);
    if !is_packed && stream_header.is_none() {
        return Err(ReadError::NotATrace(path.to_owned()));
    }
    let version = u32_at(&start, layout::VERSION_AT);
    if version > layout::FORMAT_VERSION {
        return Err(ReadError::TooNew(path.to_owned(), version));
    }
    match stream_header {
        Some(header) => scan_stream(path, &file, header, damage).map(|source| vec![source]),
        None => scan_packed(path, &file, damage),
    }
    .map_err(ReadError::io(path))
}

pub fn stream_header(bytes: &[u8]) -> Option<[u8; header::LEN]> {
    bytes.first_chunk().copied().filter(|header| header.starts_with(layout::STREAM_MAGIC))
}

/// The chunk at `offset`, as far as it is committed, and the offset of the next.
pub fn chunk_at(file: &File, offset: u64) -> io::Result<Option<(Block, u64)>> {
    let mut bytes = Vec::new();
    if read_at(file, offset, chunk::RECORDS, &mut bytes)?.len() < chunk::RECORDS
        || !bytes.starts_with(layout::CHUNK_MAGIC)
    {
        return Ok(None);
    }
    let (capacity, committed) = (u32_at(&bytes, chunk::CAPACITY), u32_at(&bytes, chunk::COMMITTED));
    if capacity as usize > MAX_CHUNK_LEN
        || u64::from(committed) + chunk::RECORDS as u64 > capacity.into()
    {
        return Ok(None);
    }
    let block = Block {
        lane: u32_at(&bytes, chunk::LANE),
        offset: offset + chunk::RECORDS as u64,
        raw_len: committed,
        packed: None,
        time: Interval::new(HostNs(0), HostNs(u64::MAX)),
        follows_gap: false,
    };
    Ok(Some((block, offset + u64::from(capacity))))
}

fn scan_stream(
    path: &Path,
    file: &File,
    header: [u8; header::LEN],
    damage: &mut Vec<Damage>,
) -> io::Result<Source> {
    let mut blocks = Vec::new();
    let mut offset = u32_at(&header, header::HEADER_LEN).into();
    while let Some((block, next)) = chunk_at(file, offset)? {
        blocks.push(block);
        offset = next;
    }
    if offset.min(file.metadata()?.len()) < u64_at(&header, header::FILE_LEN) {
        damage.push(Damage(format!(
            "the stream of process {} is cut short",
            u32_at(&header, header::PID)
        )));
    }
    Ok(Source { path: path.to_owned(), header, blocks })
}

fn scan_packed(path: &Path, file: &File, damage: &mut Vec<Damage>) -> io::Result<Vec<Source>> {
    let file_len = file.metadata()?.len();
    let mut sources = BTreeMap::new();
    let (mut buffer, mut reader) = (Vec::new(), BlockReader::default());
    let mut offset = layout::PACKED_HEADER_LEN as u64;
    let (mut follows_gap, mut damaged, mut ended) = (false, false, false);
    while offset < file_len && !ended {
        let Some(found) = BlockHeader::parse(read_at(file, offset, BlockHeader::LEN, &mut buffer)?)
        else {
            (follows_gap, damaged) = (true, true);
            offset = next_block(file, offset + 1, &mut buffer)?.unwrap_or(file_len);
            continue;
        };
        let block = Block {
            lane: found.lane,
            offset: offset + BlockHeader::LEN as u64,
            raw_len: found.raw_len,
            packed: Some((found.stored_len, found.checksum)),
            time: Interval::new(HostNs(found.first_ns), HostNs(found.last_ns)),
            follows_gap: std::mem::take(&mut follows_gap),
        };
        offset = block.offset + u64::from(found.stored_len);
        let new_source =
            || Source { path: path.to_owned(), header: [0; header::LEN], blocks: Vec::new() };
        match found.lane {
            lane::END => ended = true,
            lane::DAMAGE => match reader.read_from(file, &block)? {
                Some(text) => damage.push(Damage(String::from_utf8_lossy(text).into_owned())),
                None => damaged = true,
            },
            lane::HEADER => match reader.read_from(file, &block)?.and_then(stream_header) {
                Some(header) => {
                    sources.entry(found.stream).or_insert_with(new_source).header = header
                }
                None => damaged = true,
            },
            _ => sources.entry(found.stream).or_insert_with(new_source).blocks.push(block),
        }
    }
    if !ended {
        damage.push(Damage("the file is cut short".to_owned()));
    } else if damaged {
        damage.push(Damage("parts of the file are damaged".to_owned()));
    }
    Ok(sources.into_values().collect())
}

/// The first valid block header from `offset` on.
fn next_block(file: &File, mut offset: u64, buffer: &mut Vec<u8>) -> io::Result<Option<u64>> {
    const STRIDE: usize = 64 << 10;
    while read_at(file, offset, STRIDE + BlockHeader::LEN, buffer)?.len() >= BlockHeader::LEN {
        if let Some(at) =
            buffer.windows(BlockHeader::LEN).position(|bytes| BlockHeader::parse(bytes).is_some())
        {
            return Ok(Some(offset + at as u64));
        }
        offset += STRIDE as u64;
    }
    Ok(None)
}

/// Loads blocks, reusing its buffers and open file.
#[derive(Default)]
pub struct BlockReader {
    open: Option<(PathBuf, File)>,
    stored: Vec<u8>,
    raw: Vec<u8>,
    decompressor: zstd::bulk::Decompressor<'static>,
}

impl BlockReader {
    /// A block's records, or `None` if they fail their check.
    pub fn read(&mut self, source: &Source, block: &Block) -> Result<Option<&[u8]>, ReadError> {
        let (path, file) = match self.open.take() {
            Some(open) if open.0 == source.path => open,
            _ => (
                source.path.clone(),
                File::open(&source.path).map_err(ReadError::io(&source.path))?,
            ),
        };
        let loaded = self
            .read_from(&file, block)
            .map(|records| records.is_some())
            .map_err(ReadError::io(&path))?;
        self.open = Some((path, file));
        Ok(loaded.then_some(&self.raw[..]))
    }

    fn read_from(&mut self, file: &File, block: &Block) -> io::Result<Option<&[u8]>> {
        let raw_len = block.raw_len as usize;
        let Some((stored_len, checksum)) = block.packed else {
            return read_at(file, block.offset, raw_len, &mut self.raw).map(Some);
        };
        if crc32fast::hash(read_at(file, block.offset, stored_len as usize, &mut self.stored)?)
            != checksum
        {
            return Ok(None);
        }
        self.raw.clear();
        self.raw.reserve(raw_len);
        let unpacked = self.decompressor.decompress_to_buffer(&self.stored, &mut self.raw);
        Ok(unpacked.is_ok_and(|len| len == raw_len).then_some(&self.raw[..]))
    }
}

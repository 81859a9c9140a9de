//! Finding the streams of a trace and their blocks, in either form.

use super::block::Stored;
use super::{Block, BlockReader, Damage, ReadError};
use crate::layout::{self, BlockHeader, MAX_CHUNK_LEN, chunk, header, lane, u32_at, u64_at};
use crate::trim::{Cut, Trimmed};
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
    /// As [`Cut::in_flight`].
    pub in_flight: Vec<u8>,
}

/// What a search of a trace's files gives.
#[derive(Default)]
pub struct Found {
    pub sources: Vec<Source>,
    pub damage: Vec<Damage>,
    /// Without its cuts, which the sources have.
    pub trimmed: Option<Trimmed>,
}

impl Source {
    pub fn empty(header: [u8; header::LEN]) -> Self {
        Self { path: PathBuf::new(), header, blocks: Vec::new(), in_flight: Vec::new() }
    }

    /// The blocks that are chunks of a stream's file.
    pub fn chunks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(|block| matches!(block.stored, Stored::Chunk { .. }))
    }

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

pub fn find(path: &Path) -> Result<Found, ReadError> {
    let metadata = fs::metadata(path).map_err(ReadError::io(path))?;
    let mut found = Found::default();
    if metadata.is_file() {
        scan_file(path, &Cut::default(), &mut found)?;
        return Ok(found);
    }
    if !metadata.is_dir() {
        return Err(ReadError::NotATrace(path.to_owned()));
    }
    let trimmed = Trimmed::load(path);
    if let Err(error) = &trimmed {
        found.damage.push(Damage(format!("the totals of trimmed events are damaged: {error}")));
    }
    let trimmed = trimmed.ok().flatten();
    scan_folder(path, trimmed.as_ref().unwrap_or(&Trimmed::default()), &mut found)?;
    if trimmed.is_none() && found.sources.is_empty() && found.damage.is_empty() {
        return Err(ReadError::NotATrace(path.to_owned()));
    }
    if let Some(trimmed) = trimmed {
        let troubles = [
            ("processes that were trimmed away without closing their recording", trimmed.unclosed),
            ("damaged blocks among the trimmed events", trimmed.damaged),
        ];
        let troubles = troubles.into_iter().filter(|(_, count)| *count > 0);
        found.damage.extend(troubles.map(|(what, count)| Damage(format!("{what}: {count}"))));
        found.trimmed = Some(Trimmed { streams: BTreeMap::new(), ..trimmed });
    }
    Ok(found)
}

pub fn scan_folder(folder: &Path, trimmed: &Trimmed, found: &mut Found) -> Result<(), ReadError> {
    let paths = stream_paths(folder).map_err(ReadError::io(folder))?;
    let uncut = Cut::default();
    for path in paths {
        let cut = trimmed.cut_of(&path).unwrap_or(&uncut);
        match if cut.is_whole { Ok(()) } else { scan_file(&path, cut, found) } {
            Err(ReadError::NotATrace(_)) => found.damage.push(Damage(format!(
                "stream {:?} has no header: the disk was full, a file-size limit was too low, or \
                 its process had only just started",
                path.file_name().unwrap_or_default()
            ))),
            outcome => outcome?,
        }
    }
    Ok(())
}

fn scan_file(path: &Path, cut: &Cut, found: &mut Found) -> Result<(), ReadError> {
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
        Some(header) => scan_stream(path, &file, header, cut, found),
        None => scan_packed(path, &file, found),
    }
    .map_err(ReadError::io(path))
}

pub fn stream_header(bytes: &[u8]) -> Option<[u8; header::LEN]> {
    bytes.first_chunk().copied().filter(|header| header.starts_with(layout::STREAM_MAGIC))
}

/// The chunk at `offset`, as far as it is committed.
pub fn chunk_at(file: &File, offset: u64) -> io::Result<Option<Block>> {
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
    let stored = Stored::Chunk { capacity: capacity - chunk::RECORDS as u32, skipped: 0 };
    let lane = u32_at(&bytes, chunk::LANE);
    Ok(Some(Block::new(lane, offset + chunk::RECORDS as u64, committed, stored)))
}

fn scan_stream(
    path: &Path,
    file: &File,
    header: [u8; header::LEN],
    cut: &Cut,
    found: &mut Found,
) -> io::Result<()> {
    let in_flight = cut.in_flight.clone();
    let mut blocks = Vec::from_iter((!in_flight.is_empty()).then(|| Block::in_flight(&in_flight)));
    let file_len = file.metadata()?.len();
    let kept = |offset| cut.next_kept(offset).min(file_len.max(offset));
    let mut offset = kept(u32_at(&header, header::HEADER_LEN).into());
    while let Some(mut block) = chunk_at(file, offset)? {
        if let Stored::Chunk { skipped, .. } = &mut block.stored {
            *skipped = cut.skipped.get(&offset).copied().unwrap_or(0);
        }
        blocks.push(block);
        offset = kept(block.chunk_end());
    }
    // A running process may by now have written events that name what was defined during the scan.
    for block in blocks.iter_mut().rev().filter(|block| block.lane == lane::DEFINITIONS) {
        if !block.is_full() {
            *block = chunk_at(file, block.chunk())?.unwrap_or(*block);
        }
    }
    if offset.min(file_len) < u64_at(&header, header::FILE_LEN) {
        let pid = u32_at(&header, header::PID);
        found.damage.push(Damage(format!("the stream of process {pid} is cut short")));
    }
    found.sources.push(Source { path: path.to_owned(), header, blocks, in_flight });
    Ok(())
}

fn scan_packed(path: &Path, file: &File, into: &mut Found) -> io::Result<()> {
    let damage = &mut into.damage;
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
            stored: Stored::Compressed { len: found.stored_len, checksum: found.checksum },
            time: Interval::new(HostNs(found.first_ns), HostNs(found.last_ns)),
            follows_gap: std::mem::take(&mut follows_gap),
        };
        offset = block.offset + u64::from(found.stored_len);
        let new_source = || Source { path: path.to_owned(), ..Source::empty([0; header::LEN]) };
        match found.lane {
            lane::END => ended = true,
            lane::DAMAGE => match reader.read_from(file, &block)? {
                Some(text) => damage.push(Damage(String::from_utf8_lossy(text).into_owned())),
                None => damaged = true,
            },
            lane::TRIMMED => {
                let json = reader.read_from(file, &block)?;
                into.trimmed = json.and_then(|json| serde_json::from_slice(json).ok());
                damaged |= into.trimmed.is_none();
            }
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
    into.sources.extend(sources.into_values());
    Ok(())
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

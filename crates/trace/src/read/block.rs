//! One chunk's records: where they are, and loading them.

use super::source::read_at;
use super::{ReadError, Source};
use crate::codec::without_first;
use crate::layout::{chunk, lane};
use crate::{HostNs, Interval};
use std::fs::File;
use std::io;
use std::path::PathBuf;

/// The records of one chunk.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub lane: u32,
    pub offset: u64,
    pub raw_len: u32,
    pub stored: Stored,
    pub time: Interval<HostNs>,
    /// Whether unreadable bytes lie between this block and the stream's one before it.
    pub follows_gap: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Stored {
    /// In a stream's chunk that holds up to `capacity` bytes of records, the first `skipped` of which
    /// have been trimmed.
    Chunk {
        capacity: u32,
        skipped: u32,
    },
    Compressed {
        len: u32,
        checksum: u32,
    },
    /// In [`Source::in_flight`].
    InFlight,
}

impl Block {
    /// A block whose times are not known.
    pub fn new(lane: u32, offset: u64, raw_len: u32, stored: Stored) -> Self {
        let time = Interval::new(HostNs(0), HostNs(u64::MAX));
        Self { lane, offset, raw_len, stored, time, follows_gap: false }
    }

    pub fn in_flight(records: &[u8]) -> Self {
        Self::new(lane::EVENTS, 0, records.len() as u32, Stored::InFlight)
    }

    /// The offset of its chunk in a stream.
    pub fn chunk(&self) -> u64 {
        self.offset - chunk::RECORDS as u64
    }

    /// The offset of the next.
    pub fn chunk_end(&self) -> u64 {
        self.offset + u64::from(self.raw_len) + self.room()
    }

    /// The bytes that its writer has left.
    pub fn room(&self) -> u64 {
        match self.stored {
            Stored::Chunk { capacity, .. } => capacity.saturating_sub(self.raw_len).into(),
            _ => 0,
        }
    }

    /// Whether no record can be added.
    pub fn is_full(&self) -> bool {
        self.room() < 2
    }

    pub fn skipped(&self) -> u32 {
        if let Stored::Chunk { skipped, .. } = self.stored { skipped } else { 0 }
    }

    /// The bytes of a chunk from `start` on, as they are: they cannot be decoded without the rest.
    pub fn bytes_from(self, start: u32) -> Self {
        let stored = Stored::Chunk { capacity: 0, skipped: 0 };
        Self::new(self.lane, self.offset + u64::from(start), self.raw_len - start, stored)
    }

    /// The chunk as it was when its records had this length.
    pub fn until(self, raw_len: u32) -> Self {
        Self { raw_len, ..self }
    }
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
        if let Stored::InFlight = block.stored {
            self.raw.clone_from(&source.in_flight);
            return Ok(Some(&self.raw));
        }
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

    pub fn read_from(&mut self, file: &File, block: &Block) -> io::Result<Option<&[u8]>> {
        let raw_len = block.raw_len as usize;
        let Stored::Compressed { len, checksum } = block.stored else {
            read_at(file, block.offset, raw_len, &mut self.raw)?;
            if block.skipped() > 0 {
                self.raw = without_first(&self.raw, block.skipped() as usize);
            }
            return Ok(Some(&self.raw));
        };
        if crc32fast::hash(read_at(file, block.offset, len as usize, &mut self.stored)?) != checksum
        {
            return Ok(None);
        }
        self.raw.clear();
        self.raw.reserve(raw_len);
        let unpacked = self.decompressor.decompress_to_buffer(&self.stored, &mut self.raw);
        Ok(unpacked.is_ok_and(|len| len == raw_len).then_some(&self.raw[..]))
    }
}

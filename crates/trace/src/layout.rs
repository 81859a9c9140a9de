//! The bytes of stream files and packed files. All numbers are little-endian.
//!
//! ```text
//! stream file   header | chunk | chunk | ...     each starts on a page of the writing machine
//!   header      0 "WGSTREAM"  8 version  12 header length  16 ended  20 errno  24 dropped (u64)
//!               32 length of the file (u64)  40 pid  44 the space of that pid
//!   chunk       0 "WGCK"  4 lane  8 capacity  12 committed length of the records  16 records...
//!
//! packed file   "WGPACKED" version | block | block | ... | end block
//!   block       0 "WGBK"  4 lane  8 stream  12 raw length  16 stored length  20 payload CRC-32
//!               24 first ns (u64)  32 last ns (u64)  40 CRC-32 of these 40 bytes  44 zstd payload
//! ```
//!
//! A chunk has one writer, which stores records and then raises the committed length. The records of
//! a chunk or block need nothing from any other to be decoded.

/// The version of the format that this release writes. It reads every version up to it.
pub const FORMAT_VERSION: u32 = 1;

pub const STREAM_MAGIC: &[u8; 8] = b"WGSTREAM";
pub const PACKED_MAGIC: &[u8; 8] = b"WGPACKED";
pub const CHUNK_MAGIC: &[u8; 4] = b"WGCK";
pub const BLOCK_MAGIC: &[u8; 4] = b"WGBK";
pub const STREAM_EXTENSION: &str = "wgs";
pub const TRIMMED_FILE: &str = "trimmed.json";
/// Locked by the process that trims the folder.
pub const TRIMMER_FILE: &str = "trimmed.lock";
pub const VERSION_AT: usize = 8;
pub const PACKED_HEADER_LEN: usize = 12;

/// No chunk or block holds more, so a damaged length cannot exhaust a reader's memory.
pub const MAX_CHUNK_LEN: usize = 64 << 20;

/// Offsets in a stream's header.
pub mod header {
    pub const HEADER_LEN: usize = 12;
    pub const ENDED: usize = 16;
    pub const ERRNO: usize = 20;
    pub const DROPPED: usize = 24;
    pub const FILE_LEN: usize = 32;
    pub const PID: usize = 40;
    pub const PID_SPACE: usize = 44;
    pub const LEN: usize = 48;
}

/// Offsets in a chunk.
pub mod chunk {
    pub const LANE: usize = 4;
    pub const CAPACITY: usize = 8;
    pub const COMMITTED: usize = 12;
    pub const RECORDS: usize = 16;
}

/// What a chunk or block holds.
pub mod lane {
    pub const DEFINITIONS: u32 = 1;
    pub const EVENTS: u32 = 2;
    /// Packed files only: a copy of the stream's header.
    pub const HEADER: u32 = 3;
    /// Packed files only: text that says what was found damaged while packing.
    pub const DAMAGE: u32 = 4;
    /// Packed files only: nothing follows.
    pub const END: u32 = 5;
    /// Packed files only: JSON that stands for trimmed events.
    pub const TRIMMED: u32 = 6;
}

/// Whether a trace's folder can hold a file of this name.
pub fn is_part_of_folder(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| extension == STREAM_EXTENSION)
        || name.starts_with("packing-")
        || [TRIMMED_FILE, TRIMMER_FILE, "trimmed.next"].contains(&name)
}

pub fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|index| bytes[at + index]))
}

pub fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|index| bytes[at + index]))
}

/// What precedes each block of a packed file.
#[derive(Clone, Copy, Debug, Default)]
pub struct BlockHeader {
    pub lane: u32,
    pub stream: u32,
    pub raw_len: u32,
    pub stored_len: u32,
    pub checksum: u32,
    pub first_ns: u64,
    pub last_ns: u64,
}

impl BlockHeader {
    pub const LEN: usize = 44;

    pub fn to_bytes(self) -> Vec<u8> {
        let mut bytes = BLOCK_MAGIC.to_vec();
        for word in [self.lane, self.stream, self.raw_len, self.stored_len, self.checksum] {
            bytes.extend(word.to_le_bytes());
        }
        bytes.extend(self.first_ns.to_le_bytes());
        bytes.extend(self.last_ns.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..Self::LEN)?;
        if !bytes.starts_with(BLOCK_MAGIC) || crc32fast::hash(&bytes[..40]) != u32_at(bytes, 40) {
            return None;
        }
        let header = Self {
            lane: u32_at(bytes, 4),
            stream: u32_at(bytes, 8),
            raw_len: u32_at(bytes, 12),
            stored_len: u32_at(bytes, 16),
            checksum: u32_at(bytes, 20),
            first_ns: u64_at(bytes, 24),
            last_ns: u64_at(bytes, 32),
        };
        let stored_limit = zstd::zstd_safe::compress_bound(MAX_CHUNK_LEN);
        (header.raw_len as usize <= MAX_CHUNK_LEN && header.stored_len as usize <= stored_limit)
            .then_some(header)
    }
}

//! Packing a folder of streams into one compressed, checksummed file.

use crate::codec::Encoder;
use crate::definition::Definition;
use crate::layout::{self, BlockHeader, header, lane};
use crate::platform::{self, check_size_limit};
use crate::read::{BlockReader, Replay};
use crate::write::private_file;
use crate::{Catalog, HostNs, Note, Trace, Window};
use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

const COMPRESSION_LEVEL: i32 = 3;

/// Replaces the folder of streams at `path` with one packed file.
///
/// On Linux and macOS `path` holds a whole trace at every moment. If packing fails, the folder stays.
pub fn pack(path: &Path) -> io::Result<()> {
    let trace = Trace::open(path).map_err(io::Error::other)?;
    // Built inside the folder, so that a kill leaves nothing else behind.
    let building = path.join(format!("packing-{}", std::process::id()));
    let beside = hidden_beside(path);
    let packed =
        write_packed(&trace, &building, None).and_then(|()| fs::rename(&building, &beside));
    if let Err(error) = packed.and_then(|()| exchange(&beside, path)) {
        let _ = (fs::remove_file(&building), fs::remove_file(&beside));
        return Err(error);
    }
    fs::remove_dir_all(&beside)
}

/// Packs what the recording at `path` holds now into a new file, `copy`, and lets it go on.
///
/// In the copy, processes that are still running have closed their recordings, and `note` is added.
pub fn snapshot(path: &Path, copy: &Path, note: Note) -> io::Result<()> {
    let trace = Trace::open(path).map_err(io::Error::other)?;
    let building = hidden_beside(copy);
    let packed = write_packed(&trace, &building, Some(note));
    packed.and_then(|()| fs::rename(&building, copy)).inspect_err(|_| {
        let _ = fs::remove_file(&building);
    })
}

fn hidden_beside(path: &Path) -> PathBuf {
    path.with_file_name(format!(".warpglass-{}-{}", std::process::id(), HostNs::now().0))
}

fn write_packed(trace: &Trace, path: &Path, snapshot: Option<Note>) -> io::Result<()> {
    let mut packer = Packer {
        out: BufWriter::new(private_file().open(path)?),
        len: 0,
        compressor: zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?,
    };
    packer.put(layout::PACKED_MAGIC)?;
    packer.put(&layout::FORMAT_VERSION.to_le_bytes())?;
    let describe =
        |lane, stream: usize| BlockHeader { lane, stream: stream as u32, ..BlockHeader::default() };
    for damage in trace.damage() {
        packer.block(describe(lane::DAMAGE, 0), damage.0.as_bytes())?;
    }
    if let Some(trimmed) = trace.trimmed_part() {
        packer.block(describe(lane::TRIMMED, 0), &serde_json::to_vec(trimmed)?)?;
    }
    // Every name comes before any event, so that a file which is cut short still makes sense.
    let mut reader = BlockReader::default();
    for wanted in [lane::DEFINITIONS, lane::EVENTS] {
        for (catalog, source) in trace.catalogs().iter().zip(trace.sources()) {
            if wanted == lane::DEFINITIONS {
                let mut own = source.header;
                own[header::ENDED] |= u8::from(snapshot.is_some() && catalog.is_running());
                packer.block(describe(lane::HEADER, catalog.index()), &own)?;
            }
            let mut latest_ns = 0;
            for block in source.blocks(wanted) {
                let records = reader
                    .read(source, block)
                    .map_err(io::Error::other)?
                    .ok_or(io::ErrorKind::InvalidData)?;
                let mut header = describe(wanted, catalog.index());
                if wanted == lane::EVENTS {
                    (header.first_ns, header.last_ns) =
                        time_range(catalog, records).unwrap_or((latest_ns, latest_ns));
                    latest_ns = header.last_ns;
                }
                packer.block(header, records)?;
            }
        }
    }
    if let Some(note) = snapshot {
        let mut encoder = Encoder::default();
        encoder.definition(&Definition::Note(note));
        packer.block(describe(lane::DEFINITIONS, 0), &encoder.out)?;
    }
    packer.put(&describe(lane::END, 0).to_bytes())?;
    packer.out.into_inner()?.sync_all()
}

/// The first and last host time in a chunk, which lets readers of a window skip it.
fn time_range(catalog: &Catalog, records: &[u8]) -> Option<(u64, u64)> {
    let (mut first, mut last) = (u64::MAX, 0);
    let Ok(_) = Replay::new(Window::ALL).chunk(catalog, records, &mut |event| {
        if let Some(time) = event.time() {
            (first, last) = (first.min(time.start.0), last.max(time.end.0));
        }
        Ok::<(), Infallible>(())
    });
    (first <= last).then_some((first, last))
}

struct Packer {
    out: BufWriter<File>,
    len: u64,
    compressor: zstd::bulk::Compressor<'static>,
}

impl Packer {
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.len += bytes.len() as u64;
        check_size_limit(self.len)?;
        self.out.write_all(bytes)
    }

    fn block(&mut self, mut header: BlockHeader, raw: &[u8]) -> io::Result<()> {
        let stored = self.compressor.compress(raw)?;
        (header.raw_len, header.stored_len) = (raw.len() as u32, stored.len() as u32);
        header.checksum = crc32fast::hash(&stored);
        self.put(&header.to_bytes())?;
        self.put(&stored)
    }
}

/// Swaps a file and a folder.
fn exchange(file: &Path, folder: &Path) -> io::Result<()> {
    if platform::swap(file, folder).is_ok() {
        return Ok(());
    }
    let aside = file.with_extension("streams");
    fs::rename(folder, &aside)?;
    if let Err(error) = fs::rename(file, folder) {
        return fs::rename(&aside, folder).and(Err(error));
    }
    fs::rename(&aside, file)
}

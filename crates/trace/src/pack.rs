//! Packing a folder of streams into one compressed, checksummed file.

use crate::codec::Encoder;
use crate::definition::Definition;
use crate::layout::{self, BlockHeader, content, header};
use crate::platform::{self, check_size_limit, private_file};
use crate::read::{BlockReader, EventReader};
use crate::trimmed::Trimmed;
use crate::{Catalog, Damage, HostNs, Note, Symbols, Trace, Window};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

const COMPRESSION_LEVEL: i32 = 3;

/// The most addresses in one definition of symbols, which keeps it within the limit on a block.
const ADDRESSES_A_BLOCK: usize = 256;

/// What looks up the symbols that a trace lacks, so that its packed copy reads the same anywhere.
pub type SymbolSource = fn(&Trace) -> Vec<Symbols>;

/// Replaces the folder of streams at `path` with one packed file.
///
/// On Linux and macOS `path` holds a whole trace at every moment. If packing fails, the folder stays.
pub fn pack(path: &Path) -> io::Result<()> {
    pack_with_symbols(path, |_| Vec::new())
}

/// As [`pack`], for a trace that may have stacks.
pub fn pack_with_symbols(path: &Path, symbols: SymbolSource) -> io::Result<()> {
    let trace = Trace::open(path).map_err(io::Error::other)?;
    // Built inside the folder, so that a kill leaves nothing else behind.
    let building = path.join(format!("packing-{}-{}", std::process::id(), HostNs::now().0));
    let beside = hidden_beside(path);
    let packed = write_packed(&trace, &building, None, symbols)
        .and_then(|()| fs::rename(&building, &beside));
    if let Err(error) = packed.and_then(|()| exchange(&beside, path)) {
        let _ = (fs::remove_file(&building), fs::remove_file(&beside));
        return Err(error);
    }
    fs::remove_dir_all(&beside)
}

/// Packs what the recording at `path` holds now into a new file, `copy`, and lets it go on.
///
/// In the copy, processes that are still running have closed their recordings, and `note` is added.
pub fn snapshot(path: &Path, copy: &Path, note: Note, symbols: SymbolSource) -> io::Result<()> {
    let trace = Trace::open(path).map_err(io::Error::other)?;
    let building = hidden_beside(copy);
    let packed = write_packed(&trace, &building, Some(note), symbols);
    packed.and_then(|()| fs::rename(&building, copy)).inspect_err(|_| {
        let _ = fs::remove_file(&building);
    })
}

fn hidden_beside(path: &Path) -> PathBuf {
    path.with_file_name(format!(".warpglass-{}-{}", std::process::id(), HostNs::now().0))
}

fn write_packed(
    trace: &Trace,
    path: &Path,
    snapshot: Option<Note>,
    symbols: SymbolSource,
) -> io::Result<()> {
    let mut packer = Packer {
        out: BufWriter::new(private_file().open(path)?),
        len: 0,
        compressor: zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?,
    };
    packer.put(layout::PACKED_MAGIC)?;
    packer.put(&layout::FORMAT_VERSION.to_le_bytes())?;
    let describe = |content, stream: usize| BlockHeader {
        content,
        stream: stream as u32,
        ..BlockHeader::default()
    };
    for damage in trace.damage() {
        packer.block(describe(content::DAMAGE, 0), damage.0.as_bytes())?;
    }
    if let Some(trimmed) = trace.trimmed_part() {
        let trimmed = Trimmed { streams: BTreeMap::new(), ..trimmed.clone() };
        packer.block(describe(content::TRIMMED, 0), &serde_json::to_vec(&trimmed)?)?;
    }
    // Every name comes before any event, so that a file which is cut short still makes sense.
    let mut reader = BlockReader::default();
    for wanted in [content::DEFINITIONS, content::EVENTS] {
        for (catalog, stream) in trace.catalogs().iter().zip(trace.indexes()) {
            if wanted == content::DEFINITIONS {
                let mut own = stream.header.0;
                own[header::ENDED] |= u8::from(snapshot.is_some() && catalog.is_running());
                packer.block(describe(content::HEADER, catalog.index()), &own)?;
            }
            let (mut latest_ns, mut damaged_blocks) = (0, 0);
            for block in stream.blocks(wanted) {
                let records = match reader.read(stream, block).map_err(io::Error::other)? {
                    Some(records) => records,
                    // Opening the trace has reported this, and trusts no definition after it.
                    None if wanted == content::DEFINITIONS => break,
                    None => {
                        damaged_blocks += 1;
                        continue;
                    }
                };
                let mut header = describe(wanted, catalog.index());
                if wanted == content::EVENTS {
                    (header.first_ns, header.last_ns) =
                        time_range(catalog, records).unwrap_or((latest_ns, latest_ns));
                    latest_ns = header.last_ns;
                }
                packer.block(header, records)?;
            }
            if let Some(damage) = Damage::of_events(catalog.process().pid, damaged_blocks) {
                packer.block(describe(content::DAMAGE, 0), damage.0.as_bytes())?;
            }
        }
    }
    let mut added = Vec::from_iter(snapshot.map(Definition::Note));
    for Symbols { module, addresses } in symbols(trace) {
        let part = |some: &[_]| Symbols { module: module.clone(), addresses: some.to_vec() };
        added.extend(addresses.chunks(ADDRESSES_A_BLOCK).map(part).map(Definition::Symbols));
    }
    for definition in &added {
        let mut encoder = Encoder::default();
        encoder.definition(definition);
        packer.block(describe(content::DEFINITIONS, 0), &encoder.out)?;
    }
    packer.put(&describe(content::END, 0).to_bytes())?;
    packer.out.into_inner()?.sync_all()
}

/// The first and last host time in a chunk, which lets readers of a window skip it.
fn time_range(catalog: &Catalog, records: &[u8]) -> Option<(u64, u64)> {
    let (mut first, mut last) = (u64::MAX, 0);
    let Ok(_) = EventReader::new(Window::ALL).chunk(catalog, records, &mut |event| {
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

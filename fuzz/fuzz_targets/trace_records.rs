//! Any definitions, events and totals, in a stream whose lengths are right.
//!
//! The input has up to three parts, with `~~` between them: a definition a line, the records of the
//! events, and `trimmed.json`.

#![no_main]

mod reading;

fn split(bytes: &[u8]) -> (&[u8], &[u8]) {
    let at = bytes.windows(2).position(|pair| pair == b"~~");
    at.map_or((bytes, &[]), |at| (&bytes[..at], &bytes[at + 2..]))
}

fn chunk(lane: u32, records: &[u8]) -> Vec<u8> {
    let len = records.len() as u32;
    [*b"WGCK", lane.to_le_bytes(), (len + 16).to_le_bytes(), len.to_le_bytes()]
        .into_iter()
        .flatten()
        .chain(records.iter().copied())
        .collect()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (lines, rest) = split(bytes);
    let (events, totals) = split(rest);
    let definitions = lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
    let definitions = definitions
        .flat_map(|json| [&[1, json.len() as u8 | 0x80, (json.len() >> 7) as u8], json].concat());
    let mut stream = [&b"WGSTREAM"[..], &[1, 0, 0, 0, 48], &[0; 35]].concat();
    stream[16] = u8::from(bytes.len() % 4 > 1);
    stream.extend(chunk(1, &definitions.collect::<Vec<_>>()));
    stream.extend(chunk(2, events));
    let folder = reading::fresh_folder();
    std::fs::write(folder.join("a.wgs"), stream).unwrap();
    if !totals.is_empty() {
        std::fs::write(folder.join("trimmed.json"), totals).unwrap();
    }
    reading::read(&folder, bytes.len() % 2 == 1);
});

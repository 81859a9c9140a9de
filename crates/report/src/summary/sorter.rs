//! Sorting intervals by their start, in bounded memory.
//!
//! Spans arrive only roughly in order, and process after process, but a union needs them all in one
//! order. Those that do not fit in memory go to a temporary file as sorted runs, to be merged.

use crate::varint::put;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

/// The pieces of one run: 24 MiB.
const RUN_PIECES: usize = 1 << 20;

/// Runs are stored and read in pages of about this size.
const PAGE_BYTES: usize = 32 << 10;

/// An interval, and whose it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Piece {
    pub start: u64,
    pub end: u64,
    pub row: u32,
    /// The queue and the role.
    pub lane: u32,
}

/// Takes pieces in any order, and gives them back by their start.
pub struct Sorter {
    pieces: Vec<Piece>,
    run_pieces: usize,
    file: Option<File>,
    runs: Vec<Run>,
}

/// A sorted run in the file, and the state of reading it.
#[derive(Default)]
struct Run {
    offset: u64,
    page_lengths: std::collections::VecDeque<usize>,
    page: Vec<u8>,
    at: usize,
    head: Piece,
}

impl Default for Sorter {
    fn default() -> Self {
        Self::with_run_pieces(RUN_PIECES)
    }
}

impl Sorter {
    fn with_run_pieces(run_pieces: usize) -> Self {
        Self { pieces: Vec::new(), run_pieces, file: None, runs: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, piece: Piece) -> io::Result<()> {
        self.pieces.push(piece);
        if self.pieces.len() == self.run_pieces { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        self.pieces.sort_by_key(|piece| piece.start);
        let mut run = Run { offset: file.stream_position()?, ..Run::default() };
        let (mut page, mut previous) = (Vec::with_capacity(PAGE_BYTES + 64), 0);
        for (index, piece) in self.pieces.iter().enumerate() {
            put(&mut page, piece.start - previous);
            put(&mut page, piece.end - piece.start);
            put(&mut page, piece.row.wrapping_add(1).into());
            put(&mut page, piece.lane.into());
            previous = piece.start;
            if page.len() >= PAGE_BYTES || index + 1 == self.pieces.len() {
                file.write_all(&page)?;
                run.page_lengths.push_back(page.len());
                page.clear();
            }
        }
        self.pieces.clear();
        self.runs.push(run);
        Ok(())
    }

    /// Gives `visitor` every piece, earliest first.
    pub fn drain(mut self, mut visitor: impl FnMut(Piece)) -> io::Result<()> {
        if self.file.is_some() {
            self.spill()?;
        }
        let Some(file) = &mut self.file else {
            self.pieces.sort_by_key(|piece| piece.start);
            self.pieces.into_iter().for_each(visitor);
            return Ok(());
        };
        drop(self.pieces);
        let mut heads = BinaryHeap::new();
        for (index, run) in self.runs.iter_mut().enumerate() {
            if run.advance(file)? {
                heads.push(Reverse((run.head.start, index)));
            }
        }
        while let Some(mut earliest) = heads.peek_mut() {
            let run = &mut self.runs[earliest.0.1];
            visitor(run.head);
            if run.advance(file)? {
                earliest.0.0 = run.head.start;
            } else {
                run.page = Vec::new();
                PeekMut::pop(earliest);
            }
        }
        Ok(())
    }
}

impl Run {
    /// Moves to the next piece, if there is one.
    #[inline]
    fn advance(&mut self, file: &mut File) -> io::Result<bool> {
        if self.at == self.page.len() {
            let Some(len) = self.page_lengths.pop_front() else { return Ok(false) };
            self.page.resize(len, 0);
            file.seek(SeekFrom::Start(self.offset))?;
            file.read_exact(&mut self.page)?;
            (self.offset, self.at) = (self.offset + len as u64, 0);
        }
        let start = self.head.start + self.take();
        let end = start + self.take();
        self.head = Piece {
            start,
            end,
            row: (self.take() as u32).wrapping_sub(1),
            lane: self.take() as u32,
        };
        Ok(true)
    }

    #[inline]
    fn take(&mut self) -> u64 {
        let (mut value, mut shift) = (0, 0);
        loop {
            let byte = self.page[self.at];
            self.at += 1;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return value;
            }
            shift += 7;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    fn assert_sorts(mut pieces: Vec<Piece>, run_pieces: usize) {
        let (mut sorter, mut sorted) = (Sorter::with_run_pieces(run_pieces), Vec::new());
        pieces.iter().for_each(|&piece| sorter.push(piece).unwrap());
        sorter.drain(|piece| sorted.push(piece)).unwrap();
        pieces.sort_by_key(|piece| piece.start);
        assert_eq!(sorted, pieces);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn pieces_come_back_whole_and_in_order_however_many_runs_they_take(
            fields in vec((prop_oneof![0..9_u64, any::<u64>()], any::<u64>(), any::<u32>(), any::<u32>()), 0..200),
            run_pieces in 1..250_usize,
        ) {
            let piece = |(start, end, row, lane)| Piece { start, end: start.max(end), row, lane };
            assert_sorts(fields.into_iter().map(piece).collect(), run_pieces);
        }
    }

    #[test]
    fn runs_of_many_pages_are_merged() {
        let piece = |index: u64| Piece {
            start: index * 7919 % 100_000,
            end: 1 << 40,
            row: u32::MAX,
            lane: 1,
        };
        assert_sorts((0..50_000).map(piece).collect(), 20_000);
    }
}

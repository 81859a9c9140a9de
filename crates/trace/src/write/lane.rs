//! One writer's run of chunks.

use super::file::StreamFile;
use super::region::Region;
use crate::codec::{Encoder, padding};
use crate::layout::{MAX_CHUNK_LEN, chunk};
use crate::platform::page_size;
use std::sync::Arc;

#[derive(Debug)]
pub struct Lane {
    file: Arc<StreamFile>,
    lane: u32,
    /// Chunks start at a page and double up to this, so a quiet writer takes little room.
    full_len: usize,
    encoder: Encoder,
    chunk: Option<Region>,
    capacity: usize,
    used: usize,
    flushed: usize,
    /// Events since the last flush, which are lost if that fails.
    unflushed: u64,
    dropped: u64,
}

impl Lane {
    pub fn new(file: Arc<StreamFile>, lane: u32, full_len: usize) -> Self {
        let encoder = Encoder::default();
        Self {
            file,
            lane,
            full_len,
            encoder,
            chunk: None,
            capacity: 0,
            used: 0,
            flushed: 0,
            unflushed: 0,
            dropped: 0,
        }
    }

    /// Commits what `encode` produces, or counts `events` as dropped.
    #[inline]
    pub fn append(&mut self, events: u64, encode: impl Fn(&mut Encoder)) {
        if self.file.has_failed() {
            self.dropped += events;
            return;
        }
        self.encoder.out.clear();
        encode(&mut self.encoder);
        if self.used + self.encoder.out.len() > self.capacity {
            self.encoder.reset();
            encode(&mut self.encoder);
            self.start_chunk();
        }
        let Some(region) = &mut self.chunk else {
            self.dropped += events;
            return;
        };
        let end = self.used + self.encoder.out.len();
        region.store(self.used, &self.encoder.out);
        region.publish(chunk::COMMITTED, (end - chunk::RECORDS) as u32);
        self.used = end;
        self.unflushed += events;
    }

    #[cold]
    fn start_chunk(&mut self) {
        self.leave_chunk();
        let needed = chunk::RECORDS + self.encoder.out.len();
        let len = (self.capacity * 2).min(self.full_len).max(needed).next_multiple_of(page_size());
        (self.chunk, self.capacity) = (None, 0);
        if len > MAX_CHUNK_LEN {
            return;
        }
        match self.file.add_chunk(self.lane, len) {
            Ok(region) => {
                (self.capacity, self.used, self.flushed) = (len, chunk::RECORDS, chunk::RECORDS);
                self.chunk = Some(region);
            }
            Err(error) => self.file.fail(&error),
        }
    }

    /// Fills the chunk, which tells readers that nothing more will come in it.
    fn leave_chunk(&mut self) {
        if let Some(region) = &mut self.chunk
            && let Some(start) = padding(self.capacity - self.used)
        {
            region.store(self.used, &start);
            region.publish(chunk::COMMITTED, (self.capacity - chunk::RECORDS) as u32);
            // The rest is zeros already.
            self.used += start.len();
        }
        self.flush();
    }

    pub fn flush(&mut self) {
        if let Some(region) = &self.chunk
            && self.flushed < self.used
            && let Err(error) = region.flush([self.flushed..self.used, 0..chunk::RECORDS])
        {
            self.file.fail(&error);
            self.dropped += self.unflushed;
        }
        (self.flushed, self.unflushed) = (self.used, 0);
        if self.dropped > 0 {
            self.file.count_dropped(std::mem::take(&mut self.dropped));
        }
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        if !self.file.is_inherited() {
            self.leave_chunk();
        }
    }
}

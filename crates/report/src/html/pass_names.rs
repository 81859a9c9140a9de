//! The passes that share a name in the trace, and that the summary has numbered to tell them apart.

use rustc_hash::FxHashMap;
use warpglass_analysis::{Collector, InputStream};
use warpglass_trace::{HostNs, KernelId, Kind, Span};

/// A stream, a pass and its first pipeline.
type Key = (usize, KernelId, KernelId);

const MOST_PASSES: usize = 50_000;

#[derive(Default)]
pub struct PassNames(FxHashMap<Key, Box<str>>);

impl PassNames {
    /// Takes a span that `collector` has just counted.
    #[inline]
    pub fn add<'a>(
        &mut self,
        collector: &mut Collector<'a>,
        stream: &InputStream<'a>,
        span: &Span<'_, HostNs>,
    ) {
        if let Some(key) = key(stream, span).filter(|_| self.0.len() < MOST_PASSES)
            && let Some(name) = collector.pass_name(stream, span)
            && name != stream.name_of(span)
        {
            self.0.entry(key).or_insert_with(|| name.into());
        }
    }

    /// The name of a span's row, if it is not the span's own.
    #[inline]
    pub fn of(&self, stream: &InputStream<'_>, span: &Span<'_, HostNs>) -> Option<&str> {
        self.0.get(&key(stream, span)?).map(|name| &**name)
    }
}

#[inline]
fn key(stream: &InputStream<'_>, span: &Span<'_, HostNs>) -> Option<Key> {
    let pass = span.kernel.filter(|_| span.kind == Kind::Pass)?;
    let mut members = span.members.iter().map(|member| member.kernel);
    let first = members.find(|&id| stream.catalog().kernel(id).kind == Kind::Draw)?;
    Some((stream.index(), pass, first))
}

//! When the longest call of each row ran, whether or not the timeline holds it.

use super::since;
use rustc_hash::FxHashMap;
use warpglass_analysis::summary::RowKind;
use warpglass_analysis::{Input, InputStream};
use warpglass_trace::{Api, HostNs, Interval, KernelId, Kind, Span};

/// Past this many bytes of names, new zones are not followed.
const MOST_NAME_BYTES: usize = 4 << 20;
const ENTRY_BYTES: usize = 64;

/// The start and the length of a call, by its row's API, kind and full name.
pub type ByRow<'a> = FxHashMap<(Api, RowKind, &'a str), (i64, u64)>;

#[derive(Clone, Copy)]
struct Call {
    api: Api,
    kind: Kind,
    time: Interval<HostNs>,
}

#[derive(Default)]
pub struct LongestCalls {
    /// By stream and kernel.
    kernels: Vec<Vec<Option<Call>>>,
    /// Zones, and passes that have been numbered.
    named: FxHashMap<(Api, Kind), FxHashMap<Box<str>, Interval<HostNs>>>,
    name_bytes: usize,
}

impl LongestCalls {
    #[inline]
    pub fn add(
        &mut self,
        stream: &InputStream<'_>,
        span: &Span<'_, HostNs>,
        pass_name: Option<&str>,
    ) {
        // Several calls that share an interval have no time of their own.
        let Some(time) = span.time.ok().filter(|_| span.calls() == 1) else { return };
        let api = || stream.catalog().queue(span.queue).api;
        if let Some(name) = pass_name.or((span.kind == Kind::Zone).then(|| stream.name_of(span))) {
            return self.add_named(api(), span.kind, name, time);
        }
        let Some(KernelId(kernel)) = span.kernel else { return };
        if self.kernels.len() <= stream.index() {
            self.kernels.resize_with(stream.index(), Vec::new);
            self.kernels.push(vec![None; stream.catalog().kernels().len()]);
        }
        if let Some(known) = self.kernels[stream.index()].get_mut(kernel as usize)
            && known.is_none_or(|known| time.duration_ns() > known.time.duration_ns())
        {
            *known = Some(Call { api: api(), kind: span.kind, time });
        }
    }

    fn add_named(&mut self, api: Api, kind: Kind, name: &str, time: Interval<HostNs>) {
        let named = self.named.entry((api, kind)).or_default();
        match named.get_mut(name) {
            Some(known) if time.duration_ns() > known.duration_ns() => *known = time,
            None if self.name_bytes < MOST_NAME_BYTES => {
                self.name_bytes += ENTRY_BYTES + name.len();
                named.insert(name.into(), time);
            }
            _ => {}
        }
    }

    pub fn finish<'a>(&'a self, input: &'a Input, origin: u64) -> ByRow<'a> {
        let kernels = input.streams().zip(&self.kernels).flat_map(|(stream, calls)| {
            let numbered = (0..).map(KernelId).zip(calls);
            numbered.filter_map(move |(id, call)| call.map(|call| (stream.kernel_name(id), call)))
        });
        let named = self.named.iter().flat_map(|(&(api, kind), named)| {
            named.iter().map(move |(name, &time)| (&**name, Call { api, kind, time }))
        });
        let mut longest = ByRow::default();
        for (name, Call { api, kind, time }) in kernels.chain(named) {
            let call = (since(origin, time.start.0), time.duration_ns());
            let known = longest.entry((api, RowKind::Of(kind), name)).or_insert(call);
            if call.1 > known.1 {
                *known = call;
            }
        }
        longest
    }
}

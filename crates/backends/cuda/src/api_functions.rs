//! The functions of CUDA's driver and runtime, sorted by what they do.

use crate::counters::Role;
use crate::cupti::{Cupti, abi};
use crate::memory::MemoryCall;
use crate::subscription::{CallbackId, MAX_ID};
use std::sync::OnceLock;
use warpglass_trace::HostKind;

const DOMAINS: [u32; 2] = [abi::DOMAIN_DRIVER, abi::DOMAIN_RUNTIME];

pub struct Function {
    pub name: String,
    pub kind: HostKind,
    pub role: Option<Role>,
    pub memory: Option<MemoryCall>,
    /// Whether it is a copy of the driver's that returns only when it is done.
    pub blocks: bool,
}

impl Function {
    /// Whether a call of the driver's is recorded without `--host-calls`.
    pub fn holds_up_the_host(&self) -> bool {
        self.blocks || matches!(self.kind, HostKind::Wait | HostKind::Compile)
    }
}

/// For each of [`DOMAINS`], the functions worth recording, by callback id.
static FUNCTIONS: OnceLock<[Vec<Option<Function>>; 2]> = OnceLock::new();

/// Every function that is worth recording, with its domain and callback id.
pub fn all(cupti: &Cupti) -> impl Iterator<Item = (CallbackId, &'static Function)> {
    let list = |domain| (0..MAX_ID).map(|id| describe(&cupti.callback_name(domain, id)?)).collect();
    let lists = DOMAINS.into_iter().zip(FUNCTIONS.get_or_init(|| DOMAINS.map(list)));
    lists.flat_map(|(domain, functions)| {
        (0..).zip(functions).filter_map(move |(id, it)| Some(((domain, id), it.as_ref()?)))
    })
}

/// One of those that [`all`] has given.
#[inline]
pub fn find(domain: u32, id: u32) -> Option<&'static Function> {
    let functions = FUNCTIONS.get()?.get(DOMAINS.iter().position(|&known| known == domain)?)?;
    functions.get(id as usize)?.as_ref()
}

/// Sorts a function by its name. Those that only read a thread's state are left out: frameworks make
/// several for each launch, and each takes less time than recording it would.
fn describe(symbol: &str) -> Option<Function> {
    // What follows an underscore is a version, or the variant for per-thread streams.
    let name = symbol.trim_start_matches('_').split('_').next()?;
    let verb = name.strip_prefix("cuda").or_else(|| name.strip_prefix("cu"))?;
    let starts = |starts: &[&str]| starts.iter().any(|start| verb.starts_with(start));
    let holds = |parts: &[&str]| parts.iter().any(|part| verb.contains(part));
    let kind = if starts(&["Launch", "GraphLaunch", "Memcpy", "Memset"]) && !holds(&["HostFunc"]) {
        HostKind::Submit
    } else if verb.ends_with("Synchronize") {
        HostKind::Wait
    } else if starts(&["ModuleLoad", "LibraryLoad", "Link", "GraphInstantiate"]) {
        HostKind::Compile
    } else if holds(&["Get", "Peek", "IsCapturing", "Current", "CallConfiguration", "Profiler"]) {
        return None;
    } else {
        HostKind::Call
    };
    let blocks =
        name.starts_with("cuMemcpy") && !holds(&["Async", "DtoD", "DtoA", "AtoD", "AtoA", "Peer"]);
    Some(Function {
        name: name.to_owned(),
        kind,
        role: Role::of(name),
        memory: MemoryCall::of(symbol),
        blocks,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_are_sorted_by_name_and_lose_their_version() {
        for (symbol, expected) in [
            ("cuLaunchKernelEx_ptsz", Some(("cuLaunchKernelEx", HostKind::Submit))),
            ("__cudaLaunchKernel_v13000", Some(("cudaLaunchKernel", HostKind::Submit))),
            ("cuMemcpyHtoDAsync_v2", Some(("cuMemcpyHtoDAsync", HostKind::Submit))),
            ("cuLaunchHostFunc", Some(("cuLaunchHostFunc", HostKind::Call))),
            ("cudaDeviceSynchronize_v3020", Some(("cudaDeviceSynchronize", HostKind::Wait))),
            ("cuModuleLoadData", Some(("cuModuleLoadData", HostKind::Compile))),
            ("cudaMalloc_v3020", Some(("cudaMalloc", HostKind::Call))),
            ("cudaGetLastError_v3020", None),
            ("<invalid>", None),
        ] {
            let function = describe(symbol);
            assert_eq!(function.as_ref().map(|found| (&*found.name, found.kind)), expected);
        }
    }
}

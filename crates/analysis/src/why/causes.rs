//! What wastes a CUDA kernel's time, by name.
//!
//! The counters of `why` tell whether a fault is there and matters. The samples of `--lines` tell its
//! line, and show some faults by themselves. A rule whose figures are missing says nothing.

use super::model::Limit;
use crate::lines::{Cause, DIVERGED, Profile};
use crate::stacks::Place;
use warpglass_trace::code::{Access, Instruction, InstructionClass as Class};

const WARP: f64 = 32.0;
const SECTOR_BYTES: f64 = 32.0;
/// Accesses are uncoalesced if they touch this many times the sectors that their bytes would fill.
const SCATTERED: f64 = 1.75;
/// Needless traffic matters from this fraction of the device memory's bandwidth.
const MUCH_TRAFFIC: f64 = 0.1;
/// A unit's wasted work matters from this percentage of the kernel's cycles.
const MANY_CYCLES: f64 = 20.0;
/// Instructions of one kind matter from this share of the samples.
const MANY_SAMPLES: f64 = 0.25;
/// Atomic operations contend if the busiest of their units does this many times the mean.
const UNEVEN: f64 = 4.0;
/// Below this percentage of its peak, a unit is hardly used.
const IDLE: f64 = 3.0;

/// A unit is busy from this percentage of its peak.
const BUSY: f64 = 60.0;
/// One line stands for a kind of instruction if it has this much of their samples.
const MOST: f64 = 0.6;
/// In a matrix product, at least this share of the instructions multiply and add.
const MANY_PRODUCTS: f64 = 0.1;

/// Parts of the names of matrix products and convolutions, in lower case.
const PRODUCTS: [&str; 7] =
    ["gemm", "matmul", "mat_mul", "matrixmul", "matrix_mul", "scudnn", "conv2d"];

/// The faults that only counters can show, each with the counters that it needs.
const COUNTED: [(&str, &[&str]); 4] = [
    ("uncoalesced access", &["load-sectors", "load-requests", "store-sectors", "store-requests"]),
    ("bank conflicts", &["shared-load-conflicts", "shared-store-conflicts"]),
    ("divergence", &["active-threads"]),
    ("contended atomics", &["atomic-busiest", "atomic-active"]),
];

/// What is known of one kernel.
#[derive(Clone, Copy)]
pub struct Clues<'a> {
    pub name: &'a str,
    /// A counter's value, if it was measured on launches that are like the rest.
    pub counter: &'a dyn Fn(&str) -> Option<f64>,
    pub limit: Option<Limit>,
    /// The use of the busiest unit that a verdict considers, in percent.
    pub busiest_unit: Option<f64>,
    pub profile: Option<&'a Profile>,
    /// The device memory's peak, in bytes a second.
    pub bandwidth: Option<f64>,
    /// The most bytes that a thread of this GPU can load at once.
    pub widest_access: f64,
    /// The threads of a block, if all its launches have the same.
    pub block: Option<f64>,
}

impl Clues<'_> {
    /// Those that hold for only some of the kernel's compiled versions come last, and say so. An
    /// autotuner runs many that it then discards.
    pub fn causes(&self) -> Vec<Cause> {
        let mut causes = self.of_all_versions();
        let versions = self.profile.filter(|it| it.shaders.len() > 1).map(Profile::versions);
        let of_version = |(share, profile): (f64, Profile)| {
            (
                share,
                Clues { counter: &|_| None, profile: Some(&profile), ..*self }.of_all_versions(),
            )
        };
        let versions = Vec::from_iter(versions.into_iter().flatten().map(of_version));
        for cause in versions.iter().flat_map(|(_, causes)| causes).rev() {
            let having =
                versions.iter().filter(|(_, own)| own.iter().any(|it| it.code == cause.code));
            let (count, share) = having.fold((0, 0.0), |sums, it| (sums.0 + 1, sums.1 + it.0));
            if count < versions.len() {
                let text = format!(
                    "This holds for {count} of its {} compiled versions, with {:.0}% of the samples. {}",
                    versions.len(),
                    100.0 * share,
                    cause.text
                );
                causes.retain(|it| it.code != cause.code);
                causes.push(Cause { text, is_partial: true, ..cause.clone() });
            }
        }
        causes
    }

    /// The faults whose counters the recording has, but not for this kernel.
    pub fn unchecked(&self, is_requested: impl Fn(&str) -> bool) -> Vec<&'static str> {
        let is_missing = |name: &&str| is_requested(name) && (self.counter)(name).is_none();
        COUNTED.iter().filter(|it| it.1.iter().any(is_missing)).map(|it| it.0).collect()
    }

    fn of_all_versions(&self) -> Vec<Cause> {
        if self.limit == Some(Limit::TooSmall) {
            return Vec::new();
        }
        let all = [
            self.atomics(),
            self.local_memory(),
            self.uncoalesced(Class::Load, "load"),
            self.uncoalesced(Class::Store, "store"),
            self.bank_conflicts(),
            self.doubles(),
            self.divergence(),
            self.tensor_cores(),
        ];
        all.into_iter().flatten().collect()
    }

    fn share_of(&self, is_meant: impl Fn(&Instruction) -> bool) -> Option<f64> {
        Some(self.profile?.time_of(is_meant).share)
    }

    fn line_of(&self, is_meant: impl Fn(&Instruction) -> bool) -> Option<Place> {
        Some(self.profile?.time_of(is_meant).top?.0)
    }

    /// Whether so many sectors a second slow the kernel down.
    fn is_much(&self, sectors: f64) -> bool {
        matches!(self.limit, Some(Limit::Memory | Limit::Latency))
            && self.bandwidth.is_some_and(|peak| sectors * SECTOR_BYTES >= MUCH_TRAFFIC * peak)
    }

    fn uncoalesced(&self, class: Class, verb: &str) -> Option<Cause> {
        let sectors = (self.counter)(&format!("{verb}-sectors"))?;
        let requests = (self.counter)(&format!("{verb}-requests")).filter(|&it| it > 0.0)?;
        // A full warp's bytes fill as many sectors as one thread has bytes.
        let width = self.profile.and_then(|it| it.widest_access(class));
        let (each, needed) = (sectors / requests, width.unwrap_or(self.widest_access));
        // The two counters come from different launches, so they can disagree.
        let is_possible = each <= 1.5 * WARP;
        // Contiguous bytes that are not aligned touch one more.
        let is_scattered = each >= SCATTERED * needed && each > needed + 1.0;
        (is_possible && is_scattered && self.is_much(sectors - needed * requests)).then_some(())?;
        let text = format!(
            "Its {verb}s are uncoalesced: a warp's {verb} touches {:.0} sectors of 32 bytes, where at most {needed:.0} would do. Have neighbouring threads use neighbouring addresses.",
            each.min(WARP)
        );
        let part = self.profile.map(|it| it.time_of(|it| it.class == class));
        let at = part.and_then(|part| part.top.filter(|top| top.1 >= MOST * part.share));
        Some(Cause::new("uncoalesced-access", text, at.map(|top| top.0)))
    }

    fn bank_conflicts(&self) -> Option<Cause> {
        let loads = (self.counter)("shared-load-conflicts")?;
        let stores = (self.counter)("shared-store-conflicts")?;
        let writes = stores > loads;
        // Products on tensor cores lose some cycles there to their own copies.
        (loads + stores >= MANY_CYCLES && self.limit != Some(Limit::TensorCores)).then_some(())?;
        let text = format!(
            "Shared memory spends {:.0}% of its cycles on bank conflicts, mostly of {}. Pad the array's rows, or change the order of the indices.",
            loads + stores,
            if writes { "stores" } else { "loads" }
        );
        let at = self.line_of(|it| {
            it.class == Class::Shared && it.access.is_some_and(|it| it.writes == writes)
        });
        Some(Cause::new("bank-conflicts", text, at))
    }

    fn local_memory(&self) -> Option<Cause> {
        let is_local = |it: &Instruction| it.class == Class::Local;
        let sampled = self.share_of(is_local).filter(|&share| share >= MANY_SAMPLES);
        let counted = (self.counter)("local-sectors").filter(|&sectors| self.is_much(sectors));
        let evidence = sampled.map(|share| format!("has {:.0}% of its samples", 100.0 * share));
        let evidence = evidence
            .or(counted.map(|it| format!("is read at {:.0} GB/s", it * SECTOR_BYTES / 1e9)))?;
        // One access with a computed index keeps a whole array out of the registers.
        let is_indexed = |it: &Instruction| {
            is_local(it) && matches!(it.access, Some(Access { is_fixed: false, .. }))
        };
        let (code, cause, at) = match self.share_of(is_indexed) {
            Some(share) if share > 0.0 => (
                "local-array",
                "An array with a computed index cannot stay in registers. Use constant indices, or shared memory.",
                self.line_of(is_indexed),
            ),
            Some(_) => (
                "spills",
                "The compiler ran out of registers and spilled some. Allow it more, or keep fewer values at once.",
                self.line_of(is_local),
            ),
            _ => (
                "local-memory",
                "It holds spilled registers, and arrays with a computed index.",
                None,
            ),
        };
        Some(Cause::new(code, format!("Local memory {evidence}. {cause}"), at))
    }

    fn atomics(&self) -> Option<Cause> {
        let (most, mean) = ((self.counter)("atomic-busiest")?, (self.counter)("atomic-active")?);
        let is_busiest = most >= MANY_CYCLES.max(self.busiest_unit.unwrap_or(0.0));
        (is_busiest && most >= UNEVEN * mean).then_some(())?;
        let text = format!(
            "Its atomic operations contend for a few addresses: one of their units is at {most:.0}% of peak, and the mean is {mean:.1}%. Combine values in each warp or block first."
        );
        Some(Cause::new("contended-atomics", text, self.line_of(|it| it.class == Class::Atomic)))
    }

    /// A kernel that is meant to use double precision seldom converts to or from it.
    fn doubles(&self) -> Option<Cause> {
        let is_double =
            |it: &Instruction| matches!(it.class, Class::Double | Class::DoubleConversion);
        let evidence = match self.share_of(is_double) {
            Some(share) => {
                let converts = self.share_of(|it| it.class == Class::DoubleConversion)? > 0.0;
                (share >= MANY_SAMPLES && converts).then(|| {
                    format!(
                        "It converts floats to double precision, which has {:.0}% of its samples.",
                        100.0 * share
                    )
                })
            }
            None => {
                let (doubles, special) =
                    ((self.counter)("fp64-active")?, (self.counter)("special-active")?);
                (self.limit == Some(Limit::Compute) && doubles >= IDLE && special >= doubles.max(BUSY)).then(|| {
                    format!("It computes in double precision, and the units that convert to and from that are at {special:.0}% of peak.")
                })
            }
        }?;
        let text = format!(
            "{evidence} If that is not meant, look for a literal such as 0.5 without its f."
        );
        Some(Cause::new("double-precision", text, self.line_of(is_double)))
    }

    fn divergence(&self) -> Option<Cause> {
        let threads = (self.counter)("active-threads").filter(|&it| it > 0.0)?;
        // A block that does not fill its last warp has not diverged.
        let full = self.block.map_or(WARP, |block| block / (block / WARP).ceil());
        // Beside tensor cores, single threads that wait in a loop are usual, and cost nothing.
        let matters = (self.counter)("issue-active")? >= MANY_CYCLES
            && (self.counter)("tensor-active")? < IDLE;
        (threads <= DIVERGED * full && matters).then_some(())?;
        // A line that issues more than this share of the instructions cannot run them all with full warps.
        let issued = self.profile.map(|it| it.issued(|_| true));
        let at = issued.and_then(|all| all.top.filter(|top| top.1 > threads / full * all.share));
        let text = format!(
            "Its threads diverge: on average {threads:.1} of a warp's {full:.0} are active, and the rest wait. Have whole warps take the same branch."
        );
        Some(Cause::new("divergence", text, at.map(|top| top.0)))
    }

    fn tensor_cores(&self) -> Option<Cause> {
        let name = self.name.to_ascii_lowercase();
        let is_streaming = (self.counter)("dram-throughput").is_some_and(|it| it >= BUSY);
        (PRODUCTS.iter().any(|part| name.contains(part)) && !is_streaming).then_some(())?;
        let is_product =
            |it: &Instruction| it.class == Class::Arithmetic && it.text.contains("FMA");
        let evidence = match self.profile {
            Some(profile) => {
                let share = profile.issued(is_product).share / profile.issued(|_| true).share;
                (share >= MANY_PRODUCTS && !profile.has(Class::Matrix)).then(|| {
                    format!("{:.0}% of its instructions are plain multiply-adds, and none is for the tensor cores", 100.0 * share)
                })
            }
            // Some ordinary instructions pass through the tensor cores, so they are seldom at 0.
            None => {
                let (tensor, plain) =
                    ((self.counter)("tensor-active")?, (self.counter)("fp32-active")?);
                (tensor < IDLE && plain >= 100.0 * MANY_PRODUCTS).then(|| {
                    format!(
                        "the tensor cores are idle while the FP32 units are at {plain:.0}% of peak"
                    )
                })
            }
        }?;
        let text = format!(
            "By its name it multiplies matrices, but {evidence}. If less precision will do, use TF32 or 16-bit floats."
        );
        Some(Cause::new("no-tensor-cores", text, self.line_of(is_product)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The causes of a kernel without samples, on a GPU of 3.2 TB/s. That is 100 billion sectors.
    fn codes(name: &str, limit: Limit, counters: &[(&str, f64)]) -> Vec<&'static str> {
        let counter = |name: &str| counters.iter().find(|it| it.0 == name).map(|it| it.1);
        let (limit, bandwidth, block) = (Some(limit), Some(3.2e12), counter("block"));
        let clues = Clues {
            name,
            counter: &counter,
            limit,
            busiest_unit: counter("busiest"),
            profile: None,
            bandwidth,
            widest_access: 16.0,
            block,
        };
        clues.causes().into_iter().map(|cause| cause.code).collect()
    }

    #[test]
    fn scattered_loads_are_named_only_if_no_width_explains_them_and_they_matter() {
        let of = |limit, sectors, requests| {
            codes("k", limit, &[("load-sectors", sectors), ("load-requests", requests)])
        };
        assert_eq!(of(Limit::Latency, 64e9, 2e9), ["uncoalesced-access"]);
        for (limit, sectors, requests) in [
            (Limit::Memory, 64e9, 4e9),
            (Limit::Latency, 6.4e9, 0.2e9),
            (Limit::Compute, 64e9, 2e9),
            (Limit::Memory, 64e9, 0.1e9),
            (Limit::Memory, 64e9, 0.0),
        ] {
            assert_eq!(of(limit, sectors, requests), [""; 0], "{limit:?} {sectors} {requests}");
        }
    }

    #[test]
    fn what_is_usual_in_healthy_kernels_is_no_cause() {
        let idle_threads =
            |tensor| [("active-threads", 9.0), ("issue-active", 30.0), ("tensor-active", tensor)];
        let atomics = |mean| [("atomic-busiest", 60.0), ("atomic-active", mean)];
        let doubles = |doubles| [("special-active", 70.0), ("fp64-active", doubles)];
        let conflicts = |loads| [("shared-load-conflicts", loads), ("shared-store-conflicts", 2.0)];
        let product = |tensor| [("tensor-active", tensor), ("fp32-active", 70.0)];
        for (code, faulty, healthy) in [
            ("divergence", &idle_threads(0.0)[..], &idle_threads(80.0)[..]),
            ("contended-atomics", &atomics(1.0), &atomics(50.0)),
            ("double-precision", &doubles(9.0), &doubles(90.0)),
            ("bank-conflicts", &conflicts(50.0), &conflicts(5.0)),
            ("no-tensor-cores", &product(1.3), &product(20.0)),
        ] {
            assert_eq!(codes("my_Mat_Mul", Limit::Compute, faulty), [code]);
            assert_eq!(codes("my_Mat_Mul", Limit::Compute, healthy), [""; 0], "{code}");
            assert_eq!(codes("my_Mat_Mul", Limit::TooSmall, faulty), [""; 0], "{code}");
        }
        let streaming = [&atomics(1.0)[..], &[("busiest", 70.0)]].concat();
        assert_eq!(codes("k", Limit::Memory, &streaming), [""; 0]);
        let small_block = [&idle_threads(0.0)[..], &[("block", 9.0)]].concat();
        assert_eq!(codes("k", Limit::Compute, &small_block), [""; 0]);
        assert_eq!(codes("nbody", Limit::Compute, &product(0.0)), [""; 0]);
    }
}

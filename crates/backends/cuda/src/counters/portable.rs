//! The portable counters, in terms of NVIDIA's metrics.

/// A weighted sum of metrics.
pub type Formula = Vec<(String, f64)>;

/// How a portable counter is found on a chip.
enum Definition {
    /// The first of these that it has.
    Metric(&'static [&'static str]),
    Flops,
}

pub struct Portable {
    pub name: &'static str,
    /// The named sets that hold it.
    pub sets: &'static [&'static str],
    pub description: &'static str,
    definition: Definition,
}

/// What gives a launch its duration when replay leaves it without an interval.
pub const GPU_TIME: &str = "gpu-time";
pub const WHY: &str = "why";
const ROOFLINE: &str = "roofline";
/// From this one on, the counters of [`WHY`] give causes and no verdict.
const FIRST_FOR_CAUSES: &str = "load-sectors";

/// Whether a counter of [`WHY`] serves only to name causes.
pub fn is_for_causes(name: &str) -> bool {
    let later = ALL.iter().skip_while(|it| it.name != FIRST_FOR_CAUSES);
    later.take_while(|it| it.sets == [WHY]).any(|it| it.name == name)
}

macro_rules! share_of_peak {
    ($($metric:literal),*) => {
        &[$(concat!($metric, ".avg.pct_of_peak_sustained_elapsed")),*]
    };
}

const fn metric(
    name: &'static str,
    sets: &'static [&'static str],
    metrics: &'static [&'static str],
    description: &'static str,
) -> Portable {
    Portable { name, sets, description, definition: Definition::Metric(metrics) }
}

/// Those that a verdict needs most come first, so that they share the first pass.
#[rustfmt::skip]
pub const ALL: &[Portable] = &[
    metric(GPU_TIME, &[WHY, ROOFLINE], &["gpu__time_duration.sum"], "Time on the GPU"),
    metric("core-active", &[WHY], share_of_peak!("sm__cycles_active"), "Share of the time in which a multiprocessor has a warp"),
    metric("occupancy", &[WHY], &["sm__warps_active.avg.pct_of_peak_sustained_active"], "Share of a busy multiprocessor's warps that are in use"),
    metric("dram-throughput", &[WHY], share_of_peak!("dram__throughput"), "Use of the device memory's bandwidth"),
    metric("dram-read-bytes", &[WHY, ROOFLINE], &["dram__bytes_read.sum", "dram__bytes_op_read.sum"], "Bytes read from device memory"),
    metric("dram-write-bytes", &[WHY, ROOFLINE], &["dram__bytes_write.sum", "dram__bytes_op_write.sum"], "Bytes written to device memory"),
    metric("issue-active", &[WHY], share_of_peak!("sm__issue_active"), "Share of the cycles in which an instruction is issued"),
    metric("tensor-active", &[WHY], share_of_peak!("sm__pipe_tensor_cycles_active", "sm__pipe_tensor_cycles_active_realtime"), "Use of the tensor cores"),
    metric("l2-throughput", &[WHY], share_of_peak!("lts__t_sectors"), "Use of the L2 cache's bandwidth"),
    metric("l1-throughput", &[WHY], share_of_peak!("l1tex__data_pipe_lsu_wavefronts"), "Use of the bandwidth of the L1 cache and shared memory"),
    metric("fp64-active", &[WHY], share_of_peak!("sm__pipe_fp64_cycles_active"), "Use of the units for 64-bit floats"),
    metric("fp32-active", &[WHY], share_of_peak!("sm__inst_executed_pipe_fma"), "Use of the units that multiply and add"),
    metric("integer-active", &[WHY], share_of_peak!("sm__inst_executed_pipe_alu"), "Use of the units for integers and logic"),
    metric("special-active", &[WHY], share_of_peak!("sm__inst_executed_pipe_xu"), "Use of the units for roots, sines and conversions"),
    metric(FIRST_FOR_CAUSES, &[WHY], &["l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum.per_second"], "Sectors of 32 bytes that loads from global memory touch in a second"),
    metric("store-sectors", &[WHY], &["l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum.per_second"], "Sectors that stores to global memory touch in a second"),
    metric("load-requests", &[WHY], &["l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum.per_second"], "Loads from global memory that warps make in a second"),
    metric("store-requests", &[WHY], &["l1tex__t_requests_pipe_lsu_mem_global_op_st.sum.per_second"], "Stores to global memory that warps make in a second"),
    metric("shared-load-conflicts", &[WHY], share_of_peak!("l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld"), "Share of the cycles that loads from shared memory lose to bank conflicts"),
    metric("shared-store-conflicts", &[WHY], share_of_peak!("l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st"), "Share of the cycles that stores to shared memory lose to bank conflicts"),
    metric("local-sectors", &[WHY], &["l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum.per_second"], "Sectors that loads from local memory touch in a second"),
    metric("active-threads", &[WHY], &["smsp__thread_inst_executed_per_inst_executed.ratio"], "Threads of a warp that run an instruction together"),
    metric("atomic-active", &[WHY], share_of_peak!("lts__d_atomic_input_cycles_active"), "Use of the L2 cache's units for atomic operations"),
    metric("atomic-busiest", &[WHY], &["lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed"], "Use of the busiest of those units"),
    metric("compute-invocations", &[], &["sm__threads_launched.sum"], "Threads launched"),
    metric("gpu-cycles", &[], &["gpc__cycles_elapsed.max"], "Cycles of the GPU's cores"),
    metric("gpu-busy", &[], share_of_peak!("gr__cycles_active"), "Share of the time with work"),
    Portable { name: "flops", sets: &[ROOFLINE], definition: Definition::Flops, description: "Floating-point operations of every precision, tensor cores included" },
];

/// Operations that one thread's instruction does. Those for 16-bit floats work on pairs.
const INSTRUCTIONS: [(&str, f64); 9] = [
    ("fadd", 1.0),
    ("fmul", 1.0),
    ("ffma", 2.0),
    ("dadd", 1.0),
    ("dmul", 1.0),
    ("dfma", 2.0),
    ("hadd", 2.0),
    ("hmul", 2.0),
    ("hfma", 4.0),
];

const TENSOR_OPERATIONS: &str = "sm__ops_path_tensor_src_";

impl Portable {
    /// On a chip whose metrics have `base_names`. For sampling, the last of several metrics is the
    /// one that shares a pass with the most others.
    pub fn formula(&self, base_names: &[String], is_sampled: bool) -> Option<Formula> {
        let has = |metric: &&&str| {
            let base = metric.split('.').next().unwrap_or_default();
            base_names.iter().any(|name| name == base)
        };
        match self.definition {
            Definition::Metric(metrics) => {
                let mut present = metrics.iter().filter(has);
                let metric = if is_sampled { present.next_back() } else { present.next() }?;
                Some(vec![((*metric).to_owned(), 1.0)])
            }
            Definition::Flops if is_sampled => None,
            Definition::Flops => {
                let scalar = INSTRUCTIONS.map(|(name, weight)| {
                    (format!("sm__sass_thread_inst_executed_op_{name}_pred_on.sum"), weight)
                });
                let tensor = tensor_operations(base_names).map(|name| (format!("{name}.sum"), 1.0));
                Some(scalar.into_iter().chain(tensor).collect())
            }
        }
    }
}

/// The counters of tensor cores' operations on floats, without those that are part of another.
fn tensor_operations(base_names: &[String]) -> impl Iterator<Item = &String> {
    let floats = base_names.iter().filter(|name| {
        name.strip_prefix(TENSOR_OPERATIONS).is_some_and(|formats| !formats.starts_with("int"))
    });
    floats.clone().filter(move |name| {
        !floats
            .clone()
            .any(|whole| name.strip_prefix(whole.as_str()).is_some_and(|r| r.starts_with('_')))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn formula(name: &str, base_names: &[&str], is_sampled: bool) -> Option<Formula> {
        let base_names: Vec<_> = base_names.iter().map(|&name| name.to_owned()).collect();
        ALL.iter().find(|portable| portable.name == name)?.formula(&base_names, is_sampled)
    }

    #[test]
    fn flops_count_each_tensor_operation_on_floats_once() {
        let formats =
            ["fp16", "fp16_dst_fp32", "fp64", "fp64_sparsity_off", "int8", "tf32_dst_fp32"];
        let names = formats.map(|formats| format!("{TENSOR_OPERATIONS}{formats}"));
        let terms = formula("flops", &names.each_ref().map(String::as_str), false).unwrap();
        let tensor = terms.iter().filter_map(|(name, _)| name.strip_prefix(TENSOR_OPERATIONS));
        assert_eq!(tensor.collect::<Vec<_>>(), ["fp16.sum", "fp64.sum", "tf32_dst_fp32.sum"]);
    }

    #[test]
    fn a_metric_that_a_chip_renamed_is_found_and_one_that_it_lacks_is_not() {
        let renamed = formula("dram-read-bytes", &["dram__bytes_op_read"], false);
        assert_eq!(renamed, Some(vec![("dram__bytes_op_read.sum".to_owned(), 1.0)]));
        assert_eq!(formula("dram-read-bytes", &["dram__bytes"], false), None);
    }
}

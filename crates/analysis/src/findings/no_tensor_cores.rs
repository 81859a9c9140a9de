//! Matrix products and convolutions in plain float32 leave the tensor cores unused.

use super::evidence::{Evidence, finding, name};
use crate::summary::{Finding, Row};
use warpglass_trace::{Api, Device};

/// How cuBLAS, cuDNN and CUTLASS mark kernels that use the ordinary float32 units, and the others.
const PLAIN: [&str; 3] = ["sgemm", "scudnn", "_ffma"];
const TENSOR: [&str; 3] = ["tensorop", "tf32", "wmma"];

pub fn find(evidence: &Evidence<'_>) -> Option<Finding> {
    let has = |name: &str, marks: &[&str]| marks.iter().any(|mark| name.contains(mark));
    let is_plain =
        |row: &Row| row.api == Api::Cuda && has(&row.name, &PLAIN) && !has(&row.name, &TENSOR);
    let products = evidence.commands().filter(|(row, ..)| is_plain(row));
    let products = Vec::from_iter(products);
    let ns = products.iter().map(|&(_, ns, _)| ns).fold(0, u64::saturating_add);
    if !evidence.reaches(ns, 5) || !evidence.summary.devices.iter().any(has_tensor_cores) {
        return None;
    }
    let (longest, ..) = products.iter().max_by_key(|&&(_, ns, _)| ns)?;
    let text = format!(
        "Float32 products take {} without the tensor cores, such as {}.",
        evidence.time(ns),
        name(longest)
    );
    let advice = "If less precision will do, use bfloat16 or allow TF32 \
                  (torch.set_float32_matmul_precision(\"high\")).";
    finding("no-tensor-cores", ns, text, advice, evidence.launcher_of(is_plain))
}

/// They came with compute capability 7.0.
fn has_tensor_cores(device: &Device) -> bool {
    let capability = device.attributes.get("compute-capability");
    capability.and_then(|text| text.parse::<f64>().ok()).is_some_and(|version| version >= 7.0)
}

//! PyTorch's operators and modules, NCCL's collectives, and JAX's scopes.

use crate::rig::{RIG, has_note, kernels, note, over_stand_in};
use crate::support::{Record, Recording, Report, Row, run, source, tool, warpglass};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

fn own(name: &str) -> PathBuf {
    source(&format!("tests/cuda/operators/{name}"))
}

fn compile(file: &str, library: &str) -> PathBuf {
    let (mut cc, output) = (Command::new("cc"), RIG.join(library));
    cc.arg("-isystem").arg(tool("cupti13/nvidia/cu13/include")).arg(own(file));
    let flags = ["-shared", "-fPIC", &format!("-Wl,-soname,{library}"), "-o"];
    run(cc.args(flags).arg(&output)).assert_success();
    output
}

static OTHER_TORCH: LazyLock<PathBuf> =
    LazyLock::new(|| compile("other_torch.c", "libtorch_cpu.so"));

/// Prepares to record the NVTX calls and the launches that a file lists.
fn replay(calls: &Path) -> Record {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| compile("replay.c", "libreplay.so"));
    over_stand_in(tool("torch/bin/python")).arg(own("replay.py")).arg(&*LIBRARY).arg(calls)
}

/// Records NCCL's real schemas, and then these lines.
fn replay_after_schemas(lines: &[String]) -> Recording {
    let real = std::fs::read_to_string(own("nccl.txt")).unwrap();
    let schemas = real.lines().filter(|line| line.starts_with("schema")).map(str::to_owned);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, Vec::from_iter(schemas.chain(lines.to_vec())).join("\n")).unwrap();
    replay(file.path()).run()
}

/// Checks each row's name, calls, time in µs, and the fields at these pointers. The fit of the clock
/// stretches times a little, so those and the rates may be 2% off.
#[track_caller]
fn assert_rows(report: &Report, pointers: &[&str], expected: &[&str]) {
    let describe = |row: &Row| {
        let fields = Value::Object(row.other.clone().into_iter().collect());
        let fields = pointers.iter().map(|pointer| match fields.pointer(pointer) {
            Some(Value::Null) | None => " -".to_owned(),
            Some(Value::String(text)) => format!(" {text}"),
            Some(time) if pointer.ends_with("_ns") || pointer.ends_with("second") => {
                format!(" ~{time}")
            }
            Some(number) => format!(" {number}"),
        });
        let time = row.total_ns.unwrap() as f64 / 1e3;
        format!("{} x{} ~{time}{}", row.name, row.calls, String::from_iter(fields))
    };
    let fits = |(ours, theirs): (&str, &str)| match (ours.strip_prefix('~'), theirs.parse::<f64>())
    {
        (Some(ours), Ok(theirs)) => (ours.parse::<f64>().unwrap() - theirs).abs() <= theirs / 50.0,
        _ => ours == theirs,
    };
    let rows = Vec::from_iter(report.rows.iter().map(describe));
    let has = |line: &&str| rows.iter().any(|row| row.split(' ').zip(line.split(' ')).all(fits));
    assert!(rows.len() == expected.len() && expected.iter().all(has), "{rows:#?}");
}

fn table(recording: &Recording, options: &[&str]) -> String {
    run(warpglass().arg("report").arg(&recording.trace).args(options))
        .assert_success()
        .stdout
        .clone()
}

#[test]
fn operators_have_their_shapes_and_rates_and_backward_work_has_its_forward_module() {
    let model = over_stand_in(tool("torch/bin/python")).arg(own("model.py"));
    let recording = model.options(["--torch-ops"]).run();
    assert_eq!(
        (&*recording.output.stdout, recording.output.stderr.contains("Error")),
        ("freed\n", false)
    );
    let by_operator = recording.report_by("operator");
    assert!(!has_note(&by_operator, "unknown-torch"));
    // Each product is two kernels of 1 µs.
    let expected = [
        "(no operator) x1 1 - - -",
        "aten::addmm x5 10 float32[32] float32[8,16] float32[16,32] 8192 4096000000",
        "aten::mm x3 6 float32[32,8] float32[8,16] 8192 4096000000",
        "aten::mm x3 6 float32[4,8] float32[8,32] 2048 1024000000",
        "aten::mm x3 6 float32[8,4] float32[4,32] 2048 1024000000",
        "aten::mm x4 8 float32[8,32] float32[32,4] 2048 1024000000",
        "aten::relu x1 1 ? - -",
        "aten::relu x1 1 bfloat16[1,2,1,2,2,16] - -",
        "aten::relu x4 4 float32[8,32] - -",
    ];
    assert_rows(&by_operator, &["/inputs", "/flops", "/flops_per_second"], &expected);
    let expected = [
        "(no module) x3 3 3000 0 -",
        "Net x33 33 0 18000 2252800000",
        "Net#2 x5 5 0 0 2560000000",
        "Net#2.ReLU x1 1 1000 0 -",
        "Net#2.layers x4 4 0 0 2560000000",
        "Net#2.layers.0 x2 2 2000 0 4096000000",
        "Net#2.layers.1 x2 2 2000 0 1024000000",
        "Net.ReLU x3 3 3000 0 -",
        "Net.layers x30 30 0 18000 2252800000",
        "Net.layers.0 x12 12 12000 6000 4096000000",
        "Pair x2 2 0 0 4096000000",
        "Pair.layers x2 2 0 0 4096000000",
        "Pair.layers.0 x2 2 2000 0 4096000000",
        "Net.layers.1 x18 18 18000 12000 1024000000",
    ];
    let by_module = recording.report_by("module");
    assert_rows(&by_module, &["/self_ns", "/backward_ns", "/flops_per_second"], &expected);

    assert!(table(&recording, &[]).contains("--by operator"));
    assert!(table(&recording, &["--by=operator"]).contains("FLOP/s"));
    // With half of each product's kernels, its rate would seem twice as high.
    assert!(!table(&recording, &["--by=operator", "--name=gemm"]).contains("FLOP/s"));
    let events = recording.events_of("dispatch");
    let flops = events.iter().filter_map(|event| event.other["flops"].as_u64());
    assert_eq!(flops.sum::<u64>(), 8 * 8192 + 10 * 2048);
    assert_eq!(events[0].other["module"], "Net.layers.0");
}

#[test]
fn a_pytorch_of_another_layout_keeps_its_operators_and_gets_a_note() {
    let script = "import ctypes, sys
torch = ctypes.CDLL(sys.argv[1])
ctypes.CDLL('libcuda.so.1').cuInit(0)
for filler in [2, 0, -1, 4096] * 3:
    torch.run_operator(ctypes.c_size_t(filler), ctypes.CDLL('libcupti.so.13').stand_in_launch)";
    let program =
        over_stand_in(tool("python3.12/bin/python3")).arg("-c").arg(script).arg(&*OTHER_TORCH);
    let recording = program.options(["--torch-ops"]).run();
    assert!(note(&recording, "unknown-torch").contains("no shapes"));
    assert_rows(&recording.report_by("operator"), &["/inputs", "/flops"], &["aten::mm x12 12 - -"]);
}

fn over_other_torch(python: &str) -> Record {
    let python = over_stand_in(tool(&format!("python{python}/bin/python3")));
    python.arg(own("any_python.py")).arg(&*OTHER_TORCH).options(["--torch-ops"])
}

#[test]
fn modules_are_found_in_each_supported_python() {
    for python in ["3.10", "3.11", "3.12", "3.13", "3.14"] {
        let by_module = over_other_torch(python).run().report_by("module");
        assert_rows(&by_module, &[], &["Module x3 3", "Module.head x3 3"]);
    }
    assert_rows(&over_other_torch("3.15").run().report_by("module"), &[], &["(no module) x3 3"]);
}

#[test]
fn an_operator_under_a_mutex_that_pythons_lock_waits_for_goes_on_and_python_ends_unharmed() {
    let by_module = over_other_torch("3.12").arg("locked").run().report_by("module");
    assert_rows(&by_module, &[], &["Module x3 3", "Module.head x3 3", "(no module) x1 1"]);
}

const COLLECTIVE: [&str; 4] = [
    "/collective/bytes",
    "/collective/communicator",
    "/collective/ranks",
    "/collective/bus_bytes_per_second",
];

#[test]
fn nccls_collectives_have_their_sizes_communicators_and_bus_bandwidths() {
    let recording = replay(&own("nccl.txt")).run();
    // Each launch takes 1 ms, and with two ranks every byte crosses a link once.
    let expected = [
        "ncclAllGather x1 1000 1048576 0xe8bc6f219a49f3bb 2 1048576000",
        "ncclAllReduce x1 1000 1048576 0xd95f0624aad11aaf 2 1048576000",
        "ncclAllReduce x1 1000 3145728 0xe8bc6f219a49f3bb 2 3145728000",
        "ncclAllReduce x3 3000 1048576 0xe8bc6f219a49f3bb 2 1048576000",
        "ncclAlltoAll x1 1000 1048576 0xe8bc6f219a49f3bb 2 1048576000",
        "ncclBroadcast x1 1000 1048576 0xe8bc6f219a49f3bb 2 1048576000",
        "ncclReduce x1 1000 1048576 0xe8bc6f219a49f3bb 2 1048576000",
        "ncclReduceScatter x1 1000 1048576 0xe8bc6f219a49f3bb 2 1048576000",
        "ncclSend x1 1000 1048576 0x5835b77b391d2aba 2 1048576000",
    ];
    assert_rows(&recording.report_by("operator"), &COLLECTIVE, &expected);
    assert!(table(&recording, &[]).contains("each collective's size and bus bandwidth"));
    let shown = table(&recording, &["--by=operator"]);
    assert!(
        shown.contains("3.00 MiB, 2 ranks, 0xe8bc6f219a49f3bb") && shown.contains("GB/s"),
        "{shown}"
    );
}

/// The ids of NCCL's schemas count from this one.
const SCHEMAS: u64 = 1 << 24;

/// A payload of NCCL's: a communicator, and then two more words.
fn payload(schema: u64, words: [u64; 3]) -> String {
    let hex = words.map(|word| format!("{:016x}", word.swap_bytes())).concat();
    format!("payload {} {hex}", SCHEMAS + schema)
}

fn made(communicator: u64, ranks: u64, rank: u64) -> String {
    let payload = payload(11, [communicator, rank << 32 | ranks, 0]);
    format!("push NCCL [ncclCommInitRankConfig]\npop NCCL {payload}")
}

fn launched(function: &str, payload: &str) -> String {
    format!("push NCCL [nccl{function}] {payload}\nlaunch 1000000 kernel\npop NCCL")
}

fn grouped(calls: &[(&str, String)]) -> String {
    let calls =
        calls.iter().map(|(name, payload)| format!("push NCCL [nccl{name}] {payload}\npop NCCL\n"));
    format!(
        "push NCCL [ncclGroupStart]\npop NCCL\n{}{}",
        String::from_iter(calls),
        launched("GroupEnd", "")
    )
}

#[test]
fn bus_bandwidth_follows_the_collective_and_the_ranks() {
    let exchange =
        (0..8).flat_map(|peer| ["Send", "Recv"].map(|it| (it, payload(9, [0xa, 1000, peer]))));
    let recording = replay_after_schemas(&[
        made(0xa, 8, 3),
        made(0xb, 1, 0),
        made(0, 4, 0),
        launched("AllReduce", &payload(5, [0xa, 1000, 0])),
        launched("AllGather", &payload(4, [0xa, 1000, 0])),
        launched("Broadcast", &payload(6, [0xa, 1000, 0])),
        launched("AllReduce", &payload(5, [0xb, 1000, 0])),
        launched("AllReduce", &payload(5, [0xc, 1000, 0])),
        launched("Reduce", &payload(8, [0xa, 1000, 0])[..37]),
        grouped(&Vec::from_iter(exchange)),
        grouped(&[
            ("AllReduce", payload(5, [0xa, 10, 0])),
            ("Broadcast", payload(6, [0xa, 20, 0])),
        ]),
    ]);
    let expected = [
        // Its payload was cut short.
        "(no operator) x1 1000 - - - -",
        "ncclAllGather x1 1000 1000 0xa 8 7000000",
        "ncclAllReduce x1 1000 1000 0xa 8 1750000",
        "ncclAllReduce x1 1000 1000 0xb 1 -",
        "ncclAllReduce x1 1000 1000 0xc 4 1500000",
        "ncclBroadcast x1 1000 1000 0xa 8 1000000",
        "ncclGroupEnd x1 1000 30 0xa 8 -",
        "ncclSend and ncclRecv x1 1000 7000 0xa 8 7000000",
    ];
    assert_rows(&recording.report_by("operator"), &COLLECTIVE, &expected);
}

#[test]
fn a_split_communicator_never_gets_its_parents_ranks() {
    let id = SCHEMAS + 13;
    let schema = format!(
        "schema NCCL id {id} size 40 |0 18 0 NCCL communicator ID |0 18 8 Parent NCCL communicator ID |0 5 16 No. of ranks |0 5 20 Rank |0 5 24 CUDA device |0 5 28 Color |0 5 32 Key"
    );
    let split =
        format!("push NCCL [ncclCommSplit]\npop NCCL {}{:032}", payload(13, [0, 0xa, 8]), 0);
    let recording = replay_after_schemas(&[
        schema,
        made(0, 8, 0),
        split.clone(),
        split,
        launched("AllReduce", &payload(5, [0xb, 1000, 0])),
        launched("AllReduce", &payload(5, [0xc, 1000, 0])),
        format!("push NCCL [ncclCommDestroy] {}\npop NCCL", payload(2, [0xc, 2, 0])),
    ]);
    let expected =
        ["ncclAllReduce x1 1000 1000 0xb - -", "ncclAllReduce x1 1000 1000 0xc 2 1000000"];
    assert_rows(&recording.report_by("operator"), &COLLECTIVE, &expected);
    assert!(table(&recording, &["--by=operator"]).contains("did not say how many ranks"));
}

#[test]
fn jaxs_scopes_and_annotations_are_readable_zones_and_its_scopes_are_modules() {
    let recording = replay(&own("xla.txt")).arg("train").run();
    assert_eq!(recording.output.stdout, "left train\n".repeat(2));
    let expected = [
        "jvp(encoder)/layer0/dot_general/gemm_fusion_dot_6",
        "loop_broadcast_fusion/loop_broadcast_fusion",
        "loop_multiply_fusion.2/loop_multiply_fusion_2",
        "transpose(jvp(encoder))/layer2/dot_general/gemm_fusion_dot_5",
        "transpose(jvp(loss))/mul/loop_multiply_fusion_4",
    ];
    let expected = expected.map(|path| format!("train/jit(train_step)/{path} x1"));
    assert_eq!(kernels(&recording)[1..], expected);
    let by_zone = recording.report_by("zone");
    assert_eq!(
        by_zone.row("XlaPass dce").other["zones"],
        json!(["XlaCompile jit_train_step", "XlaPass dce"])
    );
    assert_eq!(by_zone.row("XlaPass dce").calls, 2);
    let expected = [
        "(no module) x1 1 1000 0",
        "train_step x5 31 18000 12000",
        "train_step.encoder x2 9 0 8000",
        "train_step.encoder.layer0 x1 1 0 0",
        "train_step.encoder.layer0.dot_general x1 1 1000 0",
        "train_step.encoder.layer2 x1 8 0 8000",
        "train_step.encoder.layer2.dot_general x1 8 8000 8000",
        "train_step.loss x1 4 0 4000",
        "train_step.loss.mul x1 4 4000 4000",
    ];
    assert_rows(&recording.report_by("module"), &["/self_ns", "/backward_ns"], &expected);
}

#[test]
fn xla_without_jax_leaves_python_as_it_was() {
    let recording = replay(&own("xla.txt")).run();
    assert!(!recording.output.stderr.contains("Error"), "{}", recording.output.stderr);
    assert!(kernels(&recording)[1..].iter().all(|path| path.starts_with("jit(train_step)/")));
    assert_eq!(recording.report_by("operator").row("jit(train_step) gemm_fusion_dot.9").calls, 1);
}

//! The owners of buffers, textures and heaps.

use crate::client;
use serde_json::json;

const MIB: u64 = 1 << 20;

#[test]
fn each_resource_holds_its_bytes_under_its_label_until_it_is_freed_or_aliasable() {
    let report = client("memory", "").run().report();
    let held = |name: &str| {
        let owner = report.owners().iter().find(|owner| owner["name"] == name);
        let owner = owner.unwrap_or_else(|| panic!("no {name} in {:#}", report.other["memory"]));
        let [most, at_exit] =
            ["max_bytes", "at_exit_bytes"].map(|key| owner[key].as_u64().unwrap() / MIB);
        (owner["kind"].as_str().unwrap(), most, at_exit)
    };
    let expected = [
        ("staging", ("buffer", 8, 0)),
        ("pool", ("memory", 16, 6)),
        ("early", ("buffer", 12, 0)),
        ("late", ("buffer", 10, 10)),
        ("shadow", ("image", 1, 0)),
        ("aliased", ("image", 1, 1)),
        ("decal #", ("image", 30, 30)),
    ];
    assert_eq!(expected.map(|(name, _)| (name, held(name))), expected);
    // The client's own buffer has 12 bytes.
    assert_eq!(report.other["peak_memory_bytes"], 50 * MIB + 12);
    assert_eq!(report.growing_owner()["name"], "decal #");
    let failure = &report.other["memory"]["failure"];
    assert_eq!((&failure["bytes"], &failure["count"]), (&json!(2048 * MIB), &json!(1)));
}

#[test]
fn a_vulkan_programs_memory_is_not_counted_again_as_metals() {
    let peak = |options: &[&str]| {
        client("under_vulkan", "").options(options).run().report().other["peak_memory_bytes"]
            .clone()
    };
    assert_eq!([peak(&[]), peak(&["--api=metal,vulkan"])], [12, MIB + 12]);
}

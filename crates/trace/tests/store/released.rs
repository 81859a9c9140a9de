//! Traces that earlier releases wrote. They are never regenerated, and must open whole for good.

use std::path::{Path, PathBuf};
use warpglass_trace::*;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn assert_holds_everything(path: &Path) {
    let trace = Trace::open(path).unwrap();
    let [ended, killed] = trace.catalogs() else { panic!("{trace:?}") };
    assert_eq!((ended.ended(), killed.ended(), trace.start()), (true, false, HostNs(1_000_000)));
    assert_eq!((ended.process().pid, killed.process().rank), (100, Some(1)));
    assert_eq!(ended.run().unwrap().exit_code, Some(3));
    assert_eq!(ended.devices()[0].uuid, "ab".repeat(16));
    assert_eq!(
        (&*ended.kernels()[0].variant, &*ended.kernels()[0].attributes["registers"]),
        ("0=64", "32")
    );
    assert_eq!((&*ended.notes()[0].message, ended.losses()[0].count), ("A note.", 7));
    assert_eq!(ended.clock_fit(ClockId(0)).unwrap().error_ns(), 50);

    let mut lines = Vec::new();
    let damage = trace.visit(Window::ALL, |catalog, event| {
        let time = event.time().map(|time| (time.start.0, time.end.0));
        lines.push(match event {
            Event::Span(span) => {
                if span.graph_node.is_some() {
                    assert_eq!(
                        span.launch,
                        Launch {
                            grid: Some([4, 2, 1]),
                            block: Some([64, 1, 1]),
                            shared_bytes: Some(1024),
                            work: Some(512)
                        }
                    );
                    assert_eq!(
                        span.handed_over,
                        Some(Interval::new(HostNs(2_000_250), HostNs(2_000_500)))
                    );
                    assert_eq!(
                        (span.submission, span.frame, span.marks),
                        (Some(1), Some(1), Marks::SERIALISED)
                    );
                    assert_eq!(
                        (span.counters, span.graph_node),
                        (&[(CounterId(0), 0.5)][..], Some(GraphNode { graph: 5, node: 6 }))
                    );
                }
                let members: Vec<_> =
                    span.members.iter().map(|member| (member.count, member.launch.work)).collect();
                let (name, zones) =
                    (catalog.name_of(span), Vec::from_iter(span.zones.iter()).join("/"));
                format!(
                    "{} {name:?} {time:?} {:?} x{} {members:?} in {zones}",
                    span.kind,
                    span.time.err(),
                    span.count
                )
            }
            Event::Host(span) => format!(
                "{} {} {time:?} {} {:?}",
                span.kind, span.name, span.thread, span.submission
            ),
            Event::Frame(frame) => format!("frame {} {time:?}", frame.index),
            Event::Memory(_) | Event::Thread(_) => format!("{event:?}"),
            Event::Sample(sample) => {
                format!("{} {} {time:?}", catalog.counter(sample.counter).name, sample.value)
            }
        });
        Ok::<(), ReadError>(())
    });
    assert_eq!([trace.damage(), &damage.unwrap()].concat(), []);
    assert_eq!(
        lines,
        [
            r#"dispatch "blur \"x\"\n" Some((2001000, 2002000)) None x1 [] in frame/pöst"#,
            r#"group "blur + more" Some((2002000, 2005000)) None x3 [(3, Some(9))] in "#,
            r#"zone "pöst" Some((2001000, 2005000)) None x1 [] in frame/pöst"#,
            r#"dispatch "blur \"x\"\n" None Some(DeviceLost) x1 [] in "#,
            "submit-call vkQueueSubmit Some((1900000, 1950000)) 101 Some(1)",
            "frame 1 Some((1900000, 1950000))",
            "bytes 4096 Some((3000000, 3000000))",
            r#"dispatch "spin" None Some(InFlight) x2 [] in frame/pöst"#,
        ]
    );
}

#[test]
fn version_1_opens_whole_packed_or_not() {
    assert_holds_everything(&fixture("v1-packed.wgt"));
    assert_holds_everything(&fixture("v1-folder.wgt"));
}

#[test]
fn version_2_opens_whole_packed_or_not() {
    assert_holds_everything(&fixture("v2-packed.wgt"));
    assert_holds_everything(&fixture("v2-folder.wgt"));
}

#[test]
fn a_folder_of_version_1_is_packed_whole() {
    let parent = tempfile::tempdir().unwrap();
    let copy = parent.path().join("trace.wgt");
    snapshot(&fixture("v1-folder.wgt"), &copy, Note::default(), |_| Vec::new()).unwrap();
    let [before, after] = [fixture("v1-folder.wgt"), copy].map(|it| crate::read(&it, Window::ALL));
    assert_eq!(before.unwrap(), after.unwrap());
}

#[test]
fn this_release_writes_the_same_events() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.wgt");
    std::fs::create_dir(&path).unwrap();
    crate::sample::write_everything(&path);
    assert_holds_everything(&path);
    pack(&path).unwrap();
    assert_holds_everything(&path);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_later_version_is_refused_by_name() {
    let mut bytes = std::fs::read(fixture("v1-packed.wgt")).unwrap();
    bytes[8] = FORMAT_VERSION as u8 + 1;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    assert!(Trace::open(&file).unwrap_err().to_string().contains("upgrade warpglass"));
}

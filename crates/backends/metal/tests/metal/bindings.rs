//! Our hooks and the stand-in classes, against objc2-metal, which is generated from Apple's headers.
//!
//! Calls through the bindings are checked by the compiler. What it cannot check is here: the methods
//! that we replace, imitate or send by name, and that the stand-ins have Apple's interface.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use warpglass_metal::inject::signatures;

/// How a value is passed, which is all that a mistake could break.
fn class(name: &str) -> &'static str {
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    match name.trim() {
        "" | "void" => "nothing",
        "Id" | "id" => "pointer",
        _ if has(&["&", "*", "^", "NonNull", "Retained", "id<", "Handler", "Block"]) => "pointer",
        "MTLSize" | "MTLOrigin" => "three words",
        "NSRange" => "two words",
        "u8" | "uint8_t" | "bool" | "BOOL" => "byte",
        "f64" | "double" | "CFTimeInterval" => "double",
        "usize" | "isize" | "u64" | "uint64_t" | "NSUInteger" | "NSInteger" => "word",
        name if name.starts_with("MTL") => "word",
        name => Box::leak(name.into()),
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Method {
    arguments: Vec<&'static str>,
    result: &'static str,
}

fn method<'a>(arguments: impl IntoIterator<Item = &'a str>, result: &str) -> Method {
    Method { arguments: arguments.into_iter().map(class).collect(), result: class(result) }
}

#[derive(Default)]
struct Bindings {
    /// By class or protocol, and selector; with the family that decides who owns the result.
    methods: BTreeMap<(String, String), (Method, String)>,
    text: String,
}

static BINDINGS: LazyLock<Bindings> = LazyLock::new(Bindings::read);

fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    Some(text.split_once(open)?.1.split_once(close)?.0)
}

/// Splits at the commas that are outside brackets.
fn items(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_cut = |it: char| {
        depth += i32::from("<(".contains(it)) - i32::from(">)".contains(it));
        it == ',' && depth == 0
    };
    list.split(is_cut).filter(|item| !item.trim().is_empty()).collect()
}

impl Bindings {
    fn read() -> Self {
        let mut bindings = Self::default();
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["metadata", "--format-version=1", "--locked", "--features=stand-in"]);
        let output = cargo.arg("--filter-platform=host-tuple").output().unwrap();
        let metadata = String::from_utf8_lossy(&output.stdout);
        let is_root = |text: &&str| text.contains("/objc2-metal-") && text.ends_with("/lib.rs");
        let root = metadata.split('"').find(is_root).expect("cargo finds the bindings");
        for file in fs::read_dir(Path::new(root).with_file_name("generated")).unwrap() {
            let text = fs::read_to_string(file.unwrap().path()).unwrap();
            let code = text.lines().map(str::trim).filter(|line| !line.starts_with("///"));
            bindings.add(&code.collect::<Vec<_>>());
            bindings.text += &text;
        }
        bindings
    }

    fn add(&mut self, lines: &[&str]) {
        let mut owner = "";
        for (index, line) in lines.iter().enumerate() {
            if let Some(rest) =
                ["pub unsafe trait ", "impl "].iter().find_map(|it| line.strip_prefix(it))
            {
                owner = rest.split([':', ' ']).next().unwrap();
            }
            let Some(selector) = between(line, "#[unsafe(method(", "))]") else { continue };
            let length = lines[index..].iter().position(|line| line.ends_with(';')).unwrap();
            let declaration = lines[index..=index + length].concat();
            let function = declaration.split_once("fn ").unwrap().1.trim_end_matches(';');
            let (head, mut result) = function.split_once("->").unwrap_or((function, ""));
            let list = head.trim().split_once('(').unwrap().1.strip_suffix(')').unwrap_or_default();
            let mut arguments: Vec<_> =
                items(list).into_iter().filter_map(|it| Some(it.split_once(": ")?.1)).collect();
            if selector.ends_with('_') {
                arguments.push("*mut NSError");
                result = if result.contains("Result<()") { "bool" } else { result };
            }
            let family = between(&declaration, "method_family = ", ")").unwrap().to_owned();
            let key = (owner.to_owned(), selector.trim_end_matches('_').to_owned());
            self.methods.insert(key, (method(arguments, result), family));
        }
    }

    fn find(&self, owner: &str, selector: &str) -> Option<&(Method, String)> {
        let inherited = owner.ends_with("CommandEncoder").then_some("MTLCommandEncoder");
        let own = |owner: &str| self.methods.get(&(owner.to_owned(), selector.to_owned()));
        own(owner).or_else(|| own(inherited?))
    }
}

fn crate_file(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

#[test]
fn each_replaced_method_has_apples_arguments_result_and_ownership() {
    let (bindings, signatures) = (&*BINDINGS, signatures());
    assert!(signatures.len() > 100);
    for (protocol, ours) in signatures {
        let selector = ours.selector.to_str().unwrap();
        // A device has this method too, although Apple's headers do not say so.
        let is_private = selector == "newComputePipelineStateWithDescriptor:error:";
        let (theirs, family) = bindings
            .find(if is_private { "MTL4Archive" } else { protocol }, selector)
            .unwrap_or_else(|| panic!("{protocol} lacks {selector}"));
        assert_eq!(&method(ours.arguments.iter().copied(), ours.result), theirs, "{selector}");
        // The hooks of devices, heaps and libraries pass on what the original gave. The others may give an autoreleased
        // object from another factory, which is right only if the caller does not own the result.
        assert!(
            matches!(protocol, "MTLDevice" | "MTLHeap" | "MTLLibrary") || family == "none",
            "{selector} is of the {family} family"
        );
    }
}

#[test]
fn no_way_to_make_or_launch_work_lacks_a_hook() {
    let hooked: BTreeSet<_> = signatures()
        .into_iter()
        .map(|(owner, it)| (owner, it.selector.to_str().unwrap()))
        .collect();
    let watched: [(&str, &[&str]); 6] = [
        ("MTLDevice", &["newCommandQueue", "newComputePipelineState", "newRenderPipelineState"]),
        ("MTLCommandQueue", &["commandBuffer"]),
        ("MTLCommandBuffer", &["compute", "blit", "render", "parallel", "acceleration", "present"]),
        ("MTLComputeCommandEncoder", &["dispatchThread", "execute"]),
        ("MTLRenderCommandEncoder", &["draw", "dispatch", "execute"]),
        ("MTLBlitCommandEncoder", &["copyFromBuffer", "copyFromTexture", "fill", "generate"]),
    ];
    for (owner, selector) in BINDINGS.methods.keys() {
        let starts = watched.iter().filter(|it| it.0 == owner).flat_map(|it| it.1);
        let is_watched = starts.into_iter().any(|start| selector.starts_with(start));
        assert!(!is_watched || hooked.contains(&(&**owner, &**selector)), "{owner}: {selector}");
    }
}

#[test]
fn each_selector_that_is_named_in_the_source_is_one_of_metals() {
    const NOT_METALS: [&str; 5] = [
        "giveWay",
        "dealloc",
        "forwardingTargetForSelector:",
        "methodSignatureForSelector:",
        "respondsToSelector:",
    ];
    let bindings = &*BINDINGS;
    let (mut paths, mut checked) = (vec![crate_file("src")], 0);
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        let named = text.split("sel!(").skip(1).filter_map(|rest| rest.split(')').next());
        let quoted = text.split(" c\"").skip(1).filter_map(|rest| rest.split('"').next());
        let quoted = quoted.filter(|&it| it.starts_with(char::is_lowercase) && it != "split");
        for selector in
            named.chain(quoted).filter(|it| !it.contains('$') && !NOT_METALS.contains(it))
        {
            assert!(bindings.methods.keys().any(|it| it.1 == selector), "{path:?}: {selector}");
            checked += 1;
        }
    }
    assert!(checked > 30, "{checked}");
}

/// The selectors and methods that a line of Objective-C declares.
fn declared(line: &str) -> Vec<(String, Method)> {
    let line = line.trim_end_matches(';');
    if line.starts_with("@property") {
        let rest = line.split_once(") ").unwrap().1;
        let (kind, name) = rest.split_at(rest.rfind([' ', '*']).unwrap() + 1);
        let setter = format!("set{}{}:", name[..1].to_uppercase(), &name[1..]);
        return vec![(name.to_owned(), method([], kind)), (setter, method([kind], ""))];
    }
    let Some(rest) = line.strip_prefix(['-', '+']) else { return Vec::new() };
    let (result, rest) = rest.trim_start_matches([' ', '(']).split_once(')').unwrap();
    let parts: Vec<_> = rest.split(":(").collect();
    let keywords = parts[..parts.len() - 1].iter().map(|it| it.rsplit(' ').next().unwrap());
    let selector: String = keywords.map(|keyword| format!("{keyword}:")).collect();
    let arguments = parts[1..].iter().map(|part| part.rsplit_once(')').unwrap().0);
    vec![(if selector.is_empty() { rest.to_owned() } else { selector }, method(arguments, result))]
}

#[test]
fn the_stand_ins_have_apples_methods_and_constants() {
    let bindings = &*BINDINGS;
    let header =
        fs::read_to_string(crate_file("../../../tests/metal/stand-in/include/Metal/Metal.h"))
            .unwrap();
    let (mut owners, mut methods, mut constants) = (Vec::new(), 0, 0);
    // The formatter wraps long methods.
    let mut lines = Vec::<String>::new();
    for line in header.lines().map(str::trim) {
        match lines.last_mut().filter(|last| last.starts_with(['-', '+']) && !last.ends_with(';')) {
            Some(method) => *method = format!("{method} {line}").replace(": (", ":("),
            None => lines.push(line.to_owned()),
        }
    }
    for line in &lines {
        if let Some(rest) =
            ["@protocol ", "@interface "].iter().find_map(|it| line.strip_prefix(it))
        {
            let each_pass = |suffix: &str| {
                let kinds = ["Compute", "Blit", "Render", "AccelerationStructure"];
                kinds.map(|kind| format!("MTL{kind}Pass{suffix}")).into()
            };
            owners = match rest.split(' ').next().unwrap() {
                "StandInPass" => each_pass("Descriptor"),
                "StandInAttachment" => each_pass("SampleBufferAttachmentDescriptor"),
                "StandInAttachments" => each_pass("SampleBufferAttachmentDescriptorArray"),
                "CAMetalLayer" => Vec::new(),
                name => vec![name.to_owned()],
            };
        }
        for (selector, ours) in declared(line) {
            for owner in &owners {
                assert_eq!(
                    bindings.find(owner, &selector).map(|it| &it.0),
                    Some(&ours),
                    "{owner}: {line}"
                );
                methods += 1;
            }
        }
        if let Some((name, value)) = line.trim_end_matches(',').split_once(" = ") {
            let alias = format!("#[doc(alias = \"{name}\")]");
            let theirs =
                between(&bindings.text, &alias, ";").unwrap_or_else(|| panic!("no {name}"));
            let theirs = theirs.rsplit(" = ").next().unwrap().replace("1<<0", "1");
            assert_eq!(theirs.trim_start_matches("Self(").trim_end_matches(')'), value, "{name}");
            constants += 1;
        }
    }
    assert!(methods > 140 && constants > 20, "{methods} methods, {constants} constants");
}

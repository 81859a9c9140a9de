//! Builds `preload.c` as `$OUT_DIR/preload`, which is empty on a system that cannot use it.

use std::path::PathBuf;
use std::{env, fs, io};

const SOURCE: &str = "build/preload.c";
const FILE_NAME: &str = "libwarpglass-preload.so";

pub fn build() -> io::Result<()> {
    println!("cargo::rerun-if-changed={SOURCE}");
    println!("cargo::rustc-env=WARPGLASS_PRELOAD_NAME={FILE_NAME}");
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let target = |part| env::var(format!("CARGO_CFG_TARGET_{part}")).unwrap_or_default();
    let has_glibc = target("OS") == "linux" && target("ENV") == "gnu";
    if !has_glibc || !["x86_64", "aarch64"].contains(&&*target("ARCH")) {
        return fs::write(folder.join("preload"), []);
    }
    let make = |output: &str, arguments: &[&str]| {
        let mut compiler = cc::Build::new().opt_level(2).debug(false).get_compiler().to_command();
        let status = compiler.current_dir(&folder).args(["-o", output]).args(arguments).status()?;
        status.success().then_some(()).ok_or(io::Error::other(format!("cannot make {output}")))
    };
    let link = |output, arguments: &[&str]| {
        make(output, &[&["-shared", "-nostdlib", "-s"], arguments].concat())
    };
    // Before glibc 2.34, `dlsym` is in libdl. An empty one gives the dependency and no symbol versions.
    fs::write(folder.join("empty.c"), "")?;
    link("libdl.so", &["empty.c", "-Wl,-soname,libdl.so.2"])?;
    fs::write(folder.join("versions"), "WARPGLASS { local: hidden_*; };\n")?;
    fs::copy(SOURCE, folder.join("preload.c"))?;
    // Zig, which builds the wheel, has no headers under `-nostdlib`, so this is a step of its own.
    make(
        "preload.o",
        &[
            "-c",
            "preload.c",
            &format!("-DFILE_NAME=\"{FILE_NAME}\""),
            "-Wno-unused-parameter",
            "-fvisibility=hidden",
            "-ffreestanding",
            "-fno-stack-protector",
            "-fno-lto",
        ],
    )?;
    let flags = "-Wl,--version-script=versions,-Bsymbolic,-z,now,-z,noexecstack,--no-as-needed";
    link("preload", &["preload.o", flags, "libdl.so"])
}

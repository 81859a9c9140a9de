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
    let link = |output: &str, arguments: &[&str]| {
        let mut compiler = cc::Build::new().opt_level(2).debug(false).get_compiler().to_command();
        compiler.current_dir(&folder).args(["-shared", "-nostdlib", "-s", "-o", output]);
        let status = compiler.args(arguments).status()?;
        if status.success() {
            Ok(())
        } else {
            Err(io::Error::other(format!("cannot link {output}")))
        }
    };
    // Before glibc 2.34, `dlsym` is in libdl. An empty one gives the dependency and no symbol versions.
    fs::write(folder.join("empty.c"), "")?;
    link("libdl.so", &["empty.c", "-Wl,-soname,libdl.so.2"])?;
    fs::write(folder.join("versions"), "WARPGLASS { local: hidden_*; };\n")?;
    fs::copy(SOURCE, folder.join("preload.c"))?;
    link(
        "preload",
        &[
            "preload.c",
            &format!("-DFILE_NAME=\"{FILE_NAME}\""),
            "-Wno-unused-parameter",
            "-fvisibility=hidden",
            "-ffreestanding",
            "-fno-stack-protector",
            "-fno-lto",
            "-Wl,--version-script=versions,-Bsymbolic,-z,now,-z,noexecstack,--no-as-needed",
            "libdl.so",
        ],
    )
}

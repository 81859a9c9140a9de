//! The library that `warpglass record` injects. The build script links it as a shared object.

#![cfg_attr(unix, no_main)]

#[cfg(unix)]
extern crate warpglass_agent;

use std::ffi::c_char;

/// Lets the command check that this library was built with it.
#[unsafe(no_mangle)]
extern "C" fn warpglass_build_id() -> *const c_char {
    concat!(env!("WARPGLASS_BUILD_ID"), "\0").as_ptr().cast()
}

#[cfg(not(target_vendor = "apple"))]
const TEXT: &[u8; 69] = b"This is the library that warpglass injects. Run `warpglass` instead.\n";

/// Nothing is injected on Windows, where this file is only what Cargo takes it for.
#[cfg(not(unix))]
fn main() -> std::process::ExitCode {
    eprint!("{}", String::from_utf8_lossy(TEXT));
    2.into()
}

/// Runs if someone executes this file. Nothing has been relocated, so it calls only the kernel.
#[cfg(target_os = "linux")]
#[unsafe(no_mangle)]
extern "C" fn warpglass_not_a_program() -> ! {
    let (text, len) = (TEXT as *const _, 69usize);
    // SAFETY: this is write(2, text, len) and then exit(2), which does not return.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!(
            "syscall", "mov eax, 60", "syscall",
            in("rax") 1, in("rdi") 2, in("rsi") text, in("rdx") len,
            options(noreturn),
        )
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!(
            "svc 0", "mov x0, 2", "mov x8, 93", "svc 0",
            in("x8") 64, in("x0") 2, in("x1") text, in("x2") len,
            options(noreturn),
        )
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    {
        let _ = (text, len);
        std::process::abort()
    }
}

//! The library that `warpglass record` injects. The build script links it as a shared object.

#![no_main]

extern crate warpglass_agent;

use std::ffi::c_char;

/// Lets the command check that this library was built with it.
#[unsafe(no_mangle)]
extern "C" fn warpglass_build_id() -> *const c_char {
    concat!(env!("WARPGLASS_BUILD_ID"), "\0").as_ptr().cast()
}

/// Runs if someone executes this file. Nothing has been relocated, so it calls only the kernel.
#[unsafe(no_mangle)]
extern "C" fn warpglass_not_a_program() -> ! {
    const TEXT: &[u8; 69] =
        b"This is the library that warpglass injects. Run `warpglass` instead.\n";
    let (text, len) = (TEXT as *const _, 69usize);
    // SAFETY: this is write(2, text, len) and then exit(2), which does not return.
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    unsafe {
        std::arch::asm!(
            "syscall", "mov eax, 60", "syscall",
            in("rax") 1, in("rdi") 2, in("rsi") text, in("rdx") len,
            options(noreturn),
        )
    }
    // SAFETY: as above.
    #[cfg(all(target_os = "linux", target_arch = "aarch64"))]
    unsafe {
        std::arch::asm!(
            "svc 0", "mov x0, 2", "mov x8, 93", "svc 0",
            in("x8") 64, in("x0") 2, in("x1") text, in("x2") len,
            options(noreturn),
        )
    }
    #[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
    {
        let _ = (text, len);
        std::process::abort()
    }
}

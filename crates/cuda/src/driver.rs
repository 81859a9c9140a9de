//! What the CUDA driver says of itself and its devices. None of this needs a context.

use crate::Obstacle;
use crate::cupti::abi::constants;
use crate::library::{Library, functions, text};
use crate::occupancy::Limits;
use std::ffi::{c_char, c_int};
use warpglass_trace::Device;

pub const LIBRARY: &str = "libcuda.so.1";

constants! {
    MULTIPROCESSORS = 16 "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT",
    THREADS = 39 "CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR",
    MAJOR = 75 "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR",
    MINOR = 76 "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR",
    SHARED_BYTES = 81 "CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
    REGISTERS = 82 "CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR",
    BLOCKS = 106 "CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR",
    RESERVED_SHARED_BYTES = 111 "CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK",
}

functions!(Functions {
    init = "cuInit"(u32);
    version = "cuDriverGetVersion"(*mut u32);
    count = "cuDeviceGetCount"(*mut c_int);
    device = "cuDeviceGet"(*mut c_int, c_int);
    name = "cuDeviceGetName"(*mut c_char, c_int, c_int);
    uuid = "cuDeviceGetUuid_v2"(*mut [u8; 16], c_int);
    attribute = "cuDeviceGetAttribute"(*mut u32, u32, c_int);
});

pub struct Driver {
    functions: Functions,
    /// 12080 for CUDA 12.8.
    version: u32,
}

#[derive(Clone, Debug)]
pub struct Gpu {
    pub device: Device,
    pub limits: Limits,
}

impl Driver {
    pub fn open() -> Result<Self, Obstacle> {
        let library = Library::open(LIBRARY).map_err(|_| {
            Obstacle::new(
                "no NVIDIA driver is installed (libcuda.so.1)",
                "install NVIDIA's driver; start a container with `--gpus all`",
            )
        })?;
        let functions = Functions::load(&library).map_err(|name| {
            let cause = format!("the NVIDIA driver is too old to have {name}");
            Obstacle::new(cause, "update it to release 525 or later")
        })?;
        let mut version = 0;
        // SAFETY: the out-pointer is valid. This call alone works before `cuInit` has returned.
        unsafe { (functions.version)(&mut version) };
        Ok(Self { functions, version })
    }

    /// The newest major version of CUDA that it supports.
    pub fn major(&self) -> u32 {
        self.version / 1000
    }

    /// Initialises it, which in a recorded program is left to the program.
    pub fn init(&self) -> Result<(), Obstacle> {
        // SAFETY: the call takes no pointer.
        match unsafe { (self.functions.init)(0) } {
            0 => Ok(()),
            code => Err(Obstacle::new(
                format!("the NVIDIA driver has no usable GPU (cuInit gave error {code})"),
                "check `nvidia-smi` and CUDA_VISIBLE_DEVICES; after a driver update, reboot",
            )),
        }
    }

    /// Its devices by ordinal; none before it is initialised or after it has shut down.
    pub fn gpus(&self) -> Vec<Gpu> {
        let mut count = 0;
        // SAFETY: the out-pointer is valid.
        unsafe { (self.functions.count)(&mut count) };
        (0..count).map_while(|ordinal| self.gpu(ordinal)).collect()
    }

    fn gpu(&self, ordinal: c_int) -> Option<Gpu> {
        let (mut handle, mut name, mut uuid) = (0, [0; 256], [0; 16]);
        // SAFETY: the out-pointers are valid, and the name keeps its last zero.
        let name = unsafe {
            let failed = (self.functions.device)(&mut handle, ordinal) != 0
                || (self.functions.name)(name.as_mut_ptr(), 255, handle) != 0
                || (self.functions.uuid)(&mut uuid, handle) != 0;
            (!failed).then(|| text(name.as_ptr()))?
        };
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: the out-pointer is valid.
            unsafe { (self.functions.attribute)(&mut value, which, handle) };
            value
        };
        let attributes = [
            ("compute-capability", format!("{}.{}", attribute(MAJOR), attribute(MINOR))),
            ("multiprocessors", attribute(MULTIPROCESSORS).to_string()),
        ];
        let device = Device {
            name,
            driver: format!("CUDA {}.{}", self.major(), self.version % 1000 / 10),
            uuid: Device::format_uuid(uuid),
            attributes: attributes.map(|(key, value)| (key.to_owned(), value)).into(),
        };
        let limits = Limits {
            major: attribute(MAJOR),
            threads: attribute(THREADS),
            blocks: attribute(BLOCKS),
            registers: attribute(REGISTERS),
            shared_bytes: attribute(SHARED_BYTES),
            reserved_shared_bytes: attribute(RESERVED_SHARED_BYTES),
        };
        Some(Gpu { device, limits })
    }
}

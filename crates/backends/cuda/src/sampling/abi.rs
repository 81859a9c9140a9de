//! The parts of `cupti_pcsampling.h` that we use, as they have been since CUDA 12.4.

use crate::bindings::{constants, structs};
use std::ffi::c_char;

/// The version of CUPTI in CUDA 12.4, whose records gained a field.
pub const FIRST_VERSION: u32 = 22;

constants! {
    PERIOD = 1 "CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD",
    REASONS = 2 "CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON",
    HARDWARE_BUFFER = 4 "CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE",
    MODE = 5 "CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE",
    START_AND_STOP = 6 "CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL",
    DATA_BUFFER = 8 "CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER",
    CONTINUOUS = 1 "CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS",
    REASON_BYTES = 128 "CUPTI_STALL_REASON_STRING_SIZE",
    ERROR_FULL = 8 "CUPTI_ERROR_OUT_OF_MEMORY",
}

structs! {
    Switch "CUpti_PCSamplingEnableParams" {
        size: usize = "size",
        private: usize = "pPriv",
        context: usize = "ctx",
    }
    CountReasons "CUpti_PCSamplingGetNumStallReasonsParams" {
        head: Switch,
        count: *mut usize = "numStallReasons",
    }
    ListReasons "CUpti_PCSamplingGetStallReasonsParams" {
        head: Switch,
        count: usize = "numStallReasons",
        numbers: *mut u32 = "stallReasonIndex",
        names: *mut *mut c_char = "stallReasons",
    }
    Attribute "CUpti_PCSamplingConfigurationInfo" {
        kind: u32 = "attributeType",
        status: u32 = "attributeStatus",
        value: [usize; 3] = "attributeData",
    }
    Configure "CUpti_PCSamplingConfigurationInfoParams" {
        head: Switch,
        count: usize = "numAttributes",
        attributes: *mut Attribute = "pPCSamplingConfigurationInfo",
    }
    Fetch "CUpti_PCSamplingGetDataParams" {
        head: Switch,
        data: *mut Data = "pcSamplingData",
    }
    Data "CUpti_PCSamplingData" {
        size: usize = "size",
        room: usize = "collectNumPcs",
        samples: u64 = "totalSamples",
        dropped: u64 = "droppedSamples",
        len: usize = "totalNumPcs",
        remaining: usize = "remainingNumPcs",
        _range: u64,
        records: *mut Record = "pPcData",
        _drivers_samples: u64,
        _is_full: u8 = "hardwareBufferFull",
    }
    Record "CUpti_PCSamplingPCData" {
        size: usize = "size",
        checksum: u64 = "cubinCrc",
        offset: u64 = "pcOffset",
        _symbol: [u32; 2],
        function: *const c_char = "functionName",
        len: usize = "stallReasonCount",
        counts: *mut Count = "stallReason",
        _correlation: u32 = "correlationId",
    }
    Count "CUpti_PCSamplingStallReason" {
        reason: u32 = "pcSamplingStallReasonIndex",
        samples: u32 = "samples",
    }
    Checksum "CUpti_GetCubinCrcParams" {
        size: usize = "size",
        len: usize = "cubinSize",
        cubin: *const u8 = "cubin",
        checksum: u64 = "cubinCrc",
    }
}

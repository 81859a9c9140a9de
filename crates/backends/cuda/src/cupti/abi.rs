//! The constants and structs of CUPTI's headers that we use.
//!
//! Each release appends to the records, so only the prefix that all releases share is declared.

use crate::bindings::{constants, structs};
use std::ffi::{c_char, c_void};

constants! {
    ERROR_NOT_INITIALIZED = 15 "CUPTI_ERROR_NOT_INITIALIZED",
    ERROR_BUSY = 26 "CUPTI_ERROR_HARDWARE_BUSY",
    ERROR_PRIVILEGES = 35 "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES",
    ERROR_SECOND_SUBSCRIBER = 39 "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED",
    ERROR_VIRTUAL_PRIVILEGES = 40 "CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES",
    KIND_COPY = 1 "CUPTI_ACTIVITY_KIND_MEMCPY",
    KIND_FILL = 2 "CUPTI_ACTIVITY_KIND_MEMSET",
    KIND_KERNEL = 10 "CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL",
    KIND_PEER_COPY = 22 "CUPTI_ACTIVITY_KIND_MEMCPY2",
    KIND_MIGRATION = 25 "CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER",
    MIGRATION_TO_DEVICE = 1 "CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD",
    MIGRATION_TO_HOST = 2 "CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH",
    MIGRATION_TO_PEER = 8 "CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD",
    SCOPE_ALL_DEVICES = 2 "CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES",
    FLUSH_FORCED = 1 "CUPTI_ACTIVITY_FLAG_FLUSH_FORCED",
    ATTRIBUTE_ZEROED_BUFFERS = 5 "CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER",
    COPY_HOST_TO_DEVICE = 1 "CUPTI_ACTIVITY_MEMCPY_KIND_HTOD",
    COPY_DEVICE_TO_HOST = 2 "CUPTI_ACTIVITY_MEMCPY_KIND_DTOH",
    COPY_HOST_TO_ARRAY = 3 "CUPTI_ACTIVITY_MEMCPY_KIND_HTOA",
    COPY_ARRAY_TO_HOST = 4 "CUPTI_ACTIVITY_MEMCPY_KIND_ATOH",
    COPY_ARRAY_TO_ARRAY = 5 "CUPTI_ACTIVITY_MEMCPY_KIND_ATOA",
    COPY_ARRAY_TO_DEVICE = 6 "CUPTI_ACTIVITY_MEMCPY_KIND_ATOD",
    COPY_DEVICE_TO_ARRAY = 7 "CUPTI_ACTIVITY_MEMCPY_KIND_DTOA",
    COPY_DEVICE_TO_DEVICE = 8 "CUPTI_ACTIVITY_MEMCPY_KIND_DTOD",
    COPY_HOST_TO_HOST = 9 "CUPTI_ACTIVITY_MEMCPY_KIND_HTOH",
    COPY_PEER_TO_PEER = 10 "CUPTI_ACTIVITY_MEMCPY_KIND_PTOP",
    MEMORY_PAGEABLE = 1 "CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE",
    MEMORY_PINNED = 2 "CUPTI_ACTIVITY_MEMORY_KIND_PINNED",
    MEMORY_MANAGED = 5 "CUPTI_ACTIVITY_MEMORY_KIND_MANAGED",
    MEMORY_MANAGED_STATIC = 7 "CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC",
    DOMAIN_DRIVER = 1 "CUPTI_CB_DOMAIN_DRIVER_API",
    DOMAIN_RUNTIME = 2 "CUPTI_CB_DOMAIN_RUNTIME_API",
    DOMAIN_RESOURCE = 3 "CUPTI_CB_DOMAIN_RESOURCE",
    DOMAIN_STATE = 6 "CUPTI_CB_DOMAIN_STATE",
    FATAL_ERROR = 1 "CUPTI_CBID_STATE_FATAL_ERROR",
    SITE_ENTER = 0 "CUPTI_API_ENTER",
    PROFILER_START = 308 "CUPTI_DRIVER_TRACE_CBID_cuProfilerStart",
    PROFILER_STOP = 309 "CUPTI_DRIVER_TRACE_CBID_cuProfilerStop",
    ALLOCATE_MANAGED = 371 "CUPTI_DRIVER_TRACE_CBID_cuMemAllocManaged",
    CREATE_CONDITION = 722 "CUPTI_DRIVER_TRACE_CBID_cuGraphConditionalHandleCreate",
    OUT_OF_MEMORY = 2 "CUDA_ERROR_OUT_OF_MEMORY",
    LOCATION_DEVICE = 1 "CU_MEM_LOCATION_TYPE_DEVICE",
    CONTEXT_CREATED = 1 "CUPTI_CBID_RESOURCE_CONTEXT_CREATED",
    CONTEXT_DESTROYED = 2 "CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING",
    MODULE_LOADED = 6 "CUPTI_CBID_RESOURCE_MODULE_LOADED",
    MODULE_UNLOADED = 7 "CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING",
    GRAPH_CREATED = 9 "CUPTI_CBID_RESOURCE_GRAPH_CREATED",
    NODE_CREATED = 13 "CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED",
    NODE_DESTROYED = 14 "CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING",
    NODE_CLONED = 20 "CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED",
}

/// A grid, then a block.
pub type Sizes = [u32; 6];

structs! {
    KernelRecord "CUpti_ActivityKernel" {
        _kind: u32,
        _configuration: u16,
        registers: u16 = "registersPerThread",
        _cache: [u32; 2],
        start: u64 = "start",
        end: u64 = "end",
        _completed: u64,
        device: u32 = "deviceId",
        context: u32 = "contextId",
        stream: u32 = "streamId",
        grid_x: u32 = "gridX",
        grid_y: u32 = "gridY",
        grid_z: u32 = "gridZ",
        block_x: u32 = "blockX",
        block_y: u32 = "blockY",
        block_z: u32 = "blockZ",
        static_shared: u32 = "staticSharedMemory",
        dynamic_shared: u32 = "dynamicSharedMemory",
        local_per_thread: u32 = "localMemoryPerThread",
        _local_total: u32,
        correlation: u32 = "correlationId",
        _grid_id: u64,
        name: *const c_char = "name",
        _launch: [u64; 4],
        node: u64 = "graphNodeId",
        _shared_limit: u32,
        graph: u32 = "graphId",
    }
    CopyRecord "CUpti_ActivityMemcpy" {
        _kind: u32,
        direction: u8 = "copyKind",
        source: u8 = "srcKind",
        destination: u8 = "dstKind",
        _flags: u8,
        bytes: u64 = "bytes",
        start: u64 = "start",
        end: u64 = "end",
        device: u32 = "deviceId",
        context: u32 = "contextId",
        stream: u32 = "streamId",
        correlation: u32 = "correlationId",
        _reserved: [u64; 2],
        node: u64 = "graphNodeId",
        graph: u32 = "graphId",
    }
    PeerCopyRecord "CUpti_ActivityMemcpyPtoP" {
        _kind: u64,
        bytes: u64 = "bytes",
        start: u64 = "start",
        end: u64 = "end",
        device: u32 = "deviceId",
        context: u32 = "contextId",
        stream: u32 = "streamId",
        source_device: u32 = "srcDeviceId",
        _source_context: u32,
        destination_device: u32 = "dstDeviceId",
        _destination_context: u32,
        correlation: u32 = "correlationId",
        _reserved: u64,
        node: u64 = "graphNodeId",
        graph: u32 = "graphId",
    }
    FillRecord "CUpti_ActivityMemset" {
        _kind: u64,
        bytes: u64 = "bytes",
        start: u64 = "start",
        end: u64 = "end",
        device: u32 = "deviceId",
        context: u32 = "contextId",
        stream: u32 = "streamId",
        correlation: u32 = "correlationId",
        _reserved: [u64; 2],
        node: u64 = "graphNodeId",
        graph: u32 = "graphId",
    }
    MigrationRecord "CUpti_ActivityUnifiedMemoryCounter" {
        _kind: u32,
        direction: u32 = "counterKind",
        bytes: u64 = "value",
        start: u64 = "start",
        end: u64 = "end",
        _address: u64,
        source: u32 = "srcId",
        destination: u32 = "dstId",
    }
    MigrationConfig "CUpti_ActivityUnifiedMemoryCounterConfig" {
        scope: u32 = "scope",
        direction: u32 = "kind",
        device: u32 = "deviceId",
        enable: u32 = "enable",
    }
    StateData "CUpti_StateData" {
        error: u32 = "notification.result",
        message: *const c_char = "notification.message",
    }
    ModuleData "CUpti_ModuleResourceData" {
        id: u32 = "moduleId",
        len: usize = "cubinSize",
        cubin: *const u8 = "pCubin",
    }
    CallData "CUpti_CallbackData" {
        site: u32 = "callbackSite",
        _name: usize,
        parameters: *const c_void = "functionParams",
        status: *const u32 = "functionReturnValue",
        symbol: *const c_char = "symbolName",
        context: usize = "context",
        _ids: [usize; 2],
        correlation: u32 = "correlationId",
    }
    LaunchParameters "cuLaunchKernel_params" {
        function: usize = "f",
        sizes: Sizes,
        _shared_bytes: u32 = "sharedMemBytes",
    }
    CooperativeParameters "cuLaunchCooperativeKernel_params" {
        function: usize = "f",
        sizes: Sizes,
        _shared_bytes: u32 = "sharedMemBytes",
    }
    ExtendedParameters "cuLaunchKernelEx_params" {
        config: *const LaunchConfig = "config",
        function: usize = "f",
    }
    LaunchConfig "CUlaunchConfig" {
        sizes: Sizes,
        _shared_bytes: u32 = "sharedMemBytes",
    }
    InstantiateParameters "cuGraphInstantiateWithFlags_params" {
        executable: *const usize = "phGraphExec",
        graph: usize = "hGraph",
    }
    GraphLaunchParameters "cuGraphLaunch_params" {
        executable: usize = "hGraph",
    }
    AllocateParameters "cuMemAlloc_v2_params" {
        address: *const u64 = "dptr",
        bytes: u64 = "bytesize",
    }
    PitchParameters "cuMemAllocPitch_v2_params" {
        address: *const u64 = "dptr",
        pitch: *const u64 = "pPitch",
        width: u64 = "WidthInBytes",
        height: u64 = "Height",
    }
    FreeParameters "cuMemFree_v2_params" {
        address: u64 = "dptr",
    }
    CreateParameters "cuMemCreate_params" {
        handle: *const u64 = "handle",
        bytes: u64 = "size",
        properties: *const AllocationProperties = "prop",
    }
    AllocationProperties "CUmemAllocationProp" {
        _types: [u32; 2],
        location: u32 = "location.type",
    }
    RetainParameters "cuMemRetainAllocationHandle_params" {
        handle: *const u64 = "handle",
    }
    ReleaseParameters "cuMemRelease_params" {
        handle: u64 = "handle",
    }
    MapParameters "cuMemMap_params" {
        address: u64 = "ptr",
        bytes: u64 = "size",
        _offset: u64,
        handle: u64 = "handle",
    }
    UnmapParameters "cuMemUnmap_params" {
        address: u64 = "ptr",
        bytes: u64 = "size",
    }
    ResourceData "CUpti_ResourceData" {
        context: usize = "context",
        _stream: usize,
        descriptor: *const c_void = "resourceDescriptor",
    }
    GraphData "CUpti_GraphData" {
        _graphs: [usize; 2],
        node: *mut c_void = "node",
        original_node: *mut c_void = "originalNode",
    }
}

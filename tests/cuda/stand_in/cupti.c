// Stands in for libcupti.so.13, as CUPTI 13.0 was seen to behave on an H100: a record takes its place
// at launch, a flush closes the open buffer, and a buffer returns only when all its work has finished.
// The functions called stand_in_* are what a driver would do for the program.
#include <cupti.h>
#include "counters.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define LOCKED(...)             \
    pthread_mutex_lock(&mutex); \
    __VA_ARGS__;                \
    pthread_mutex_unlock(&mutex)

typedef CUpti_ActivityKernel10 Kernel;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
    uint8_t *memory;
    size_t size, used;
    int is_open, is_hung;
} buffers[4096];
static int buffer_count, is_finalised, has_migration_config;
static char kinds[CUPTI_ACTIVITY_KIND_COUNT];
static uint32_t context = 1;
static int64_t clock_jump_ns;
static CUpti_TimestampCallbackFunc read_clock;
int is_capturing;
static size_t dropped;
static uint32_t correlation;
static CUpti_BuffersCallbackRequestFunc lend;
static CUpti_BuffersCallbackCompleteFunc take_back;
static CUpti_CallbackFunc subscriber;
static void *subscriber_data;
static char wanted[CUPTI_CB_DOMAIN_SIZE][2048];

CUptiResult cuptiGetVersion(uint32_t *version) { return *version = CUPTI_API_VERSION, 0; }
CUptiResult cuptiGetResultString(CUptiResult result, const char **text) { return *text = "?", 0; }
CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t *id) { return *id = (uint64_t)node, 0; }
CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute a, size_t *s, void *v) { return 0; }

CUptiResult cuptiGetTimestamp(uint64_t *timestamp) {
    if (read_clock) return *timestamp = read_clock(), 0;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return *timestamp = now.tv_sec * 1000000000ull + now.tv_nsec + clock_jump_ns, 0;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc function) {
    return read_clock = function, 0;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
                           void *data) {
    if (subscriber) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    return subscriber = callback, subscriber_data = data, *handle = (void *)&subscriber, 0;
}

CUptiResult cuptiEnableAllDomains(uint32_t enable, CUpti_SubscriberHandle handle) {
    return memset(wanted, enable, sizeof wanted), 0;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    return subscriber = NULL, memset(wanted, 0, sizeof wanted), 0;
}

CUptiResult cuptiEnableDomain(uint32_t on, CUpti_SubscriberHandle handle,
                              CUpti_CallbackDomain domain) {
    return memset(wanted[domain], on, sizeof wanted[domain]), 0;
}

static void finalise(void) {
    LOCKED(buffer_count = 0);
    memset(kinds, 0, sizeof kinds), memset(wanted, 0, sizeof wanted);
    subscriber = NULL, read_clock = NULL;
}

CUptiResult cuptiFinalize(void) { return finalise(), 0; }

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    if (domain >= CUPTI_CB_DOMAIN_SIZE) return CUPTI_ERROR_INVALID_PARAMETER;
    return wanted[domain][id] = on, 0;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
#define NAME(api, function)                                                                 \
    if (domain == CUPTI_CB_DOMAIN_##api##_API && id == CUPTI_##api##_TRACE_CBID_##function) \
    return *name = #function, 0
    NAME(DRIVER, cuLaunchKernel);
    NAME(DRIVER, cuGraphLaunch);
    NAME(DRIVER, cuCtxSynchronize);
    NAME(DRIVER, cuCtxDestroy_v2);
    NAME(DRIVER, cuGraphInstantiateWithFlags);
    NAME(DRIVER, cuGraphExecUpdate_v2);
    NAME(DRIVER, cuStreamBeginCapture_v2);
    NAME(DRIVER, cuStreamEndCapture);
    NAME(DRIVER, cuMemAllocManaged);
    NAME(DRIVER, cuMemAlloc_v2);
    NAME(DRIVER, cuMemFree_v2);
    NAME(DRIVER, cuMemCreate);
    NAME(DRIVER, cuMemRelease);
    NAME(DRIVER, cuMemRetainAllocationHandle);
    NAME(DRIVER, cuMemMap);
    NAME(DRIVER, cuMemUnmap);
    NAME(DRIVER, cuMemcpyDtoH_v2);
    NAME(DRIVER, cuGraphConditionalHandleCreate);
    NAME(RUNTIME, cudaLaunchKernel_v7000);
    NAME(RUNTIME, cudaDeviceSynchronize_v3020);
    return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
    return lend = request, take_back = complete, 0;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    if (is_finalised) abort();
    if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && holds_sampler())
        return CUPTI_ERROR_NOT_COMPATIBLE;
    if (kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER && !has_migration_config)
        return CUPTI_ERROR_NOT_READY;
    return kinds[kind] = 1, 0;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return kinds[kind] = 0; }

CUptiResult
cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig *configs,
                                           uint32_t count) {
    if (getenv("STAND_IN_NO_MIGRATIONS")) return CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED;
    while (count--) has_migration_config |= configs[count].enable << configs[count].kind;
    return 0;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
    LOCKED(*count = dropped, dropped = 0);
    return 0;
}

CUptiResult cuptiActivityFlushAll(uint32_t forced) {
    pthread_mutex_lock(&mutex);
    int kept = 0;
    for (int i = 0; i < buffer_count; i++) {
        buffers[i].is_open = 0;
        if (buffers[i].is_hung && !forced) buffers[kept++] = buffers[i];
        else take_back(NULL, 0, buffers[i].memory, buffers[i].size, buffers[i].used);
    }
    buffer_count = kept;
    pthread_mutex_unlock(&mutex);
    return 0;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t size, CUpti_Activity **record) {
    Kernel *next = *record ? (Kernel *)*record + 1 : (Kernel *)buffer;
    if ((uint8_t *)(next + 1) > buffer + size) return CUPTI_ERROR_MAX_LIMIT_REACHED;
    LOCKED(CUpti_ActivityKind kind = next->kind);
    if (kind == CUPTI_ACTIVITY_KIND_INVALID) return CUPTI_ERROR_INVALID_KIND;
    return *record = (CUpti_Activity *)next, 0;
}

// Every kind of record takes the room of a kernel's.
static void append(Kernel kernel, int is_hung) {
    if (!kinds[kernel.kind]) return;
    pthread_mutex_lock(&mutex);
    __typeof__(*buffers) *last = buffers + buffer_count - 1;
    if (!buffer_count || !last->is_open || last->used + sizeof kernel > last->size) {
        size_t max_records;
        *(last = buffers + buffer_count++) = (__typeof__(*buffers)){.is_open = 1};
        lend(&last->memory, &last->size, &max_records);
    }
    memcpy(last->memory + last->used, &kernel, sizeof kernel);
    last->used += sizeof kernel;
    last->is_hung |= is_hung;
    pthread_mutex_unlock(&mutex);
}

// A kernel starts when the one before it has ended.
static uint64_t start_on_stream(uint64_t ns) {
    static uint64_t busy_until;
    uint64_t ticks;
    struct timespec host;
    pthread_mutex_lock(&mutex);
    clock_gettime(CLOCK_MONOTONIC, &host), cuptiGetTimestamp(&ticks);
    uint64_t now = host.tv_sec * 1000000000ull + host.tv_nsec;
    uint64_t wait = busy_until > now ? busy_until - now : 0;
    busy_until = now + wait + ns + 1000;
    pthread_mutex_unlock(&mutex);
    return ticks + wait;
}

// A kernel of no duration never ends, and one of UNTIMED ends without times.
#define UNTIMED UINT64_MAX
static void record(const char *name, uint64_t ns, uint64_t node, uint32_t id) {
    Kernel kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                     .name = name,
                     .streamId = 7,
                     .gridX = 4,
                     .gridY = 2,
                     .gridZ = 1,
                     .blockX = 256,
                     .blockY = 1,
                     .blockZ = 1,
                     .registersPerThread = 64,
                     .correlationId = id,
                     .graphNodeId = node,
                     .contextId = context};
    if (ns && ns != UNTIMED) kernel.start = start_on_stream(ns), kernel.end = kernel.start + ns;
    append(kernel, !ns);
}

static void run(const char *name, uint64_t ns, uint64_t node, uint32_t id) {
    Measuring measuring = measure(name, ns);
    if (measuring.passes && (node || !measuring.replays)) record("WaitNs", 80000, node, id);
    if (measuring.replays && node && measuring.passes > 1) {
        record("tools_memcmp", 900, node, id);
        while (measuring.passes--) record(name, ns, node, id);
    } else {
        record(name, measuring.replays ? UNTIMED : ns, node, id);
    }
}

static void notify(CUpti_CallbackDomain domain, uint32_t id, const void *data) {
    if (wanted[domain][id]) subscriber(subscriber_data, domain, id, data);
}

static void call(CUpti_CallbackDomain domain, uint32_t function, int site,
                 CUpti_CallbackData *data) {
    data->callbackSite = site;
    notify(domain, function, data);
}

#define AROUND(api, function, ...)                                                          \
    call(CUPTI_CB_DOMAIN_##api##_API, CUPTI_##api##_TRACE_CBID_##function, CUPTI_API_ENTER, \
         &data);                                                                            \
    __VA_ARGS__;                                                                            \
    call(CUPTI_CB_DOMAIN_##api##_API, CUPTI_##api##_TRACE_CBID_##function, CUPTI_API_EXIT, &data)
#define NEW_CALL                                                                     \
    uint32_t id = __atomic_add_fetch(&correlation, 1, __ATOMIC_RELAXED), status = 0; \
    CUpti_CallbackData data = {                                                      \
        .correlationId = id, .functionReturnValue = &status, .context = (CUcontext)1}

void stand_in_launch(const char *name, uint64_t ns) {
    NEW_CALL;
    data.symbolName = name;
    data.functionParams = &(cuLaunchKernel_params){NULL, 4, 2, 1, 256, 1, 1};
    status = strcmp(name, "refused") ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    AROUND(RUNTIME, cudaLaunchKernel_v7000,
           AROUND(DRIVER, cuLaunchKernel, if (!status && !is_capturing) run(name, ns, 0, id)));
}

void stand_in_capture(int begin) {
    NEW_CALL;
    if (begin) {
        AROUND(DRIVER, cuStreamBeginCapture_v2, is_capturing = 1);
    } else {
        AROUND(DRIVER, cuStreamEndCapture, is_capturing = 0);
    }
}

// Replaying a graph runs only its first kernel, unless the profiler ran while it was made.
static int graph_is_whole;

void stand_in_instantiate(size_t kernels) {
    NEW_CALL;
    CUgraphExec made = (CUgraphExec)kernels;
    data.functionParams = &(cuGraphInstantiateWithFlags_params){&made, (CUgraph)kernels};
    AROUND(DRIVER, cuGraphInstantiateWithFlags, graph_is_whole = is_replaying());
}

void stand_in_update(size_t kernels) {
    NEW_CALL;
    data.functionParams = &(cuGraphExecUpdate_v2_params){(CUgraphExec)kernels};
    AROUND(DRIVER, cuGraphExecUpdate_v2, graph_is_whole = 0);
}

void stand_in_graph(const char *name, size_t kernels) {
    NEW_CALL;
    data.functionParams = &(cuGraphLaunch_params){(CUgraphExec)kernels};
    AROUND(
        DRIVER, cuGraphLaunch, for (size_t node = 1; node <= kernels; node++) {
            if (node == 1 || graph_is_whole || !is_replaying()) run(name, 1000 * node, node, id);
        });
}

void stand_in_create_context(void) {
    notify(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
           &(CUpti_ResourceData){(CUcontext)1});
}

void stand_in_destroy_context(void) {
    NEW_CALL;
    AROUND(DRIVER, cuCtxDestroy_v2, if (holds_counters()) abort();
           notify(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
                  &(CUpti_ResourceData){data.context}));
}

void stand_in_replay(const char *name, uint64_t node) {
    NEW_CALL;
    data.functionParams = &(cuGraphLaunch_params){NULL};
    AROUND(DRIVER, cuGraphLaunch, run(name, 1000, node, id));
}

void stand_in_synchronize(void) {
    NEW_CALL;
    AROUND(RUNTIME, cudaDeviceSynchronize_v3020, AROUND(DRIVER, cuCtxSynchronize, ));
}

void stand_in_profiler(int start) {
    NEW_CALL;
    if (start) {
        AROUND(DRIVER, cuProfilerStart, );
    } else {
        AROUND(DRIVER, cuProfilerStop, );
    }
}

void stand_in_graph_event(uint32_t event, uint64_t node, uint64_t original) {
    CUpti_GraphData graph = {.node = (CUgraphNode)node, .originalNode = (CUgraphNode)original};
    CUpti_ResourceData data = {.resourceDescriptor = &graph};
    notify(CUPTI_CB_DOMAIN_RESOURCE, event, &data);
}

void stand_in_set_context(size_t id) { context = id; }
void stand_in_jump_clock(long seconds) { clock_jump_ns += seconds * 1000000000; }

void stand_in_load_module(const char *path) {
    static char cubin[1 << 16];
    CUpti_ModuleResourceData module = {.pCubin = cubin};
    module.cubinSize = fread(cubin, 1, sizeof cubin, fopen(path, "r"));
    notify(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED,
           &(CUpti_ResourceData){.resourceDescriptor = &module});
}

void stand_in_allocate_managed(void) {
    NEW_CALL;
    AROUND(DRIVER, cuMemAllocManaged, );
}

// Addresses are never used twice, and no allocation may be larger than the device.
static CUresult reserve(CUdeviceptr *address, size_t bytes) {
    static CUdeviceptr next = 1ull << 40;
    if (bytes > 80ull << 30) return CUDA_ERROR_OUT_OF_MEMORY;
    return *address = next, next += bytes, CUDA_SUCCESS;
}

CUdeviceptr stand_in_allocate(size_t bytes) {
    NEW_CALL;
    CUdeviceptr address = 0;
    data.functionParams = &(cuMemAlloc_v2_params){&address, bytes};
    AROUND(DRIVER, cuMemAlloc_v2, status = reserve(&address, bytes));
    return address;
}

void stand_in_free(CUdeviceptr address) {
    NEW_CALL;
    data.functionParams = &(cuMemFree_v2_params){address};
    AROUND(DRIVER, cuMemFree_v2, );
}

// The handle is released once it is mapped, as llama.cpp does it, and then looked up again, as NCCL does.
CUdeviceptr stand_in_map(size_t bytes) {
    NEW_CALL;
    CUdeviceptr address;
    CUmemGenericAllocationHandle handle = 0;
    CUmemAllocationProp properties = {.location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    reserve(&address, bytes);
    data.functionParams = &(cuMemCreate_params){&handle, bytes, &properties};
    AROUND(DRIVER, cuMemCreate, handle = id);
    data.functionParams = &(cuMemMap_params){address, bytes, 0, handle};
    AROUND(DRIVER, cuMemMap, );
    data.functionParams = &(cuMemRelease_params){handle};
    AROUND(DRIVER, cuMemRelease, );
    data.functionParams = &(cuMemRetainAllocationHandle_params){&handle, (void *)address};
    AROUND(DRIVER, cuMemRetainAllocationHandle, );
    data.functionParams = &(cuMemRelease_params){handle};
    AROUND(DRIVER, cuMemRelease, );
    return address;
}

void stand_in_unmap(CUdeviceptr address, size_t bytes) {
    NEW_CALL;
    data.functionParams = &(cuMemUnmap_params){address, bytes};
    AROUND(DRIVER, cuMemUnmap, );
}

void stand_in_read_back(void) {
    NEW_CALL;
    AROUND(DRIVER, cuMemcpyDtoH_v2, );
}

void stand_in_migrate(CUpti_ActivityUnifiedMemoryCounterKind direction, size_t bytes) {
    union {
        CUpti_ActivityUnifiedMemoryCounter3 migration;
        Kernel room;
    } record = {{CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER, direction, bytes}};
    cuptiGetTimestamp(&record.migration.start),
        record.migration.end = record.migration.start + 1000;
    if (has_migration_config >> direction & 1) append(record.room, 0);
}

// The body of a loop has one record a launch, unless kernels were traced when its graph was made.
// Its records have no correlation id.
static int loop_is_traced;

void stand_in_build_loop(void) {
    NEW_CALL;
    AROUND(DRIVER, cuGraphConditionalHandleCreate, );
    loop_is_traced = kinds[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL];
}

void stand_in_run_loop(const char *name, size_t turns) {
    NEW_CALL;
    data.functionParams = &(cuGraphLaunch_params){NULL};
    AROUND(DRIVER, cuGraphLaunch, do run(name, 1000, 1, 0); while (loop_is_traced && --turns));
}

void stand_in_fail(void) {
    notify(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR,
           &(CUpti_StateData){.notification = {CUPTI_ERROR_OUT_OF_MEMORY, "no device memory"}});
    finalise();
    is_finalised = 1;
}

void stand_in_drop(size_t count) { LOCKED(dropped += count); }

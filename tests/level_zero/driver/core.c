// Objects, lists and the thread that plays the device.
#include "driver.h"
#include <time.h>
#include <unistd.h>

typedef struct _ze_event_pool_handle_t {
    Object is;
    ze_event_pool_flags_t flags;
    uint32_t count;
} EventPool;
typedef struct _ze_kernel_handle_t {
    Object is;
    bool grows;
    uint32_t size, *counter;
} Kernel;

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
Device devices[TILES + 1] = {{0}, {1}, {ROOT}};
static List *engines;
static bool is_instant, converts;

bool mode(const char *word) { return strstr(getenv("TEST_DRIVER") ?: "", word); }

// The low 32 bits wrap a tenth of a second after the first reading.
uint64_t ticks(void) {
    static uint64_t origin;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t now = (time.tv_sec * 1000000000ull + time.tv_nsec) * 12 / 625;
    __sync_bool_compare_and_swap(&origin, 0, now);
    return (1ull << 32) - TICKS_A_SECOND / 10 + now - origin;
}

void *make(size_t size, void *parent) {
    Object *object = calloc(1, size);
    *object = (Object){true, parent};
    if (parent) REQUIRE(object->parent->alive), __sync_fetch_and_add(&object->parent->children, 1);
    return object;
}

ze_result_t destroy(void *handle) {
    Object *object = handle;
    REQUIRE(object->alive && object->children == 0);
    object->alive = false;
    if (object->parent) __sync_fetch_and_sub(&object->parent->children, 1);
    return OK;
}

static ze_kernel_timestamp_result_t stamps(uint64_t start, uint64_t end) {
    // The context's times are wrong on purpose: only the global ones are on the device's clock.
    return (ze_kernel_timestamp_result_t){{(uint32_t)start, (uint32_t)end}, {7, 9}};
}

static void clear(Event *event) {
    REQUIRE(event->is.alive);
    event->signalled = false;
    event->times =
        (ze_kernel_timestamp_result_t){{UINT32_MAX, UINT32_MAX}, {UINT32_MAX, UINT32_MAX}};
}

// A kernel takes 10 us a group. One called "grow" takes 10 us more each time that it runs.
static void run(List *engine, Command *command) {
    uint64_t start = ticks(),
             length = command->kind == COPY || command->kind == FILL ? command->size / 4 : 0;
    int tile = engine->device->tile;
    switch (command->kind) {
    case KERNEL:
        // Skipped work signals nothing.
        if (engine->skipping) return;
        length = TICKS_A_GROUP * (command->groups + (command->size ? *command->counter : 0));
        if (is_instant) length = 0;
        if (command->counter) ++*command->counter;
        if (tile != ROOT) count_kernel(tile, start, start + length, command->threads, 50);
        if (tile == ROOT) count_kernel(0, start, start + length, command->threads / 4 * 3, 80);
        if (tile == ROOT) count_kernel(1, start, start + length / 2, command->threads / 4, 40);
        break;
    case COPY: memcpy(command->to, command->from, command->size); break;
    case FILL: memset(command->to, command->pattern, command->size); break;
    case RESET: clear(command->events[0]); break;
    case STAMP: *(uint64_t *)command->to = (uint32_t)start; break;
    case SAVE:
        for (size_t i = 0; i < command->size; i++) {
            REQUIRE(command->events[i]->is.alive && command->events[i]->timed);
            ((ze_kernel_timestamp_result_t *)command->to)[i] = command->events[i]->times;
        }
        break;
    case BEGIN:
    case END: run_query(engine, command->query, command->kind == BEGIN); break;
    case DONE: command->list->executing--; break;
    case SIGNAL: break;
    }
    if (length) pthread_mutex_unlock(&lock);
    while (ticks() < start + length) usleep(20);
    if (length) pthread_mutex_lock(&lock);
    Event *event = command->signal;
    if (!event) return;
    REQUIRE(event->is.alive);
    if (event->unfinished && --event->unfinished) return;
    event->signalled = true;
    event->times = event->tiles[0] = stamps(start, start + length);
    event->tiles[1] = stamps(start, start + length / 2);
    event->packets = tile == ROOT && command->kind == KERNEL ? TILES : 1;
}

static bool is_ready(Command *command) {
    for (uint32_t i = 0; command && i < command->wait_count; i++) {
        REQUIRE(command->waits[i]->is.alive);
        if (!command->waits[i]->signalled) return false;
    }
    return command;
}

static void *play_device(void *unused) {
    LOCKED;
    for (;;) {
        bool idle = true;
        for (List *engine = engines; engine; engine = engine->next_engine)
            for (Command *command; is_ready(command = engine->first); idle = false) {
                run(engine, command);
                engine->first = command->next;
                free(command);
                pthread_cond_broadcast(&changed);
            }
        if (idle) pthread_cond_wait(&changed, &lock);
    }
    return NULL;
}

static bool is_counter_based(Event *event) {
    return event->mode == CONVERTED || event->mode == COUNTER_BASED;
}

static void push(List *list, Command command) {
    if (list->immediate && command.signal && is_counter_based(command.signal))
        clear(command.signal), command.signal->unfinished++;
    Command *copy = malloc(sizeof command);
    *copy = command, copy->next = NULL;
    *(list->first ? &list->last->next : &list->first) = copy;
    list->last = copy;
    pthread_cond_broadcast(&changed);
}

ze_result_t append(List *list, Command command, Event *signal, uint32_t wait_count, Event **waits) {
    LOCKED;
    REQUIRE(list->is.alive && !list->closed && wait_count <= 4 && (!signal || signal->is.alive));
    bool needs_compute = command.kind == KERNEL || command.kind == SAVE || command.kind == BEGIN;
    REQUIRE(!(needs_compute && list->ordinal == COPY_ENGINE));
    if (list->graph) list = list->graph;
    if (signal && signal->mode == COUNTER_BASED && !list->in_order) return FAIL(INVALID_ARGUMENT);
    if (signal && signal->mode != COUNTER_BASED && signal->mode != NEVER_CONVERTED && converts)
        signal->mode = list->in_order && list->immediate ? CONVERTED : NEVER_CONVERTED;
    command.signal = signal, command.wait_count = wait_count;
    for (uint32_t i = 0; i < wait_count; i++) command.waits[i] = waits[i];
    push(list, command);
    while (list->synchronous && list->first) pthread_cond_wait(&changed, &lock);
    return OK;
}

static ze_result_t init(ze_init_flags_t flags) {
    is_instant = mode("instant"), converts = mode("converts");
    return getenv("ZET_ENABLE_METRICS") && mode("no-metrics") ? FAIL(DEPENDENCY_UNAVAILABLE) : OK;
}
static ze_result_t get_driver(uint32_t *count, ze_driver_handle_t *drivers) {
    static long driver[8];
    if (*count && drivers) *drivers = (void *)driver;
    return *count = 1, OK;
}
static ze_result_t api_version(ze_driver_handle_t driver, ze_api_version_t *version) {
    return *version = ZE_API_VERSION_1_3, OK;
}
static ze_result_t driver_properties(ze_driver_handle_t driver, ze_driver_properties_t *out) {
    return out->driverVersion = 1, OK;
}
static ze_result_t extensions(ze_driver_handle_t driver, uint32_t *count,
                              ze_driver_extension_properties_t *out) {
    return *count = 0, OK;
}
static ze_result_t get_device(ze_driver_handle_t driver, uint32_t *count, Device **out) {
    if (*count && out) *out = &devices[ROOT];
    return *count = 1, OK;
}
static ze_result_t get_tiles(Device *device, uint32_t *count, Device **out) {
    for (uint32_t i = 0; out && device->tile == ROOT && i < *count && i < TILES; i++)
        out[i] = &devices[i];
    return *count = device->tile == ROOT ? TILES : 0, OK;
}
static ze_result_t device_properties(Device *device, ze_device_properties_t *out) {
    strcpy(out->name, "Test GPU");
    out->type = ZE_DEVICE_TYPE_GPU;
    out->flags = device->tile == ROOT ? 0 : ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE;
    out->subdeviceId = device->tile % TILES;
    out->timerResolution =
        out->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2 ? TICKS_A_SECOND : 52;
    out->timestampValidBits = out->kernelTimestampValidBits = 32;
    return OK;
}
static ze_result_t engine_properties(Device *device, uint32_t *count,
                                     ze_command_queue_group_properties_t *out) {
    for (uint32_t i = 0; out && i < *count && i < 2; i++)
        out[i].flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY |
                       (i == COPY_ENGINE ? 0 : ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE);
    return *count = 2, OK;
}
static ze_result_t global_timestamps(Device *device, uint64_t *host, uint64_t *out) {
    return *host = 12345, *out = (uint32_t)ticks(), OK;
}
static ze_result_t create_context(ze_driver_handle_t driver, const ze_context_desc_t *desc,
                                  Context **out) {
    return *out = make(sizeof **out, NULL), OK;
}

// An allocation's object lies just before it.
static ze_result_t allocate(Context *context, const ze_host_mem_alloc_desc_t *desc, size_t size,
                            size_t alignment, void **out) {
    return *out = (char *)make(64 + size, context) + 64, OK;
}
static ze_result_t allocate_on_device(Context *context, const ze_device_mem_alloc_desc_t *desc,
                                      size_t size, size_t alignment, Device *device, void **out) {
    if (size > 1 << 30) return ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
    return allocate(context, NULL, size, alignment, out);
}
static ze_result_t free_memory(Context *context, void *memory) {
    return destroy((char *)memory - 64);
}

static ze_result_t create_module(Context *context, Device *device, const ze_module_desc_t *desc,
                                 ze_module_handle_t *out, ze_module_build_log_handle_t *log) {
    return *out = make(sizeof(Object), NULL), OK;
}
static ze_result_t create_kernel(ze_module_handle_t module, const ze_kernel_desc_t *desc,
                                 Kernel **out) {
    *out = make(sizeof **out, module);
    return (*out)->grows = !strcmp(desc->pKernelName, "grow"), OK;
}
static ze_result_t set_size(Kernel *kernel, uint32_t x, uint32_t y, uint32_t z) {
    return kernel->size = x * y * z, OK;
}
static ze_result_t set_argument(Kernel *kernel, uint32_t index, size_t size, const void *value) {
    return kernel->counter = *(uint32_t **)value, OK;
}

static ze_result_t create_pool(Context *context, const ze_event_pool_desc_t *desc, uint32_t count,
                               Device **in, EventPool **out) {
    if (mode("minimal") && desc->flags & ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP)
        return FAIL(UNSUPPORTED_FEATURE);
    if (desc->flags & ZE_EVENT_POOL_FLAG_IPC && desc->flags & ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP)
        return FAIL(UNSUPPORTED_FEATURE);
    *out = make(sizeof **out, context);
    return (*out)->flags = desc->flags, (*out)->count = desc->count, OK;
}
static ze_result_t create_event(EventPool *pool, const ze_event_desc_t *desc, Event **out) {
    REQUIRE(desc->index < pool->count);
    clear(*out = make(sizeof **out, pool));
    return (*out)->timed = pool->flags & ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP, OK;
}
static ze_result_t host_signal(Event *event) {
    LOCKED;
    return event->signalled = true, event->times = stamps(2, 2), pthread_cond_broadcast(&changed),
           OK;
}
static ze_result_t host_reset(Event *event) {
    LOCKED;
    if (event->mode == COUNTER_BASED) return FAIL(UNSUPPORTED_FEATURE);
    if (event->mode == CONVERTED) event->mode = ORDINARY;
    return clear(event), OK;
}
// Intel's driver spins for up to 5 s in a query of such an event.
static bool query_blocks(Event *event) {
    return event->timed && is_counter_based(event) && event->unfinished;
}
static ze_result_t event_status(Event *event) {
    LOCKED;
    return REQUIRE(event->is.alive && !query_blocks(event)),
           event->signalled ? OK : ZE_RESULT_NOT_READY;
}
static ze_result_t wait_for_event(Event *event, uint64_t timeout) {
    LOCKED;
    while (!event->signalled) pthread_cond_wait(&changed, &lock);
    return OK;
}
static ze_result_t event_times(Event *event, ze_kernel_timestamp_result_t *out) {
    LOCKED;
    REQUIRE(event->is.alive && event->timed && !query_blocks(event));
    return event->signalled ? *out = event->times, OK : ZE_RESULT_NOT_READY;
}
// As in Intel's driver, a count that is too large is corrected and nothing is filled in.
static ze_result_t tile_times(Event *event, Device *device, uint32_t *count,
                              ze_kernel_timestamp_result_t *out) {
    LOCKED;
    if (*count == 0 || *count > event->packets) return *count = event->packets, OK;
    return memcpy(out, event->tiles, *count * sizeof *out), OK;
}

static ze_result_t create_list(Context *context, Device *device, const ze_command_list_desc_t *desc,
                               List **out) {
    *out = make(sizeof **out, context);
    return (*out)->device = device, (*out)->ordinal = desc->commandQueueGroupOrdinal,
           (*out)->in_order = desc->flags & 8, OK;
}
static ze_result_t create_engine(Context *context, Device *device,
                                 const ze_command_queue_desc_t *desc, List **out) {
    LOCKED;
    pthread_t thread;
    if (!engines) pthread_create(&thread, NULL, play_device, NULL);
    List *engine = *out = make(sizeof **out, context);
    *engine = (List){engine->is, device, desc->ordinal, true,
                     desc->mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS};
    engine->in_order = desc->flags & 2;
    return engine->next_engine = engines, engines = engine, OK;
}
static ze_result_t close_list(List *list) { return list->closed = true, OK; }
static ze_result_t reset_list(List *list) {
    LOCKED;
    return REQUIRE(!list->executing), list->first = NULL, list->closed = false, OK;
}
static ze_result_t destroy_list(List *list) {
    LOCKED;
    return REQUIRE(!list->executing && !(list->immediate && list->first)), destroy(list);
}
static ze_result_t execute(List *queue, uint32_t count, List **lists, ze_fence_handle_t fence) {
    LOCKED;
    for (uint32_t i = 0; i < count; i++)
        if (!lists[i]->closed) return FAIL(INVALID_ARGUMENT);
    for (uint32_t i = 0; i < count; i++) {
        REQUIRE(lists[i]->is.alive && lists[i]->ordinal == queue->ordinal &&
                lists[i]->device == queue->device);
        for (Command *command = lists[i]->first; command; command = command->next)
            push(queue, *command);
        lists[i]->executing++;
        push(queue, (Command){DONE, .list = lists[i]});
    }
    return OK;
}
static ze_result_t wait_for_queue(List *queue, uint64_t timeout) {
    LOCKED;
    while (queue->first) pthread_cond_wait(&changed, &lock);
    return OK;
}

#define EVENTS Event *signal, uint32_t wait_count, Event **waits
#define APPEND(...) append(list, (Command){__VA_ARGS__}, signal, wait_count, waits)
static ze_result_t launch(List *list, Kernel *kernel, const ze_group_count_t *size, EVENTS) {
    uint32_t groups = size->groupCountX * size->groupCountY * size->groupCountZ;
    if (groups == 0) return FAIL(INVALID_ARGUMENT);
    return APPEND(KERNEL, .groups = groups, .threads = groups * kernel->size, .size = kernel->grows,
                  .counter = kernel->counter);
}
static ze_result_t copy(List *list, void *to, const void *from, size_t size, EVENTS) {
    return APPEND(COPY, .to = to, .from = from, .size = size);
}
static ze_result_t fill(List *list, void *to, const void *pattern, size_t width, size_t size,
                        EVENTS) {
    return APPEND(FILL, .to = to, .pattern = *(char *)pattern, .size = size);
}
static ze_result_t barrier(List *list, EVENTS) { return APPEND(SIGNAL); }
static ze_result_t stamp(List *list, uint64_t *to, EVENTS) {
    return APPEND(STAMP, .to = (char *)to);
}
static ze_result_t signal_event(List *list, Event *event) { return barrier(list, event, 0, NULL); }
static Event **keep(Event **events, size_t count) {
    return memcpy(malloc(count * sizeof *events), events, count * sizeof *events);
}
static ze_result_t reset_event(List *list, Event *event) {
    if (event->mode == COUNTER_BASED) return FAIL(INVALID_ARGUMENT);
    event->mode = NEVER_CONVERTED;
    return append(list, (Command){RESET, .events = keep(&event, 1)}, NULL, 0, NULL);
}
static ze_result_t save(List *list, uint32_t count, Event **events, void *to, const size_t *offsets,
                        EVENTS) {
    return REQUIRE(!offsets), APPEND(SAVE, .events = keep(events, count), .size = count, .to = to);
}

// Intel's extensions, which programs call without the loader.
typedef struct {
    ze_base_desc_t base;
    uint32_t flags;
} CounterBasedDesc;
static ze_result_t create_counter_based(Context *context, Device *device,
                                        const CounterBasedDesc *desc, Event **out) {
    clear(*out = make(sizeof **out, context));
    return (*out)->mode = COUNTER_BASED, (*out)->timed = desc->flags & 16, OK;
}
static ze_result_t begin_capture(List *list, void *next) {
    return list->graph = make(sizeof *list, NULL), list->graph->in_order = list->in_order, OK;
}
static ze_result_t end_capture(List *list, List **graph, void *next) {
    return *graph = list->graph, list->graph = NULL, OK;
}
static ze_result_t is_capturing(List *list) { return list->graph ? 0x7fff0000 : 0x7fff0001; }
static ze_result_t append_graph(List *list, List *graph, void *next, EVENTS) {
    for (Command *command = graph->first; command; command = command->next)
        append(list, *command, command->signal, 0, NULL);
    return APPEND(SIGNAL);
}
static ze_result_t extension(ze_driver_handle_t driver, const char *name, void **out) {
    *out = !strcmp(name, "zexCounterBasedEventCreate2")             ? (void *)create_counter_based
           : !strcmp(name, "zeCommandListBeginGraphCaptureExp")     ? (void *)begin_capture
           : !strcmp(name, "zeCommandListEndGraphCaptureExp")       ? (void *)end_capture
           : !strcmp(name, "zeCommandListIsGraphCaptureEnabledExp") ? (void *)is_capturing
           : !strcmp(name, "zeCommandListAppendGraphExp")           ? (void *)append_graph
                                                                    : NULL;
    return *out ? OK : FAIL(INVALID_ARGUMENT);
}

TABLE(zeGetGlobal, ze_global) { return table->pfnInit = init, OK; }
TABLE(zeGetDriver, ze_driver) {
    table->pfnGet = get_driver, table->pfnGetApiVersion = api_version,
    table->pfnGetExtensionFunctionAddress = extension;
    return table->pfnGetProperties = driver_properties,
           table->pfnGetExtensionProperties = extensions, OK;
}
TABLE(zeGetDevice, ze_device) {
    table->pfnGet = get_device, table->pfnGetProperties = device_properties;
    if (mode("minimal")) return OK;
    table->pfnGetSubDevices = get_tiles,
    table->pfnGetCommandQueueGroupProperties = engine_properties;
    return table->pfnGetGlobalTimestamps = mode("uncalibrated") ? NULL : global_timestamps, OK;
}
TABLE(zeGetContext, ze_context) {
    return table->pfnCreate = create_context, table->pfnDestroy = (void *)destroy, OK;
}
TABLE(zeGetMem, ze_mem) {
    table->pfnAllocDevice = allocate_on_device;
    return table->pfnAllocHost = allocate, table->pfnFree = free_memory, OK;
}
TABLE(zeGetModule, ze_module) { return table->pfnCreate = create_module, OK; }
TABLE(zeGetKernel, ze_kernel) {
    return table->pfnCreate = create_kernel, table->pfnSetGroupSize = set_size,
           table->pfnSetArgumentValue = set_argument, OK;
}
TABLE(zeGetEventPool, ze_event_pool) {
    return table->pfnCreate = create_pool, table->pfnDestroy = (void *)destroy, OK;
}
TABLE(zeGetEventExp, ze_event_exp) {
    return table->pfnQueryTimestampsExp = mode("minimal") ? NULL : tile_times, OK;
}
TABLE(zeGetEvent, ze_event) {
    table->pfnCreate = create_event, table->pfnDestroy = (void *)destroy,
    table->pfnQueryStatus = event_status;
    table->pfnHostSignal = host_signal, table->pfnHostReset = host_reset,
    table->pfnHostSynchronize = wait_for_event;
    return table->pfnQueryKernelTimestamp = mode("minimal") ? NULL : event_times, OK;
}
TABLE(zeGetCommandQueue, ze_command_queue) {
    table->pfnCreate = (void *)create_engine, table->pfnDestroy = (void *)destroy_list;
    return table->pfnExecuteCommandLists = (void *)execute,
           table->pfnSynchronize = (void *)wait_for_queue, OK;
}
TABLE(zeGetCommandList, ze_command_list) {
    table->pfnCreate = create_list, table->pfnCreateImmediate = create_engine,
    table->pfnDestroy = destroy_list;
    table->pfnClose = close_list, table->pfnReset = reset_list, table->pfnAppendBarrier = barrier;
    table->pfnAppendLaunchKernel = table->pfnAppendLaunchCooperativeKernel =
        table->pfnAppendLaunchKernelIndirect = launch;
    table->pfnAppendMemoryCopy = copy, table->pfnAppendMemoryFill = fill;
    table->pfnAppendSignalEvent = signal_event, table->pfnAppendEventReset = reset_event;
    if (!mode("minimal"))
        table->pfnAppendQueryKernelTimestamps = save, table->pfnAppendWriteGlobalTimestamp = stamp;
    return OK;
}

// Level Zero programs with known answers, chosen by the arguments: a scenario, then the devices to run
// it on ("r" for the root, a digit for a tile), each in a context of its own. None knows of the profiler.
#include <level_zero/ze_api.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define OK(call) check((call), #call)
#define FOREVER UINT64_MAX
enum { COMPUTE, COPY, IN_ORDER = 2, BYTES = 7680 };

typedef ze_command_list_handle_t List;
typedef ze_event_handle_t Event;

static ze_driver_handle_t driver;
static ze_context_handle_t context;
static ze_device_handle_t device;
static ze_kernel_handle_t work, grow;
static ze_command_queue_handle_t queues[2];
static ze_event_pool_handle_t pools[2];
static uint32_t *runs;
static char *buffer;
static List lists[16];
static Event events[16];
static int list_count, event_count;

static void check(ze_result_t result, const char *call) {
    if (result) fprintf(stderr, "%s gave %#x\n", call, result), exit(1);
}

static unsigned long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ul + time.tv_nsec;
}

static List immediate(ze_command_queue_flags_t flags) {
    ze_command_queue_desc_t desc = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .flags = flags};
    List *list = &lists[__sync_fetch_and_add(&list_count, 1)];
    return OK(zeCommandListCreateImmediate(context, device, &desc, list)), *list;
}

static List regular(uint32_t ordinal) {
    ze_command_list_desc_t desc = {ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, NULL, ordinal};
    return OK(zeCommandListCreate(context, device, &desc, &lists[list_count])), lists[list_count++];
}

static Event event_of(int pool) {
    ze_event_desc_t desc = {ZE_STRUCTURE_TYPE_EVENT_DESC, NULL,
                            __sync_fetch_and_add(&event_count, 1)};
    return OK(zeEventCreate(pools[pool], &desc, &events[desc.index])), events[desc.index];
}
static Event event(void) { return event_of(0); }

static void launch(List list, ze_kernel_handle_t kernel, uint32_t groups, Event signal,
                   Event after) {
    OK(zeCommandListAppendLaunchKernel(list, kernel, &(ze_group_count_t){groups, 1, 1}, signal,
                                       !!after, after ? &after : NULL));
}

static void finish(List list) {
    Event done = event();
    OK(zeCommandListAppendBarrier(list, done, 0, NULL));
    OK(zeEventHostSynchronize(done, FOREVER));
}

static void execute(uint32_t ordinal, List list) {
    OK(zeCommandQueueExecuteCommandLists(queues[ordinal], 1, &list, NULL));
}
static void wait_for(uint32_t ordinal) { OK(zeCommandQueueSynchronize(queues[ordinal], FOREVER)); }

// Holds a queue back, so that what follows is all in flight at once, until the event is signalled.
static Event hold(uint32_t ordinal) {
    List list = regular(ordinal);
    Event gate = event();
    OK(zeCommandListAppendBarrier(list, NULL, 1, &gate));
    OK(zeCommandListClose(list));
    return execute(ordinal, list), gate;
}

static void every_command(void) {
    List list = immediate(0);
    ze_group_count_t groups = {2, 3, 4};
    OK(zeCommandListAppendMemoryFill(list, buffer, "x", 1, BYTES / 2, NULL, 0, NULL));
    OK(zeCommandListAppendMemoryCopy(list, buffer + BYTES, buffer, BYTES, NULL, 0, NULL));
    OK(zeCommandListAppendLaunchKernel(list, work, &groups, NULL, 0, NULL));
    OK(zeCommandListAppendLaunchCooperativeKernel(list, work, &groups, NULL, 0, NULL));
    OK(zeCommandListAppendLaunchKernelIndirect(list, work, &groups, NULL, 0, NULL));
    printf("refused: %#x\n",
           zeCommandListAppendLaunchKernel(list, work, &(ze_group_count_t){0}, event(), 0, NULL));
    finish(list);
    printf("%c\n", buffer[BYTES]);
}

// In each of the following, "grow" runs 20 times, and so takes 10, 20, ... 200 us.
static void host_reset(void) {
    List list = immediate(0);
    Event done = event();
    for (int i = 0; i < 20; i++) {
        launch(list, grow, 1, done, NULL);
        OK(zeEventHostSynchronize(done, FOREVER));
        OK(zeEventHostReset(done));
        printf("%d", zeEventQueryStatus(done));
    }
    finish(list);
}

static void device_reset(void) {
    List list = immediate(0);
    Event done = event(), gate = event();
    OK(zeCommandListAppendBarrier(list, NULL, 1, &gate));
    for (int i = 0; i < 20; i++) {
        launch(list, grow, 1, done, NULL);
        OK(zeCommandListAppendBarrier(list, NULL, 1, &done));
        OK(zeCommandListAppendEventReset(list, done));
    }
    OK(zeEventHostSignal(gate));
    finish(list);
    printf("%d", zeEventQueryStatus(done));
}

static void destroyed_events(void) {
    List list = immediate(0);
    for (int i = 0; i < 20; i++) {
        launch(list, grow, 1, event(), NULL);
        OK(zeEventHostSynchronize(events[--event_count], FOREVER));
        OK(zeEventDestroy(events[event_count]));
    }
    finish(list);
}

static void shared_events(void) {
    List list = immediate(IN_ORDER);
    Event done = event_of(1);
    for (int i = 0; i < 20; i++) {
        launch(list, grow, 1, done, NULL);
        OK(zeEventHostSynchronize(done, FOREVER));
        OK(zeEventHostReset(done));
    }
    finish(list);
}

static void replay(void) {
    List list = regular(COMPUTE);
    Event done = event();
    for (int recording = 0; recording < 2; recording++) {
        launch(list, grow, 1, NULL, NULL);
        launch(list, grow, 1, done, NULL);
        printf("open: %#x\n", zeCommandQueueExecuteCommandLists(queues[COMPUTE], 1, &list, NULL));
        OK(zeCommandListClose(list));
        for (int i = 0; i < 5; i++) {
            execute(COMPUTE, list);
            wait_for(COMPUTE);
            OK(zeEventHostReset(done));
        }
        OK(zeCommandListReset(list));
    }
}

static void run_in_flight(List list, int times) {
    Event gate = hold(COMPUTE);
    OK(zeCommandListClose(list));
    OK(zeCommandQueueExecuteCommandLists(queues[COMPUTE], 2, (List[]){list, list}, NULL));
    for (int i = 2; i < times; i++) execute(COMPUTE, list);
    OK(zeEventHostSignal(gate));
    wait_for(COMPUTE);
}

static void replay_in_flight(void) {
    List list = regular(COMPUTE);
    Event reset_after = event(), reset_before = event();
    launch(list, grow, 1, NULL, NULL);
    launch(list, grow, 1, reset_after, NULL);
    OK(zeCommandListAppendBarrier(list, NULL, 1, &reset_after));
    OK(zeCommandListAppendEventReset(list, reset_after));
    OK(zeCommandListAppendEventReset(list, reset_before));
    launch(list, grow, 1, reset_before, NULL);
    launch(list, grow, 1, event(), NULL);
    run_in_flight(list, 5);
    printf("%d %d", zeEventQueryStatus(reset_after), zeEventQueryStatus(reset_before));
}

static void thousand_replays(void) {
    List list = regular(COMPUTE), unused = regular(COMPUTE);
    launch(unused, grow, 1, NULL, NULL);
    launch(list, work, 1, NULL, NULL);
    run_in_flight(list, 1000);
}

static void untimeable(void) {
    List list = regular(COPY), direct = immediate(0);
    Event gate = hold(COPY), twice = event();
    OK(zeCommandListAppendMemoryCopy(list, buffer + BYTES, buffer, BYTES, NULL, 0, NULL));
    OK(zeCommandListClose(list));
    for (int i = 0; i < 3; i++) execute(COPY, list);
    launch(direct, work, 1, event_of(1), gate);
    for (int i = 0; i < 3; i++) launch(direct, grow, 1, twice, NULL);
    OK(zeEventHostSignal(gate));
    wait_for(COPY);
    finish(direct);
}

// Twelve kernels of 20 ms, across the clock's wrap. Prints the host's times before and after them.
static void long_kernels(void) {
    List list = immediate(0);
    fprintf(stderr, "from %lu\n", now());
    for (int i = 0; i < 12; i++) launch(list, work, 2000, NULL, NULL);
    finish(list);
    fprintf(stderr, "to %lu\n", now());
}

static void *launch_many(void *unused) {
    List list = immediate(0);
    for (int i = 0; i < 300; i++) launch(list, work, 1, NULL, NULL);
    return finish(list), NULL;
}

static void threads(void) {
    pthread_t all[4];
    for (int i = 0; i < 4; i++) pthread_create(&all[i], NULL, launch_many, NULL);
    for (int i = 0; i < 4; i++) pthread_join(all[i], NULL);
}

// For each line of its input, launches "work" twice, and "grow" in a list that it recorded first.
static void serve(void) {
    List direct = immediate(0), list = regular(COMPUTE);
    Event done = event();
    launch(list, grow, 1, NULL, NULL);
    OK(zeCommandListClose(list));
    char line[16];
    for (int number = 1; fgets(line, sizeof line, stdin); number++) {
        launch(direct, work, 1, NULL, NULL);
        launch(direct, work, 1, done, NULL);
        OK(zeEventHostSynchronize(done, FOREVER));
        OK(zeEventHostReset(done));
        finish(direct);
        OK(zeEventDestroy(events[--event_count]));
        execute(COMPUTE, list);
        wait_for(COMPUTE);
        printf("done %d\n", number);
        fflush(stdout);
    }
}

static void stuck(void) {
    launch(immediate(0), grow, 1, NULL, event());
    launch_many(NULL);
    exit(0);
}

static ze_kernel_handle_t kernel(const char *name, uint32_t *counter) {
    ze_module_handle_t module;
    ze_kernel_handle_t made;
    ze_module_desc_t code = {ZE_STRUCTURE_TYPE_MODULE_DESC, .inputSize = 1,
                             .pInputModule = (uint8_t *)""};
    OK(zeModuleCreate(context, device, &code, &module, NULL));
    OK(zeKernelCreate(
        module, &(ze_kernel_desc_t){ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = name}, &made));
    OK(zeKernelSetGroupSize(made, 16, 2, 1));
    return OK(zeKernelSetArgumentValue(made, 0, sizeof counter, &counter)), made;
}

// The program's pause leaves a profiler time to look at work that cannot finish yet.
static void hold_back(List list, Event first, Event second) {
    Event gate = event();
    launch(list, grow, 1, NULL, gate);
    launch(list, grow, 1, first, NULL);
    launch(list, grow, 1, second, NULL);
    usleep(150000);
    OK(zeEventHostSignal(gate));
    OK(zeEventHostSynchronize(second, FOREVER));
}

static void in_order(void) {
    List list = immediate(IN_ORDER);
    hold_back(list, event(), event());
    finish(list);
}

static void *extension(const char *name) {
    void *function;
    return OK(zeDriverGetExtensionFunctionAddress(driver, name, &function)), function;
}

// As SYCL makes them.
static Event counter_based(bool has_timestamps) {
    struct {
        ze_base_desc_t base;
        uint32_t flags, signal, wait;
    } desc = {{0x0003001C}, 1 | 4 | has_timestamps * 16};
    ze_result_t (*create)(ze_context_handle_t, ze_device_handle_t, void *, Event *) =
        extension("zexCounterBasedEventCreate2");
    return OK(create(context, device, &desc, &events[event_count])), events[event_count++];
}

static void counter_based_events(void) {
    List list = immediate(IN_ORDER);
    Event plain = counter_based(false), timed = counter_based(true);
    hold_back(list, plain, timed);
    for (int i = 0; i < 3; i++) {
        ze_kernel_timestamp_result_t times;
        launch(list, grow, 1, timed, NULL);
        OK(zeEventHostSynchronize(timed, FOREVER));
        OK(zeEventQueryKernelTimestamp(timed, &times));
        printf("%u ", (uint32_t)(times.global.kernelEnd - times.global.kernelStart));
    }
    finish(list);
}

static void experimental_graph(void) {
    ze_result_t (*begin)(List, void *) = extension("zeCommandListBeginGraphCaptureExp");
    ze_result_t (*end)(List, void **, void *) = extension("zeCommandListEndGraphCaptureExp");
    ze_result_t (*replay)(List, void *, void *, Event, uint32_t, Event *) =
        extension("zeCommandListAppendGraphExp");
    List list = immediate(IN_ORDER);
    void *graph;
    OK(begin(list, NULL));
    launch(list, work, 1, NULL, NULL);
    OK(end(list, &graph, NULL));
    for (int i = 0; i < 3; i++) OK(replay(list, graph, NULL, NULL, 0, NULL));
    launch(list, grow, 1, NULL, NULL);
    finish(list);
}

// The program resets an event before its kernel has run, so our copy holds a cleared event's values.
static void early_reset(void) {
    List held = immediate(0), other = immediate(0);
    Event done = event(), gate = event();
    launch(held, work, 1, done, gate);
    OK(zeCommandListAppendEventReset(other, done));
    finish(other);
    usleep(150000);
    OK(zeEventHostSignal(gate));
    finish(held);
}

static void mangled(void) {
    List list = immediate(0);
    launch(list, kernel("_ZN2nn4gemmIfEEvPT_", &runs[0]), 1, NULL, NULL);
    launch(list, grow, 1, NULL, NULL);
    finish(list);
}

static void launch_five(void) {
    List list = immediate(0);
    for (int i = 0; i < 5; i++) launch(list, grow, 1, NULL, NULL);
    finish(list);
}

// Its handler is registered before the first traced call, so it runs after a profiler's.
static bool works_at_exit;
static void last_handler(void) {
    if (works_at_exit) launch_five();
}
static void work_at_exit(void) { launch_five(), works_at_exit = true, exit(0); }
static void abrupt_exit(void) { launch_five(), _exit(0); }

static void owners(void) {
    ze_device_mem_alloc_desc_t desc = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    void *passing, *kept, *refused;
    OK(zeMemAllocDevice(context, &desc, 4 << 20, 8, device, &passing)); // passes
    OK(zeMemAllocDevice(context, &desc, 1 << 20, 8, device, &kept));    // stays
    launch_five();
    OK(zeMemFree(context, passing));
    if (!zeMemAllocDevice(context, &desc, 2ul << 30, 8, device, &refused)) abort(); // refused
    OK(zeMemFree(context, kept));
}

static void in_new_context(void scenario(void)) {
    ze_host_mem_alloc_desc_t memory = {ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    OK(zeContextCreate(driver, &(ze_context_desc_t){ZE_STRUCTURE_TYPE_CONTEXT_DESC}, &context));
    OK(zeMemAllocHost(context, &memory, 8 + 2 * BYTES, 8, (void **)&runs));
    buffer = (char *)&runs[2], work = kernel("work", &runs[0]), grow = kernel("grow", &runs[1]);
    for (uint32_t i = 0; i < 2; i++) {
        ze_event_pool_desc_t desc = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL,
                                     ZE_EVENT_POOL_FLAG_HOST_VISIBLE | i * ZE_EVENT_POOL_FLAG_IPC,
                                     16};
        OK(zeEventPoolCreate(context, &desc, 0, NULL, &pools[i]));
        OK(zeCommandQueueCreate(
            context, device,
            &(ze_command_queue_desc_t){ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, NULL, i}, &queues[i]));
    }
    scenario();
    printf("\nwork ran %u times, grow %u\n", runs[0], runs[1]);
    while (list_count) OK(zeCommandListDestroy(lists[--list_count]));
    while (event_count) OK(zeEventDestroy(events[--event_count]));
    for (int i = 0; i < 2; i++)
        OK(zeCommandQueueDestroy(queues[i])), OK(zeEventPoolDestroy(pools[i]));
    OK(zeMemFree(context, runs));
    OK(zeContextDestroy(context));
}

#ifdef WITH_ZONES
#include "zones.h"
#endif

int main(int count, char **words) {
#define NAMED(name) !strcmp(words[1], #name) ? name:
    void (*scenario)(void) = NAMED(every_command) NAMED(owners) NAMED(host_reset)
        NAMED(device_reset) NAMED(destroyed_events) NAMED(shared_events) NAMED(replay)
            NAMED(replay_in_flight) NAMED(thousand_replays) NAMED(untimeable) NAMED(long_kernels)
                NAMED(threads) NAMED(stuck) NAMED(serve) NAMED(in_order) NAMED(counter_based_events)
                    NAMED(experimental_graph) NAMED(early_reset) NAMED(mangled) NAMED(work_at_exit)
                        NAMED(abrupt_exit)
#ifdef WITH_ZONES
                            NAMED(zones_on_a_list) NAMED(zones_on_a_queue)
#endif
                                abort;
    ze_device_handle_t root, tiles[2];
    uint32_t one = 1, two = 2;
    OK(zeInit(0));
    OK(zeDriverGet(&one, &driver));
    OK(zeDeviceGet(driver, &one, &root));
    atexit(last_handler);
    for (const char *which = count > 2 ? words[2] : "r"; *which; which++) {
        if (*which != 'r') OK(zeDeviceGetSubDevices(root, &two, tiles));
        device = *which == 'r' ? root : tiles[*which - '0'];
        in_new_context(scenario);
    }
    return 0;
}

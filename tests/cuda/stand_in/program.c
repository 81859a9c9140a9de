// A program for the stand-in driver, with NVIDIA's real NVTX. Its argument picks a scenario.
// Built with LINKED it is bound to CUPTI at start, as libtorch is; otherwise it brings none.
#include <cupti.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *cupti;
#define DRIVER(function, ...) \
    if (cupti) ((void (*)())dlsym(cupti, "stand_in_" #function))(__VA_ARGS__)

static void launch(const char *name, int times) {
    while (times--) DRIVER(launch, name, 1000ul);
}

static void wait_for_test(void) {
    puts("waiting");
    fflush(stdout);
    getchar();
}

static void *worker(void *range) {
    nvtxRangePushW(L"wörker");
    launch("threaded", 1);
    nvtxRangePop();
    nvtxRangeEnd(*(nvtxRangeId_t *)range);
    return NULL;
}

static void ranges(void) {
    launch("early", 1);
    nvtxRangePop();
    nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
    nvtxEventAttributes_t attributes = {.version = NVTX_VERSION,
                                        .size = sizeof attributes,
                                        .messageType = NVTX_MESSAGE_TYPE_REGISTERED};
    attributes.message.registered = nvtxDomainRegisterStringA(domain, "reduce");
    printf("%d", nvtxDomainRangePushEx(domain, &attributes));
    printf(" %d\n", nvtxRangePushA("bad \xff \"name\""));
    launch("nested", 2);
    nvtxDomainRangePop(domain);
    launch("crossed", 1);
    nvtxRangePop();
    nvtxRangePop();
    nvtxMarkA("halfway");
    nvtxRangePushA("launches nothing");
    nvtxRangePop();

    pthread_t thread;
    nvtxRangeId_t range = nvtxRangeStartA("handed over");
    launch("started", 1);
    pthread_create(&thread, NULL, worker, &range);
    pthread_join(thread, NULL);
    launch("bare", 1);

    DRIVER(graph_event, CUPTI_CBID_RESOURCE_GRAPH_CREATED, 0ul, 0ul);
    nvtxRangePushA("captured");
    DRIVER(graph_event, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, 1ul, 0ul);
    nvtxRangePop();
    DRIVER(graph_event, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, 2ul, 1ul);
    DRIVER(graph_event, CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, 1ul, 0ul);
    nvtxRangePushA("left open");
    for (int i = 0; i < 3; i++) DRIVER(replay, "replayed", 2ul);
}

// The first range is opened and closed as NCCL's set-up does it.
static void payloads(void) {
    nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
    nvtxEventAttributes_t attributes = {.version = NVTX_VERSION,
                                        .size = sizeof attributes,
                                        .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                        .message.ascii = "init"};
    nvtxPayloadData_t payload = {NVTX_TYPE_PAYLOAD_SCHEMA_RAW, sizeof domain, &domain};
    nvtxDomainRangePushEx(domain, &attributes);
    nvtxRangePushPayload(domain, &payload, 1);
    launch("inner", 1);
    nvtxDomainRangePop(domain);
    launch("set up", 1);
    nvtxRangePopPayload(domain, &payload, 1);
    nvtxRangeEndPayload(domain, nvtxDomainRangeStartEx(domain, &attributes), &payload, 1);
    launch("step", 1);
}

static size_t own_records, own_callbacks;

static void own_lend(uint8_t **buffer, size_t *size, size_t *max_records) {
    *buffer = malloc(*size = 1 << 20);
}

static void own_take_back(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                          size_t used) {
    own_records += used / sizeof(CUpti_ActivityKernel10);
}

#ifdef LINKED
#define CUPTI(function) function
#else
#define CUPTI(function) ((__typeof__(function) *)dlsym(cupti, #function))
#endif

static CUpti_SubscriberHandle handle;

static void own_callback(void *count, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                         const void *data) {
    *(size_t *)count += domain == CUPTI_CB_DOMAIN_RUNTIME_API ? 1 : 1000;
}

static int subscribe(void) { return CUPTI(cuptiSubscribe)(&handle, own_callback, &own_callbacks); }
static uint64_t own_clock(void) { return 12345; }

// One session of torch.profiler, whose records must stay with CUPTI until it asks for them.
static void own_session(int launches) {
    CUPTI(cuptiActivityRegisterTimestampCallback)(own_clock);
    CUPTI(cuptiActivityRegisterCallbacks)(own_lend, own_take_back);
    CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    launch("theirs", launches);
    CUPTI(cuptiActivityDisable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    if (!launches) return;
    usleep(250000);
    size_t before = own_records;
    CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    printf(" %zu", own_records - before);
}

static void own_profiler(void) {
    launch("before", 5);
    printf("%d", subscribe());
    own_session(7);
    launch("between", 2);
    own_session(3);
    CUPTI(cuptiEnableDomain)(1, handle, CUPTI_CB_DOMAIN_RUNTIME_API);
    launch("watched", 1);
    CUPTI(cuptiEnableAllDomains)(0, handle);
    CUPTI(cuptiUnsubscribe)(handle);
    CUPTI(cuptiFinalize)();
    launch("after", 4);
    printf(" %zu %d\n", own_callbacks, subscribe());
}

static void migrations(void) {
    DRIVER(migrate, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD, 4096ul);
    DRIVER(migrate, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH, 8192ul);
}

// Each launch has a duration of its own, which the counter gpu-time repeats.
static void *launch_each(void *name) {
    static unsigned long ns = 100000;
    for (int i = 0; i < 150; i++)
        DRIVER(launch, name, __atomic_add_fetch(&ns, 1000, __ATOMIC_RELAXED));
    return NULL;
}

static void counted(void) {
    const char *names[] = {"_Z4copyPf", "gemm", "chase", "lone", "ncclDevKernel_AllReduce",
                           "refused"};
    nvtxRangePushA("measured");
    for (int i = 0; i < 60; i++) DRIVER(launch, names[i % 6], 100000ul + 1000 * i);
    nvtxRangePop();
}

static void graphs(void) {
    launch("eager", 1);
    DRIVER(capture, 1);
    launch("node", 3);
    DRIVER(capture, 0);
    DRIVER(instantiate, 3ul);
    for (int i = 0; i < 2; i++) DRIVER(graph, "node", 3ul);
    DRIVER(instantiate, 2ul);
    DRIVER(update, 2ul);
    DRIVER(graph, "updated", 2ul);
    launch("last", 1);
    DRIVER(destroy_context);
}

static void lines(void) {
    DRIVER(launch, "eager", 1000ul);                                      // launches
    DRIVER(graph_event, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, 1ul, 0ul); // captures
    DRIVER(graph_event, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, 2ul, 1ul);
    DRIVER(replay, "node", 2ul);
    DRIVER(read_back);   // copies
    DRIVER(synchronize); // waits
}

static void memory(void) {
    CUdeviceptr (*allocate)(size_t) = dlsym(cupti, "stand_in_allocate");
    CUdeviceptr (*map)(size_t) = dlsym(cupti, "stand_in_map");
    CUdeviceptr first = allocate(8 << 20); // freed
    allocate(4 << 20);                     // kept
    DRIVER(free, first);
    CUdeviceptr mapping = map(2 << 20); // mapped
    launch("blur", 1);
    allocate(1ull << 40); // refused
    DRIVER(unmap, mapping, 4ul << 20);
    DRIVER(destroy_context);
}

int main(int count, char **arguments) {
#define SCENARIO(name) if (!strcmp(arguments[1], name))
    SCENARIO("taken") subscribe();
    SCENARIO("ranges")
    nvtxRangePushA("closed early"), nvtxRangePop(), nvtxRangePushA("before CUDA");
    cuInit(0);
    cupti = dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD);
    SCENARIO("plain") {
        launch("_Z4blurPfi", 3000);
        DRIVER(synchronize);
    }
    SCENARIO("ranges") ranges();
    SCENARIO("own") nvtxRangePushA("zone"), own_profiler();
    SCENARIO("empty-profile") {
        nvtxRangePushA("zone");
        launch("before", 1);
        subscribe();
        own_session(0);
        launch("after", 2);
    }
    SCENARIO("lines") lines();
    SCENARIO("memory") memory();
    SCENARIO("payloads") payloads();
    SCENARIO("module") DRIVER(load_module, arguments[2]);
    SCENARIO("module") launch(arguments[3], 1);
    SCENARIO("managed") {
        DRIVER(allocate_managed);
        migrations();
    }
    SCENARIO("managed-variable") {
        DRIVER(load_module, arguments[2]);
        wait_for_test();
        migrations();
    }
    SCENARIO("loop") {
        DRIVER(build_loop);
        for (int round = 0; round < 2; round++) {
            // The sleeps stand for synchronising.
            DRIVER(run_loop, "outside", 5ul), usleep(5000);
            DRIVER(profiler, 1), usleep(5000);
            DRIVER(run_loop, "body", 5ul), usleep(5000);
            DRIVER(profiler, 0), usleep(5000);
        }
        launch("outside", 1);
    }
    SCENARIO("late-loop") {
        DRIVER(build_loop);
        DRIVER(run_loop, "outside", 5ul);
        sleep(4);
        DRIVER(run_loop, "body", 5ul);
    }
    SCENARIO("fatal") {
        launch("before", 2);
        wait_for_test();
        DRIVER(fail);
        launch("after", 1);
    }
    SCENARIO("jump") for (int round = 0; round < 4; round++) {
        DRIVER(launch, "steady", 1000000ul);
        wait_for_test();
        DRIVER(jump_clock, atol(arguments[2]));
        if (!round) wait_for_test();
    }
    SCENARIO("contexts") for (size_t context = 1; context <= 2; context++) {
        DRIVER(set_context, context);
        launch("blur", 1);
    }
    SCENARIO("slows-down")
    for (int i = 0; i < 400; i++) DRIVER(launch, "row_sum", i < 200 ? 90000ul : 540000ul);
    SCENARIO("exec") launch("before", 3), execlp("true", "true", NULL);
    SCENARIO("counted") counted();
    SCENARIO("graphs") graphs();
    SCENARIO("threads") {
        pthread_t other;
        pthread_create(&other, NULL, launch_each, "gemm");
        launch_each("chase");
        pthread_join(other, NULL);
    }
    SCENARIO("idle") launch("gemm", 2), wait_for_test();
    SCENARIO("steady") launch("gemm", 1), usleep(100000);
    SCENARIO("drops") DRIVER(drop, 12ul);
    SCENARIO("hang") {
        launch("finished", 5);
        DRIVER(launch, "hung", 0ul);
        wait_for_test();
    }
    SCENARIO("between") for (int round = 0; round < 2; round++) {
        launch("outside", 1);
        DRIVER(profiler, 1);
        launch("inside", 2);
        DRIVER(profiler, 0);
        launch("outside", 1);
    }
    SCENARIO("fork") {
        nvtxRangePushA("parent");
        launch("before", 2);
        if (fork() == 0) nvtxRangePushA("child"), nvtxRangePop(), exit(0);
        wait(NULL);
        launch("after", 2);
    }
    return 0;
}

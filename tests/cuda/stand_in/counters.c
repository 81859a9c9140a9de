// Stands in for CUPTI's range profiler and PM sampling, as CUPTI 13.0 was seen to behave on an H100.
// Where the real one gives wrong values or breaks the program without a word, this one aborts.
// STAND_IN_FAULT is `denied`, `busy`, `stray` for a range that no launch made, or `second-pass` for
// counters that turn out to need one.
#include "counters.h"
#include <cupti.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(fact) \
    if (!(fact)) abort()
#define COUNT(array) (sizeof array / sizeof *array)

static const char *KERNELS[] = {"copy", "gemm", "chase", "lone"};
// The bits of `passes` are the passes in which a metric can be read, all of which it needs.
static const struct {
    const char *name, *unit;
    int passes;
    double of_kernel[COUNT(KERNELS) + 1];
} METRICS[] = {
    {"gpu__time_duration", "nanosecond", 0},
    {"sm__threads_launched", "thread", 1, {2048, 2048, 2048, 2048, 2048}},
    {"sm__cycles_active", "percent", 1, {98, 98, 99, 6}},
    {"sm__warps_active", "percent", 1, {79, 14, 2, 12}},
    {"dram__throughput", "percent", 1, {89, 20, 1, 0}},
    {"dram__bytes_read", "byte", 1, {4096, 1000, 0, 0}},
    {"dram__bytes_write", "byte", 1, {4096, 24, 0, 0}},
    {"sm__issue_active", "percent", 1, {6, 11, 1, 5}},
    {"sm__pipe_tensor_cycles_active", "percent", 1, {0, 92, 0, 0}},
    {"sm__inst_executed_pipe_alu", "percent", 2, {3, 4, 1, 2}},
    {"sm__throughput", "percent", 4 | 8, {7, 93, 1, 5}},
    {"sm__ops_path_tensor_src_fp16", "math_op", 1, {0, 5000, 0, 0}},
#define SASS(op) {"sm__sass_thread_inst_executed_op_" #op "_pred_on", "instruction", 16, {0, 1}}
    SASS(fadd),
    SASS(fmul),
    SASS(ffma),
    SASS(dadd),
    SASS(dmul),
    SASS(dfma),
    SASS(hadd),
    SASS(hmul),
    SASS(hfma),
};

typedef struct {
    uint64_t kernel, ns, start;
} Range;
typedef struct {
    uint64_t metrics, count, room;
    Range ranges[];
} Data;

static int has_fault(const char *fault) {
    return getenv("STAND_IN_FAULT") && !strcmp(getenv("STAND_IN_FAULT"), fault);
}

static int find(const char *name) {
    for (int i = 0; i < COUNT(METRICS); i++) {
        size_t length = strlen(METRICS[i].name);
        if (!strncmp(name, METRICS[i].name, length) && strchr(".", name[length])) return i;
    }
    return -1;
}

// A set of metrics is a mask, and so is its configuration. It is 0 if a name is wrong.
static uint64_t mask_of(const char **names, size_t count) {
    uint64_t mask = 0;
    while (count--) {
        if (find(names[count]) < 0 || !strchr(names[count], '.')) return 0;
        mask |= 1 << find(names[count]);
    }
    return mask;
}

static int passes_of(uint64_t mask) {
    int passes = 0;
    for (int i = 0; i < COUNT(METRICS); i++) passes |= (mask >> i & 1) * METRICS[i].passes;
    return passes;
}

static int pass_count(uint64_t mask) { return __builtin_popcount(passes_of(mask) ?: 1); }

#define FUNCTION(name, parameters) CUptiResult cupti##name(CUpti_##parameters##_Params *p)
#define HOST(name) FUNCTION(ProfilerHost##name, Profiler_Host_##name)
#define RANGES(name) FUNCTION(RangeProfiler##name, RangeProfiler_##name)
#define SAMPLES(name) FUNCTION(PmSampling##name, PmSampling_##name)

FUNCTION(ProfilerInitialize, Profiler_Initialize) {
    return has_fault("denied") ? CUPTI_ERROR_INSUFFICIENT_PRIVILEGES : 0;
}
FUNCTION(DeviceGetChipName, Device_GetChipName) { return p->pChipName = "stand-in", 0; }
FUNCTION(ProfilerGetCounterAvailability, Profiler_GetCounterAvailability) {
    return p->counterAvailabilityImageSize = 8, 0;
}
SAMPLES(GetCounterAvailability) { return p->counterAvailabilityImageSize = 8, 0; }

HOST(Initialize) { return p->pHostObject = calloc(1, 8), 0; }
HOST(Deinitialize) { return free(p->pHostObject), 0; }
HOST(GetConfigImageSize) { return p->configImageSize = 8, 0; }
HOST(GetConfigImage) { return memcpy(p->pConfigImage, p->pHostObject, 8), 0; }
HOST(GetNumOfPasses) { return p->numOfPasses = pass_count(*(uint64_t *)p->pConfigImage), 0; }
HOST(ConfigAddMetrics) {
    return !(*(uint64_t *)p->pHostObject = mask_of(p->ppMetricNames, p->numMetrics));
}

HOST(GetBaseMetrics) {
    static const char *names[COUNT(METRICS)];
    for (int i = 0; i < COUNT(METRICS); i++) names[i] = METRICS[i].name;
    p->ppMetricNames = names;
    return p->numMetrics = p->metricType == CUPTI_METRIC_TYPE_COUNTER ? COUNT(METRICS) : 0, 0;
}

HOST(GetMetricProperties) {
    if (find(p->pMetricName) < 0) return CUPTI_ERROR_INVALID_METRIC_NAME;
    p->pDescription = "what the stand-in counts";
    return p->pDimUnit = METRICS[find(p->pMetricName)].unit, 0;
}

HOST(EvaluateToGpuValues) {
    const Data *data = (const Data *)p->pCounterDataImage;
    REQUIRE(p->rangeIndex < data->count &&
            data->metrics == mask_of(p->ppMetricNames, p->numMetrics));
    Range range = data->ranges[p->rangeIndex];
    for (size_t i = 0; i < p->numMetrics; i++) {
        int metric = find(p->ppMetricNames[i]);
        p->pMetricValues[i] = metric ? METRICS[metric].of_kernel[range.kernel] : range.ns;
    }
    return 0;
}

static struct {
    int is_enabled, is_started, replays, is_whole, pass;
    uint64_t metrics, period, next;
    Data *data;
} the;

int holds_counters(void) { return the.is_enabled; }
int is_replaying(void) { return the.is_started && the.replays; }

static CUptiResult enable(void) {
    if (has_fault("busy") || the.is_enabled) return CUPTI_ERROR_HARDWARE_BUSY;
    return the = (__typeof__(the)){.is_enabled = 1}, 0;
}

static size_t size_for(const char **names, size_t count, size_t room) {
    REQUIRE(!the.metrics);
    return the.metrics = mask_of(names, count), sizeof(Data) + room * sizeof(Range);
}

static CUptiResult clear(uint8_t *data, size_t size) {
    REQUIRE(the.metrics);
    return *(Data *)data = (Data){the.metrics, 0, (size - sizeof(Data)) / sizeof(Range)}, 0;
}

static void add(Range range) {
    if (the.data->count < the.data->room) the.data->ranges[the.data->count++] = range;
}

Measuring measure(const char *kernel, uint64_t ns) {
    if (!the.is_started || the.period) return (Measuring){0};
    REQUIRE(!strstr(kernel, "nccl"));
    Range range = {0, ns};
    while (range.kernel < COUNT(KERNELS) && !strstr(kernel, KERNELS[range.kernel])) range.kernel++;
    if (!the.is_whole || !the.data->count) add(range);
    return (Measuring){pass_count(the.metrics), the.replays};
}

RANGES(Enable) { return enable(); }
RANGES(Disable) {
    REQUIRE(!is_capturing);
    return the.is_enabled = the.is_started = 0;
}
RANGES(GetCounterDataSize) {
    return p->counterDataSize = size_for(p->pMetricNames, p->numMetrics, p->maxNumOfRanges), 0;
}
FUNCTION(RangeProfilerCounterDataImageInitialize, RangeProfiler_CounterDataImage_Initialize) {
    return clear(p->pCounterData, p->counterDataSize);
}
RANGES(Start) {
    REQUIRE(!the.is_started && !is_capturing && !holds_sampler());
    return the.is_started = 1, 0;
}
RANGES(PushRange) { return !the.is_whole; }
RANGES(PopRange) { return !the.is_whole; }
RANGES(GetCounterDataInfo) {
    return p->numTotalRanges = ((const Data *)p->pCounterDataImage)->count, 0;
}

RANGES(SetConfig) {
    the.replays = p->replayMode == CUPTI_KernelReplay, the.is_whole = p->range == CUPTI_UserRange;
    REQUIRE(*(const uint64_t *)p->pConfig == the.metrics);
    REQUIRE(the.replays || the.is_whole ||
            (pass_count(the.metrics) == 1 && passes_of(the.metrics) != 16));
    return the.data = (Data *)p->pCounterDataImage, the.pass = 0, 0;
}

RANGES(Stop) {
    REQUIRE(the.is_started);
    p->isAllPassSubmitted =
        the.replays || ++the.pass == pass_count(the.metrics) + has_fault("second-pass");
    return the.is_started = 0;
}

RANGES(DecodeData) {
    REQUIRE(!is_capturing);
    if (has_fault("stray")) add((Range){0});
    return 0;
}

SAMPLES(Enable) { return enable(); }
SAMPLES(Disable) { return the.is_enabled = 0; }
SAMPLES(SetConfig) {
    REQUIRE(pass_count(*(const uint64_t *)p->pConfig) == 1);
    return the.period = p->samplingInterval, 0;
}
SAMPLES(GetCounterDataSize) {
    return p->counterDataSize = size_for(p->pMetricNames, p->numMetrics, p->maxSamples), 0;
}
FUNCTION(PmSamplingCounterDataImageInitialize, PmSampling_CounterDataImage_Initialize) {
    return clear(p->pCounterData, p->counterDataSize);
}
SAMPLES(Start) { return the.is_started = 1, cuptiGetTimestamp(&the.next); }
SAMPLES(Stop) { return the.is_started = 0; }
SAMPLES(GetCounterDataInfo) {
    return p->numCompletedSamples = ((const Data *)p->pCounterDataImage)->count, 0;
}

// The device looks as if it copied all the time, but for the first sample, which begins long ago.
SAMPLES(DecodeData) {
    uint64_t now;
    cuptiGetTimestamp(&now);
    the.data = (Data *)p->pCounterDataImage;
    if (!the.pass++) add((Range){1, 1000000000, the.next - 1000000000});
    for (; the.next + the.period <= now; the.next += the.period)
        add((Range){0, the.period, the.next});
    return 0;
}

FUNCTION(PmSamplingCounterDataGetSampleInfo, PmSampling_CounterData_GetSampleInfo) {
    Range sample = ((const Data *)p->pCounterDataImage)->ranges[p->sampleIndex];
    return p->startTimestamp = sample.start, p->endTimestamp = sample.start + sample.ns, 0;
}

// Stands in for CUPTI's PC sampling, as CUPTI 13.0 was seen to behave on an H200: samples come late,
// a stop delivers all of them, counters cannot run beside it, and tracing cannot begin.
// STAND_IN_FAULT is `denied`, or `overflow` for a hardware buffer that fills after the first samples.
#include "counters.h"
#include <cupti.h>
#include <cupti_pcsampling.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "smsp__pcsamp_warps_issue_stalled_"
static const char *REASONS[] = {"smsp__pcsamp_sample_count", PREFIX "long_scoreboard",
                                PREFIX "long_scoreboard_not_issued", PREFIX "drain",
                                PREFIX "mio_throttle"};
enum { REASON_COUNT = sizeof REASONS / sizeof *REASONS };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
    const char *function;
    uint64_t offset;
    CUpti_PCSamplingStallReason count;
} samples[256];
static size_t taken, decoded, fetched, dropped;
static int is_enabled, is_started;
static uint64_t checksum;

static int has_fault(const char *fault) {
    return getenv("STAND_IN_FAULT") && !strcmp(getenv("STAND_IN_FAULT"), fault);
}

int holds_sampler(void) { return is_enabled; }

#define FUNCTION(name) CUptiResult cuptiPCSampling##name(CUpti_PCSampling##name##Params *p)
CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *id) { return *id = 0; }
CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams *p) { return p->cubinCrc = p->cubinSize, 0; }
CUptiResult cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams *p) {
    return !is_enabled;
}

FUNCTION(Enable) {
    if (has_fault("denied")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
    if (is_enabled || holds_counters()) abort();
    return is_enabled = 1, 0;
}
FUNCTION(Disable) { return is_enabled = is_started = 0; }
FUNCTION(Start) { return is_started = 1, 0; }
FUNCTION(Stop) { return decoded = taken, is_started = 0; }
FUNCTION(GetNumStallReasons) { return *p->numStallReasons = REASON_COUNT, 0; }
FUNCTION(GetStallReasons) {
    for (int i = 0; i < REASON_COUNT; i++)
        p->stallReasonIndex[i] = 10 + i, strcpy(p->stallReasons[i], REASONS[i]);
    return 0;
}

// It gives one instruction a call, as if the caller's buffer were full.
FUNCTION(GetData) {
    if (!is_enabled) abort();
    if (fetched && has_fault("overflow")) return CUPTI_ERROR_OUT_OF_MEMORY;
    CUpti_PCSamplingData *data = p->pcSamplingData;
    CUpti_PCSamplingPCData *record = data->pPcData;
    pthread_mutex_lock(&mutex);
    if ((data->totalNumPcs = fetched < decoded)) {
        record->cubinCrc = checksum, record->functionName = (char *)samples[fetched].function;
        record->pcOffset = samples[fetched].offset, record->stallReasonCount = 1;
        *record->stallReason = samples[fetched++].count;
        data->totalSamples = record->stallReason->samples + dropped;
        data->droppedSamples = dropped, dropped = 0;
    }
    data->remainingNumPcs = decoded - fetched;
    pthread_mutex_unlock(&mutex);
    return 0;
}

void stand_in_sample_cubin(size_t size, size_t to_drop) { checksum = size, dropped = to_drop; }

void stand_in_sample(const char *function, size_t offset, const char *reason, size_t count) {
    pthread_mutex_lock(&mutex);
    for (int i = 1; i < REASON_COUNT && is_started; i++)
        if (!strcmp(REASONS[i] + strlen(PREFIX), reason))
            samples[taken++] = (__typeof__(*samples)){function, offset, {10 + i, count}};
    pthread_mutex_unlock(&mutex);
}

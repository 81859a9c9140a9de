// What the stand-ins for CUPTI's tracing and for its counters know of each other.
#include <stdint.h>

// No passes means that the kernel is not measured.
typedef struct {
    int passes, replays;
} Measuring;

extern int is_capturing;
Measuring measure(const char *kernel, uint64_t ns);
int is_replaying(void);
int holds_counters(void);
int holds_sampler(void);

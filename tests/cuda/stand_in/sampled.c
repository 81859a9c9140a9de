// A program for the stand-in driver that runs the kernels of a cubin of calls.cu for sm_90.
// Its arguments are that cubin, and how many samples to drop.
#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/stat.h>

static void *cupti;
#define DRIVER(function, ...) ((void (*)())dlsym(cupti, "stand_in_" #function))(__VA_ARGS__)

int main(int count, char **arguments) {
    struct stat cubin;
    stat(arguments[1], &cubin), cuInit(0);
    cupti = dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD);
    DRIVER(create_context), DRIVER(load_module, arguments[1]);
    DRIVER(sample_cubin, cubin.st_size, atol(arguments[2]));
    for (int turn = 0; turn < 10; turn++) {
        if (turn == 6) DRIVER(profiler, 1);
        DRIVER(launch, "calls", 100000ul);
        // The shuffle waits for the load, and the end for the atomic operation.
        DRIVER(sample, "calls", 0x60ul, "long_scoreboard", 60ul);
        DRIVER(sample, "calls", 0x60ul, "long_scoreboard_not_issued", 50ul);
        DRIVER(sample, "calls", 0xd0ul, "drain", 10ul);
        DRIVER(sample, "$calls$_Z5apartf", 0ul, "mio_throttle", 30ul);
        if (turn == 7) DRIVER(profiler, 0);
    }
    DRIVER(launch, "loop", 1000ul), DRIVER(sample, "loop", 0ul, "drain", 1ul);
    if (getenv("DESTROYS_CONTEXT")) DRIVER(destroy_context);
}

// Launches from stacks that are hard to unwind. Its argument picks one.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define OK(call) ((call) ? (fprintf(stderr, "%s failed\n", #call), exit(99)) : (void)0)
#define APART __attribute__((noinline, noclone))
#include "with_opencl.h"

static APART void launch(void) {
    size_t one = 1;
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 0, NULL, NULL)); // launches
}

static APART int deep(int levels) {
    volatile int kept = levels;
    return (levels ? deep(levels - 1) : (launch(), 0)) + kept;
}

static APART void corrupt(uintptr_t garbage) {
    uintptr_t volatile *frame = __builtin_frame_address(0);
    uintptr_t kept[2] = {frame[0], frame[1]};
    frame[0] = garbage, frame[1] = garbage & 1 ? garbage : kept[1];
    launch();
    frame[0] = kept[0], frame[1] = kept[1];
}

static void generated(void) {
    // sub rsp, 8; call rdi; add rsp, 8; ret
    const unsigned char code[] = {0x48, 0x83, 0xec, 8, 0xff, 0xd7, 0x48, 0x83, 0xc4, 8, 0xc3};
    void *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ((void (*)(void (*)(void)))memcpy(page, code, sizeof code))(launch);
}

// Each stack is unmapped afterwards, and has pages without access on both sides.
static void coroutine(size_t bytes) {
    ucontext_t here, there;
    char *all = mmap(NULL, bytes + 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    OK(mprotect(all + 4096, bytes, PROT_READ | PROT_WRITE) || getcontext(&there));
    there.uc_stack = (stack_t){all + 4096, 0, bytes}, there.uc_link = &here;
    makecontext(&there, launch, 0);
    OK(swapcontext(&here, &there) || munmap(all, bytes + 8192));
}

static void *on_thread(void *unused) { return launch(), NULL; }

static void small_thread(size_t bytes) {
    pthread_t thread;
    pthread_attr_t small;
    OK(pthread_attr_init(&small) || pthread_attr_setstacksize(&small, bytes));
    OK(pthread_create(&thread, &small, on_thread, NULL) || pthread_join(thread, NULL));
}

static void plug_in(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    OK(!library);
    ((void (*)(cl_command_queue, cl_kernel))dlsym(library, "plug_in"))(queue, kernel);
    OK(dlclose(library));
}

static volatile int is_over;

static void *keep_launching(void *unused) {
    while (!is_over) launch(), wait_for_gpu();
    return NULL;
}

// A child hangs in dlopen if a thread of ours was in the dynamic linker's list at the fork.
static void forks(const char *path) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, keep_launching, NULL));
    for (int round = 0, status; round < 150; round++) {
        if (!fork()) alarm(100), _exit(!dlopen(path, RTLD_LAZY));
        OK(wait(&status) < 0 || status);
    }
    is_over = 1;
    OK(pthread_join(thread, NULL));
}

int main(int count, char **words) {
#define SCENARIO(name) if (!strcmp(words[1], name))
    open_gpu();
    // The driver compiles the kernel and binds its functions here, which takes a large stack.
    launch(), wait_for_gpu();
    SCENARIO("deep") deep(5000);
    SCENARIO("corrupt") corrupt(0xdeadbeef), corrupt(0x7fffffffffff0000), corrupt(16);
    SCENARIO("generated") generated();
    SCENARIO("coroutines") for (size_t pages = 4; pages <= 64; pages *= 2) coroutine(pages * 4096);
    SCENARIO("small") for (size_t pages = 6; pages <= 96; pages *= 2) small_thread(pages * 4096);
    SCENARIO("plug-ins") for (int round = 0; round < 6; round++) plug_in(words[2 + round % 2]);
    SCENARIO("forks") forks(words[2]);
    SCENARIO("dlerror") {
        OK(dlopen("/absent", RTLD_NOW));
        launch();
        puts(dlerror() ? "kept" : "lost");
    }
    wait_for_gpu();
    puts("done");
    return 0;
}

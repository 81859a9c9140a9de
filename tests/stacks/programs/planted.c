// A loop of steps with the faults that its arguments name: sleep, spin, leak and refused.
// The comments that end some lines are how the tests find them.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define OK(call) ((call) ? (fprintf(stderr, "%s failed\n", #call), exit(99)) : (void)0)
#include API

enum { STEPS = 60, LEAKED = 1 << 20 };

#ifdef CL_VERSION_1_0
static void *allocate(size_t bytes) {
    cl_context context;
    cl_int error;
    OK(clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL));
    return clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, &error); // allocates with opencl
}

static void churn(void) {
    cl_mem passing = allocate(LEAKED / 2);
    OK(clReleaseMemObject(passing));
}
#else
static VkDeviceMemory memory_of(size_t bytes) {
    VkDeviceMemory memory = NULL;
    VkMemoryAllocateInfo *wanted = NEW(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO, NULL, bytes);
    vkAllocateMemory(device, wanted, NULL, &memory); // takes memory
    return memory;
}

static void *allocate(size_t bytes) {
    static VkDeviceMemory block;
    static size_t used, count;
    VkBuffer buffer;
    VkBufferCreateInfo *wanted = NEW(VkBufferCreateInfo, BUFFER_CREATE_INFO, .size = bytes,
                                     .usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT);
    if (!block) block = memory_of(2 * STEPS * LEAKED);
    OK(vkCreateBuffer(device, wanted, NULL, &buffer)); // allocates with vulkan
    OK(vkBindBufferMemory(device, buffer, block, used));
    used += bytes;
    char text[32];
    snprintf(text, sizeof text, "decal %zu", count++);
    PFN_vkSetDebugUtilsObjectNameEXT name =
        (void *)vkGetInstanceProcAddr(instance, "vkSetDebugUtilsObjectNameEXT");
    OK(name(device, NEW(VkDebugUtilsObjectNameInfoEXT, DEBUG_UTILS_OBJECT_NAME_INFO_EXT, NULL,
                        VK_OBJECT_TYPE_BUFFER, (uint64_t)buffer, text)));
    return buffer;
}

static void churn(void) { vkFreeMemory(device, memory_of(LEAKED / 2), NULL); }
#endif

static inline __attribute__((always_inline)) void load_input(void) {
    usleep(15000); // sleeps
}

static __attribute__((noinline)) void compute_input(void) {
    for (volatile int round = 0; round < 20000000; round++) continue; // spins
}

static int has(char **words, const char *word) {
    while (*words && strcmp(*words, word)) words++;
    return *words != NULL;
}

int main(int count, char **words) {
    open_gpu();
    for (int step = 0; step < STEPS; step++) {
        if (has(words, "sleep")) load_input(); // loads
        if (has(words, "spin")) compute_input();
        if (has(words, "leak")) allocate(LEAKED);
        churn();
        submit(3); // launches
        wait_for_gpu();
    }
#ifndef CL_VERSION_1_0
    if (has(words, "refused")) puts(memory_of((size_t)1 << 50) ? "granted" : "refused");
#endif
    return 0;
}

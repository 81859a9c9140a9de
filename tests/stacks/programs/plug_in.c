// Built twice, into libraries that differ only in the name of a function and get the same address.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

static __attribute__((noinline)) void NAME(cl_command_queue queue, cl_kernel kernel) {
    size_t one = 1;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 0, NULL, NULL);
}

void plug_in(cl_command_queue queue, cl_kernel kernel) { NAME(queue, kernel); }

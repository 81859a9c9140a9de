// Someone else's layer, which announces each blocking read.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdio.h>

static cl_icd_dispatch ours;
static const cl_icd_dispatch *next;

static cl_int announce(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                       void *to, cl_uint waits, const cl_event *list, cl_event *event) {
    puts("the user's layer saw a read");
    return next->clEnqueueReadBuffer(queue, buffer, blocking, offset, size, to, waits, list, event);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t capacity, void *value, size_t *size) {
    if (name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
    if (value) *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    if (size) *size = sizeof(cl_layer_api_version);
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint len, const cl_icd_dispatch *target, cl_uint *our_len, const cl_icd_dispatch **table) {
    next = target;
    ours.clEnqueueReadBuffer = announce;
    *our_len = sizeof ours / sizeof(void *);
    *table = &ours;
    return CL_SUCCESS;
}

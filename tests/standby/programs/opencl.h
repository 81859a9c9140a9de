// Each worker has a queue, and a number that its ticks count up.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

static cl_context context;
static cl_event gate;
static struct {
    cl_command_queue queue;
    cl_kernel kernel;
    cl_mem number;
    int expected;
} workers[WORKERS];

static void start_gpu(void) {
    const char *source = "kernel void tick(global int *number) { ++*number; }";
    cl_platform_id platform;
    cl_device_id device;
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    for (int i = 0; i < WORKERS; i++) {
        workers[i].queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
        workers[i].kernel = clCreateKernel(program, "tick", NULL);
        workers[i].number = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4, &(int){0}, NULL);
        OK(clSetKernelArg(workers[i].kernel, 0, sizeof(cl_mem), &workers[i].number));
    }
}

static void enqueue(int i, int count, cl_event *after) {
    size_t one = 1;
    for (workers[i].expected += count; count--;)
        OK(clEnqueueNDRangeKernel(workers[i].queue, workers[i].kernel, 1, NULL, &one, NULL, !!after,
                                  after, NULL));
}

static void launch(int i, int count) {
    int number;
    enqueue(i, count, NULL);
    OK(clEnqueueReadBuffer(workers[i].queue, workers[i].number, 1, 0, 4, &number, 0, NULL, NULL));
    OK(number != workers[i].expected);
}

static void again(int count) { abort(); }

// Launches ticks that cannot run until they are released.
static void hold(int count) {
    gate = clCreateUserEvent(context, NULL);
    enqueue(0, count, &gate);
    OK(clFlush(workers[0].queue));
}

static void release(void) {
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(workers[0].queue));
}

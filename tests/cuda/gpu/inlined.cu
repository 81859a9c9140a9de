// Calls that are inlined or not, in a graph, on two streams, and round cudaProfilerStart.
extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();

__device__ float gather(const float *values, unsigned at) {
    return __ldg(values + at * 2654435761u % (1 << 26)); // LINE gather
}

__device__ __noinline__ float iterate(float value) {
    for (int turn = 0; turn < 2000; turn++) value = value * value + 0.1f; // LINE iterate
    return value;
}

__global__ void through_inlined(const float *in, float *out) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
    float value = gather(in, at);
    out[at] = value + __shfl_down_sync(~0u, value, 1);
}

__global__ void through_call(const float *in, float *out) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
    out[at] = iterate(in[at]);
}

__global__ void naive_matmul(const float *a, float *out, int n) {
    int column = blockIdx.x * 32 + threadIdx.x, row = blockIdx.y * 8 + threadIdx.y;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * a[k * n + column]; // LINE product
    out[row * n + column] = sum;
}

__global__ void __launch_bounds__(1024, 2) crowded(const float *in, float *out, int turns) {
    float values[64];
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll
    for (int k = 0; k < 64; k++) values[k] = in[at + k];
    for (int turn = 0; turn < turns; turn++) {
#pragma unroll
        for (int k = 0; k < 64; k++) values[k] += values[(k + 7) % 64]; // LINE spill
    }
    out[at] = values[0];
}

__global__ void spin(long cycles) {
    for (long start = clock64(); clock64() - start < cycles;) continue;
}

int main() {
    float *in, *out;
    cudaMalloc(&in, 4 << 26), cudaMalloc(&out, 4 << 26), cudaMemset(in, 0, 4 << 26);
    cudaStream_t streams[2];
    for (auto &stream : streams) cudaStreamCreate(&stream);
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal);
    through_inlined<<<1 << 16, 256, 0, streams[0]>>>(in, out);
    cudaStreamEndCapture(streams[0], &graph);
    cudaGraphInstantiate(&executable, graph);
    for (int turn = 0; turn < 10; turn++) cudaGraphLaunch(executable, streams[0]);
    cudaDeviceSynchronize();
    cudaProfilerStart();
    for (int turn = 0; turn < 10; turn++) through_call<<<1 << 14, 256>>>(in, out);
    cudaDeviceSynchronize();
    cudaProfilerStop();
    for (int turn = 0; turn < 10; turn++)
        naive_matmul<<<dim3(64, 256), dim3(32, 8)>>>(in, out, 2048);
    for (int turn = 0; turn < 10; turn++) crowded<<<1 << 10, 1024>>>(in, out, 20);
    cudaDeviceSynchronize();
    for (auto stream : streams) spin<<<1, 1, 0, stream>>>(40000000);
    // The context ends before the process does.
    return cudaDeviceSynchronize() || cudaDeviceReset();
}

// Work that keeps the GPU busy, for the cost of --lines.
#include <chrono>
#include <cstdio>

__global__ void copy(const float4 *in, float4 *out) {
    size_t at = blockIdx.x * 256ull + threadIdx.x;
    out[at] = in[at];
}

__global__ void compute(float *out, int turns) {
    float value = threadIdx.x;
    for (int turn = 0; turn < turns; turn++) value = value * 0.999f + 0.1f;
    out[blockIdx.x * 256 + threadIdx.x] = value;
}

template <class Launch> void measure(const char *name, int launches, Launch launch) {
    launch(), cudaDeviceSynchronize();
    auto start = std::chrono::steady_clock::now();
    for (int turn = 0; turn < launches; turn++) launch();
    cudaDeviceSynchronize();
    std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    printf("%s %.2f ms\n", name, time.count());
}

int main() {
    float4 *in, *out;
    cudaMalloc(&in, 1 << 28), cudaMalloc(&out, 1 << 28);
    measure("long copies", 1500, [&] { copy<<<1 << 16, 256>>>(in, out); });
    measure("long arithmetic", 250, [&] { compute<<<1 << 14, 256>>>(&out->x, 8000); });
    measure("short arithmetic", 8000, [&] { compute<<<1 << 11, 256>>>(&out->x, 2000); });
    return cudaDeviceSynchronize();
}

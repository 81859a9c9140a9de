// Moments at which sampling must not disturb the program. The argument picks one.
#include <chrono>
#include <cstring>
#include <unistd.h>

__global__ void spin(long cycles) {
    for (long start = clock64(); clock64() - start < cycles;) continue;
}

// For two seconds, streams are captured for most of the time. It fails if any capture does.
int captures() {
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    auto end = std::chrono::steady_clock::now() + std::chrono::seconds(2);
    while (std::chrono::steady_clock::now() < end) {
        cudaGraph_t graph;
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
        spin<<<1, 1, 0, stream>>>(1000), usleep(30000);
        if (cudaStreamEndCapture(stream, &graph)) return 1;
        spin<<<1, 128, 0, stream>>>(40000000);
        cudaStreamSynchronize(stream), usleep(10000);
    }
    return 0;
}

int main(int, char **arguments) {
    if (!strcmp(arguments[1], "captures")) return captures();
    // It ends while a kernel of about six seconds runs.
    spin<<<1, 128>>>(12000000000), usleep(300000);
}

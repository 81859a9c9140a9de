RWStructuredBuffer<uint> words : register(u0);

[numthreads(64, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {
    float f = id.x;
    f = sin(f) + exp(-abs(f)) + log(abs(f) + 2.0) + cos(f); // hot
    words[id.x] = uint(1000.0 * abs(f));
}

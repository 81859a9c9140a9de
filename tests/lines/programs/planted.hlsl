RWStructuredBuffer<uint> words : register(u0);
struct Push { uint n; };
[[vk::push_constant]] ConstantBuffer<Push> push;

[numthreads(64, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {
    float f = id.x;
    for (uint i = 0; i < push.n; i++)
        f = sin(f) + exp(-abs(f)) + log(abs(f) + 2.0); // hot
    words[id.x] = uint(1000.0 * f);
}

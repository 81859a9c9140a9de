RWStructuredBuffer<float> heights;
uniform uint octaves;
uniform bool sorted;

[shader("compute")]
[numthreads(64, 1, 1)]
void fall(uint3 id: SV_DispatchThreadID) {
    heights[id.x] -= 0.01;
}

[shader("compute")]
[numthreads(64, 1, 1)]
void swirl(uint3 id: SV_DispatchThreadID) {
    float height = heights[id.x];
    bool in_wind = sorted ? id.x < 8192 : id.x % 8 == 0;
    if (in_wind) {
        for (uint i = 1; i <= octaves; i++)
            height += sin(height * i) * cos(height + i) / i;
    }
    heights[id.x] = clamp(height, -10.0, 10.0);
}

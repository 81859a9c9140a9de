/* A Windows program with known counts: `direct3d.exe 12` or `direct3d.exe 11`. It has no window.
 *
 * Each of its 5 rounds has 2 copies of 1 MiB, and under Direct3D 12 also 3 dispatches of 7 workgroups. */
#define COBJMACROS
#define INITGUID
#include <d3d11.h>
#include <d3d12.h>
#include <d3dcompiler.h>
#include <stdio.h>

#define CHECK(call) \
    if (FAILED(call)) return printf("failed: %s\n", #call), 1

enum { ROUNDS = 5, COPIES = 2, DISPATCHES = 3, BYTES = 1 << 20 };

static HRESULT buffer(ID3D12Device *device, D3D12_HEAP_TYPE heap, D3D12_RESOURCE_STATES state,
                      ID3D12Resource **made) {
    D3D12_RESOURCE_DESC description = {.Dimension = D3D12_RESOURCE_DIMENSION_BUFFER,
                                       .Width = BYTES,
                                       .Height = 1,
                                       .DepthOrArraySize = 1,
                                       .MipLevels = 1,
                                       .SampleDesc.Count = 1,
                                       .Layout = D3D12_TEXTURE_LAYOUT_ROW_MAJOR};
    return ID3D12Device_CreateCommittedResource(device, &(D3D12_HEAP_PROPERTIES){.Type = heap}, 0,
                                                &description, state, NULL, &IID_ID3D12Resource,
                                                (void **)made);
}

static int twelve(void) {
    static const char source[] = "[numthreads(64, 1, 1)] void main() {}";
    ID3D12Device *device;
    ID3D12CommandQueue *queue;
    ID3D12CommandAllocator *allocator;
    ID3D12GraphicsCommandList *list;
    ID3D12Fence *fence;
    ID3D12Resource *from, *to;
    ID3D12PipelineState *pipeline;
    ID3DBlob *code, *root;
    D3D12_COMPUTE_PIPELINE_STATE_DESC state = {0};
    CHECK(D3D12CreateDevice(NULL, D3D_FEATURE_LEVEL_11_0, &IID_ID3D12Device, (void **)&device));
    CHECK(ID3D12Device_CreateCommandQueue(device, &(D3D12_COMMAND_QUEUE_DESC){0},
                                          &IID_ID3D12CommandQueue, (void **)&queue));
    CHECK(ID3D12Device_CreateCommandAllocator(device, 0, &IID_ID3D12CommandAllocator,
                                              (void **)&allocator));
    CHECK(ID3D12Device_CreateFence(device, 0, 0, &IID_ID3D12Fence, (void **)&fence));
    CHECK(buffer(device, D3D12_HEAP_TYPE_UPLOAD, D3D12_RESOURCE_STATE_GENERIC_READ, &from));
    CHECK(buffer(device, D3D12_HEAP_TYPE_DEFAULT, D3D12_RESOURCE_STATE_COPY_DEST, &to));
    CHECK(D3DCompile(source, sizeof source - 1, NULL, NULL, NULL, "main", "cs_5_0", 0, 0, &code,
                     NULL));
    CHECK(D3D12SerializeRootSignature(&(D3D12_ROOT_SIGNATURE_DESC){0}, D3D_ROOT_SIGNATURE_VERSION_1,
                                      &root, NULL));
    CHECK(ID3D12Device_CreateRootSignature(device, 0, ID3D10Blob_GetBufferPointer(root),
                                           ID3D10Blob_GetBufferSize(root), &IID_ID3D12RootSignature,
                                           (void **)&state.pRootSignature));
    state.CS =
        (D3D12_SHADER_BYTECODE){ID3D10Blob_GetBufferPointer(code), ID3D10Blob_GetBufferSize(code)};
    CHECK(ID3D12Device_CreateComputePipelineState(device, &state, &IID_ID3D12PipelineState,
                                                  (void **)&pipeline));
    CHECK(ID3D12Device_CreateCommandList(device, 0, 0, allocator, pipeline,
                                         &IID_ID3D12GraphicsCommandList, (void **)&list));
    ID3D12GraphicsCommandList_SetComputeRootSignature(list, state.pRootSignature);
    for (int i = 0; i < COPIES; i++)
        ID3D12GraphicsCommandList_CopyBufferRegion(list, to, 0, from, 0, BYTES);
    for (int i = 0; i < DISPATCHES; i++) ID3D12GraphicsCommandList_Dispatch(list, 7, 1, 1);
    CHECK(ID3D12GraphicsCommandList_Close(list));
    for (int round = 1; round <= ROUNDS; round++) {
        ID3D12CommandQueue_ExecuteCommandLists(queue, 1, (ID3D12CommandList **)&list);
        CHECK(ID3D12CommandQueue_Signal(queue, fence, round));
        while (ID3D12Fence_GetCompletedValue(fence) < round) Sleep(1);
    }
    return 0;
}

static int eleven(void) {
    ID3D11Device *device;
    ID3D11DeviceContext *context;
    ID3D11Resource *buffers[2];
    ID3D11Query *done;
    CHECK(D3D11CreateDevice(NULL, D3D_DRIVER_TYPE_HARDWARE, NULL, 0, NULL, 0, D3D11_SDK_VERSION,
                            &device, NULL, &context));
    D3D11_BUFFER_DESC description = {BYTES, D3D11_USAGE_DEFAULT, D3D11_BIND_VERTEX_BUFFER};
    for (int i = 0; i < 2; i++)
        CHECK(ID3D11Device_CreateBuffer(device, &description, NULL, (ID3D11Buffer **)&buffers[i]));
    CHECK(ID3D11Device_CreateQuery(device, &(D3D11_QUERY_DESC){D3D11_QUERY_EVENT}, &done));
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < COPIES; i++)
            ID3D11DeviceContext_CopyResource(context, buffers[i], buffers[1 - i]);
        ID3D11DeviceContext_End(context, (ID3D11Asynchronous *)done);
        while (ID3D11DeviceContext_GetData(context, (ID3D11Asynchronous *)done, NULL, 0, 0) ==
               S_FALSE)
            Sleep(1);
    }
    return 0;
}

int main(int count, char **arguments) {
    return count > 1 && atoi(arguments[1]) == 11 ? eleven() : twelve();
}

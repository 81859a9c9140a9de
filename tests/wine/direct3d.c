/* A Windows program with known counts: `direct3d.exe VERSION`, from 9 to 12. Each of its 5 rounds has:
 *
 * - from 10 on, 2 copies of 1 MiB;
 * - up to 11, 4 draws of a triangle and a present. Under 9 and 11 a marker is round the draws;
 * - under 12, 3 dispatches of 7 workgroups. */
#define COBJMACROS
#define INITGUID
#include <d3d11_1.h>
#include <d3d12.h>
#include <d3d9.h>
#include <d3dcompiler.h>
#include <stdio.h>

#define CHECK(call) \
    if (FAILED(call)) return printf("failed: %s\n", #call), 1
#define BYTECODE(blob) ID3D10Blob_GetBufferPointer(blob), ID3D10Blob_GetBufferSize(blob)

enum { ROUNDS = 5, COPIES = 2, DISPATCHES = 3, DRAWS = 4, BYTES = 1 << 20 };
enum { WIDTH = 320, HEIGHT = 240 };

static const float TRIANGLE[3][3] = {{-1, -1}, {0, 1}, {1, -1}};
static const UINT STRIDE = sizeof TRIANGLE[0];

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
    CHECK(device->lpVtbl->CreateRootSignature(device, 0, BYTECODE(root), &IID_ID3D12RootSignature,
                                              (void **)&state.pRootSignature));
    state.CS = (D3D12_SHADER_BYTECODE){BYTECODE(code)};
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

static HWND window(void) {
    return CreateWindowA("static", "direct3d", WS_POPUP | WS_VISIBLE, 0, 0, WIDTH, HEIGHT, NULL,
                         NULL, NULL, NULL);
}

static DXGI_SWAP_CHAIN_DESC swap_chain(void) {
    return (DXGI_SWAP_CHAIN_DESC){
        .BufferDesc = {.Width = WIDTH, .Height = HEIGHT, .Format = DXGI_FORMAT_R8G8B8A8_UNORM},
        .SampleDesc.Count = 1,
        .BufferUsage = DXGI_USAGE_RENDER_TARGET_OUTPUT,
        .BufferCount = 1,
        .OutputWindow = window(),
        .Windowed = TRUE};
}

static HRESULT shaders(ID3DBlob **vertex, ID3DBlob **pixel) {
    static const char source[] = "float4 vertex(float4 at : POSITION) : SV_POSITION { return at; }"
                                 "float4 pixel() : SV_TARGET { return float4(1, 0, 0, 1); }";
    HRESULT result = D3DCompile(source, sizeof source - 1, NULL, NULL, NULL, "vertex", "vs_4_0", 0,
                                0, vertex, NULL);
    if (FAILED(result)) return result;
    return D3DCompile(source, sizeof source - 1, NULL, NULL, NULL, "pixel", "ps_4_0", 0, 0, pixel,
                      NULL);
}

static int eleven(void) {
    ID3D11Device *device;
    ID3D11DeviceContext *context;
    ID3DUserDefinedAnnotation *markers;
    IDXGISwapChain *chain;
    ID3D11Resource *buffers[2], *screen;
    ID3D11Buffer *vertices;
    ID3D11RenderTargetView *target;
    ID3D11VertexShader *vertex;
    ID3D11PixelShader *pixel;
    ID3D11InputLayout *layout;
    ID3D11Asynchronous *done;
    ID3DBlob *code[2];
    DXGI_SWAP_CHAIN_DESC window = swap_chain();
    CHECK(D3D11CreateDeviceAndSwapChain(NULL, D3D_DRIVER_TYPE_HARDWARE, NULL, 0, NULL, 0,
                                        D3D11_SDK_VERSION, &window, &chain, &device, NULL,
                                        &context));
    CHECK(ID3D11DeviceContext_QueryInterface(context, &IID_ID3DUserDefinedAnnotation,
                                             (void **)&markers));
    D3D11_BUFFER_DESC description = {BYTES, D3D11_USAGE_DEFAULT, D3D11_BIND_VERTEX_BUFFER};
    for (int i = 0; i < 2; i++)
        CHECK(ID3D11Device_CreateBuffer(device, &description, NULL, (ID3D11Buffer **)&buffers[i]));
    description.ByteWidth = sizeof TRIANGLE;
    CHECK(ID3D11Device_CreateBuffer(device, &description, &(D3D11_SUBRESOURCE_DATA){TRIANGLE},
                                    &vertices));
    CHECK(IDXGISwapChain_GetBuffer(chain, 0, &IID_ID3D11Resource, (void **)&screen));
    CHECK(ID3D11Device_CreateRenderTargetView(device, screen, NULL, &target));
    CHECK(shaders(&code[0], &code[1]));
    CHECK(device->lpVtbl->CreateVertexShader(device, BYTECODE(code[0]), NULL, &vertex));
    CHECK(device->lpVtbl->CreatePixelShader(device, BYTECODE(code[1]), NULL, &pixel));
    D3D11_INPUT_ELEMENT_DESC position = {"POSITION", 0, DXGI_FORMAT_R32G32B32_FLOAT};
    CHECK(device->lpVtbl->CreateInputLayout(device, &position, 1, BYTECODE(code[0]), &layout));
    CHECK(ID3D11Resource_SetPrivateData(screen, &WKPDID_D3DDebugObjectName, 6, "screen"));
    CHECK(ID3D11Device_CreateQuery(device, &(D3D11_QUERY_DESC){D3D11_QUERY_EVENT},
                                   (ID3D11Query **)&done));
    ID3D11DeviceContext_IASetInputLayout(context, layout);
    ID3D11DeviceContext_IASetPrimitiveTopology(context, D3D11_PRIMITIVE_TOPOLOGY_TRIANGLELIST);
    ID3D11DeviceContext_IASetVertexBuffers(context, 0, 1, &vertices, &STRIDE, &(UINT){0});
    ID3D11DeviceContext_VSSetShader(context, vertex, NULL, 0);
    ID3D11DeviceContext_PSSetShader(context, pixel, NULL, 0);
    D3D11_VIEWPORT viewport = {0, 0, WIDTH, HEIGHT, 0, 1};
    ID3D11DeviceContext_RSSetViewports(context, 1, &viewport);
    ID3D11DeviceContext_OMSetRenderTargets(context, 1, &target, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < COPIES; i++)
            ID3D11DeviceContext_CopyResource(context, buffers[i], buffers[1 - i]);
        ID3DUserDefinedAnnotation_BeginEvent(markers, L"scene");
        for (int i = 0; i < DRAWS; i++) ID3D11DeviceContext_Draw(context, 3, 0);
        ID3DUserDefinedAnnotation_EndEvent(markers);
        CHECK(IDXGISwapChain_Present(chain, 0, 0));
        ID3D11DeviceContext_End(context, done);
        while (ID3D11DeviceContext_GetData(context, done, NULL, 0, 0) == S_FALSE) Sleep(1);
    }
    IDXGISwapChain_Release(chain);
    return 0;
}

static int ten(void) {
    ID3D10Device *device;
    IDXGISwapChain *chain;
    ID3D10Resource *buffers[2], *screen;
    ID3D10Buffer *vertices;
    ID3D10RenderTargetView *target;
    ID3D10VertexShader *vertex;
    ID3D10PixelShader *pixel;
    ID3D10InputLayout *layout;
    ID3D10Query *done;
    ID3DBlob *code[2];
    DXGI_SWAP_CHAIN_DESC window = swap_chain();
    CHECK(D3D10CreateDeviceAndSwapChain(NULL, D3D10_DRIVER_TYPE_HARDWARE, NULL, 0,
                                        D3D10_SDK_VERSION, &window, &chain, &device));
    D3D10_BUFFER_DESC description = {BYTES, D3D10_USAGE_DEFAULT, D3D10_BIND_VERTEX_BUFFER};
    for (int i = 0; i < 2; i++)
        CHECK(ID3D10Device_CreateBuffer(device, &description, NULL, (ID3D10Buffer **)&buffers[i]));
    description.ByteWidth = sizeof TRIANGLE;
    CHECK(ID3D10Device_CreateBuffer(device, &description, &(D3D10_SUBRESOURCE_DATA){TRIANGLE},
                                    &vertices));
    CHECK(IDXGISwapChain_GetBuffer(chain, 0, &IID_ID3D10Resource, (void **)&screen));
    CHECK(ID3D10Device_CreateRenderTargetView(device, screen, NULL, &target));
    CHECK(shaders(&code[0], &code[1]));
    CHECK(device->lpVtbl->CreateVertexShader(device, BYTECODE(code[0]), &vertex));
    CHECK(device->lpVtbl->CreatePixelShader(device, BYTECODE(code[1]), &pixel));
    D3D10_INPUT_ELEMENT_DESC position = {"POSITION", 0, DXGI_FORMAT_R32G32B32_FLOAT};
    CHECK(device->lpVtbl->CreateInputLayout(device, &position, 1, BYTECODE(code[0]), &layout));
    CHECK(ID3D10Device_CreateQuery(device, &(D3D10_QUERY_DESC){D3D10_QUERY_EVENT}, &done));
    ID3D10Device_IASetInputLayout(device, layout);
    ID3D10Device_IASetPrimitiveTopology(device, D3D10_PRIMITIVE_TOPOLOGY_TRIANGLELIST);
    ID3D10Device_IASetVertexBuffers(device, 0, 1, &vertices, &STRIDE, &(UINT){0});
    ID3D10Device_VSSetShader(device, vertex);
    ID3D10Device_PSSetShader(device, pixel);
    D3D10_VIEWPORT viewport = {0, 0, WIDTH, HEIGHT, 0, 1};
    ID3D10Device_RSSetViewports(device, 1, &viewport);
    ID3D10Device_OMSetRenderTargets(device, 1, &target, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < COPIES; i++)
            ID3D10Device_CopyResource(device, buffers[i], buffers[1 - i]);
        for (int i = 0; i < DRAWS; i++) ID3D10Device_Draw(device, 3, 0);
        CHECK(IDXGISwapChain_Present(chain, 0, 0));
        ID3D10Query_End(done);
        while (ID3D10Query_GetData(done, NULL, 0, 0) == S_FALSE) Sleep(1);
    }
    IDXGISwapChain_Release(chain);
    return 0;
}

static int nine(void) {
    IDirect3D9 *library = Direct3DCreate9(D3D_SDK_VERSION);
    IDirect3DDevice9 *device;
    IDirect3DQuery9 *done;
    D3DPRESENT_PARAMETERS parameters = {.SwapEffect = D3DSWAPEFFECT_DISCARD,
                                        .Windowed = TRUE,
                                        .PresentationInterval = D3DPRESENT_INTERVAL_IMMEDIATE};
    CHECK(library ? S_OK : E_FAIL);
    CHECK(IDirect3D9_CreateDevice(library, 0, D3DDEVTYPE_HAL, window(),
                                  D3DCREATE_HARDWARE_VERTEXPROCESSING, &parameters, &device));
    CHECK(IDirect3DDevice9_CreateQuery(device, D3DQUERYTYPE_EVENT, &done));
    CHECK(IDirect3DDevice9_SetFVF(device, D3DFVF_XYZ));
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(IDirect3DDevice9_BeginScene(device));
        D3DPERF_BeginEvent(0, L"scene");
        for (int i = 0; i < DRAWS; i++)
            CHECK(
                IDirect3DDevice9_DrawPrimitiveUP(device, D3DPT_TRIANGLELIST, 1, TRIANGLE, STRIDE));
        D3DPERF_EndEvent();
        CHECK(IDirect3DDevice9_EndScene(device));
        CHECK(IDirect3DDevice9_Present(device, NULL, NULL, NULL, NULL));
        CHECK(IDirect3DQuery9_Issue(done, D3DISSUE_END));
        while (IDirect3DQuery9_GetData(done, NULL, 0, D3DGETDATA_FLUSH) == S_FALSE) Sleep(1);
    }
    IDirect3DQuery9_Release(done);
    IDirect3DDevice9_Release(device);
    return 0;
}

int main(int count, char **arguments) {
    static int (*const versions[])(void) = {nine, ten, eleven, twelve};
    int version = count > 1 ? atoi(arguments[1]) : 0;
    if (version < 9 || version > 12) return puts("usage: direct3d.exe 9|10|11|12"), 2;
    return versions[version - 9]();
}

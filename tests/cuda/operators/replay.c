// Makes the NVTX calls that a real library was seen to make, from a file with a line for each:
//   schema DOMAIN id ID size BYTES |FLAGS TYPE OFFSET NAME |...
//   push DOMAIN [NAME] payload SCHEMA HEX      (the payload is optional)
//   pop DOMAIN payload SCHEMA HEX              (likewise)
//   launch NANOSECONDS KERNEL
#define _GNU_SOURCE
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t read_payload(const char *line, nvtxPayloadData_t *payload) {
    static unsigned char bytes[256];
    int used;
    if (!(line = strstr(line, " payload "))) return 0;
    *payload = (nvtxPayloadData_t){.payload = bytes};
    sscanf(line, " payload %lu %n", &payload->schemaId, &used);
    while (sscanf(line + used + 2 * payload->size, "%2hhx", &bytes[payload->size]) == 1)
        payload->size++;
    return 1;
}

static void register_schema(nvtxDomainHandle_t domain, char *line) {
    nvtxPayloadSchemaEntry_t entries[16] = {0};
    nvtxPayloadSchemaAttr_t schema = {
        .fieldMask = 0x174, .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = entries};
    sscanf(strsep(&line, "|"), "%*s %*s id %lu size %zu", &schema.schemaId,
           &schema.payloadStaticSize);
    for (char *text; (text = strsep(&line, "|"));) {
        nvtxPayloadSchemaEntry_t *entry = &entries[schema.numEntries++];
        int used;
        sscanf(text, "%lu %lu %lu %n", &entry->flags, &entry->type, &entry->offset, &used);
        if (line) line[-2] = 0;
        entry->name = text + used;
    }
    nvtxPayloadSchemaRegister(domain, &schema);
}

void replay_line(const char *text) {
    char line[1024], verb[16], word[32];
    int used;
    snprintf(line, sizeof line, "%.*s", (int)strcspn(text, "\n"), text);
    if (line[0] == '#' || sscanf(line, "%15s %31s %n", verb, word, &used) < 2) return;
    if (!strcmp(verb, "launch")) {
        void *cupti = dlopen("libcupti.so.13", RTLD_NOW | RTLD_NOLOAD);
        ((void (*)(const char *, uint64_t))dlsym(cupti, "stand_in_launch"))(strdup(line + used),
                                                                            atol(word));
        return;
    }
    nvtxDomainHandle_t domain = nvtxDomainCreateA(word);
    nvtxPayloadData_t payload;
    size_t payloads = read_payload(line, &payload);
    if (!strcmp(verb, "schema")) {
        register_schema(domain, line);
    } else if (!strcmp(verb, "pop")) {
        payloads ? nvtxRangePopPayload(domain, &payload, 1) : nvtxDomainRangePop(domain);
    } else {
        *strrchr(line, ']') = 0;
        nvtxEventAttributes_t attributes = {.version = NVTX_VERSION,
                                            .size = sizeof attributes,
                                            .payloadType = payloads ? NVTX_PAYLOAD_TYPE_EXT : 0,
                                            .reserved0 = payloads,
                                            .payload.ullValue = (uintptr_t)&payload,
                                            .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                            .message.registered =
                                                nvtxDomainRegisterStringA(domain, line + used + 1)};
        nvtxDomainRangePushEx(domain, &attributes);
    }
}

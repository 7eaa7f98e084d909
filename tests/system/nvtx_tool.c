/* A tool that NVTX loads through NVTX_INJECTION64_PATH. It appends "<NAME" for each range that
 * begins, and ">" for each that ends, to the file that NVTX_TOOL_LOG names. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((visibility("default"))) int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t find);

static int note(const char *sign, const char *name)
{
    const char *path = getenv("NVTX_TOOL_LOG");
    FILE *log = path != NULL ? fopen(path, "ae") : NULL;
    if (log != NULL) {
        fprintf(log, "%s%s", sign, name);
        fclose(log);
    }
    return 0;
}

static int push(const char *name)
{
    return note("<", name);
}

static int pop(void)
{
    return note(">", "");
}

/* NOLINTNEXTLINE(readability-identifier-naming): NVTX looks for this name. */
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t find)
{
    const NvtxExportTableCallbacks *callbacks = find(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size)) {
        return 0;
    }
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    return 1;
}

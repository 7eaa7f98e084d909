/* The CUDA driver, opened at run time and never closed.
 *
 * Each entry point is bound by the name and type of one ABI version, which every driver from CUDA
 * 12.0 on exports, so the toolkit that built this does not matter. */
#pragma once

#include "common/base/status.h"

#include <cuda.h>
#include <cudaTypedefs.h>

#include <stdbool.h>

/* The member of `struct driver`, the exported symbol, and its type. */
#define DRIVER_ENTRY_POINTS(X) \
    X(error_name, cuGetErrorName, PFN_cuGetErrorName_v6000) \
    X(error_text, cuGetErrorString, PFN_cuGetErrorString_v6000) \
    X(init, cuInit, PFN_cuInit_v2000) \
    X(version, cuDriverGetVersion, PFN_cuDriverGetVersion_v2020) \
    X(device_count, cuDeviceGetCount, PFN_cuDeviceGetCount_v2000) \
    X(device_get, cuDeviceGet, PFN_cuDeviceGet_v2000) \
    X(device_name, cuDeviceGetName, PFN_cuDeviceGetName_v2000) \
    X(device_memory_size, cuDeviceTotalMem_v2, PFN_cuDeviceTotalMem_v3020) \
    X(device_bus_id, cuDeviceGetPCIBusId, PFN_cuDeviceGetPCIBusId_v4010) \
    X(device_uuid, cuDeviceGetUuid_v2, PFN_cuDeviceGetUuid_v11040) \
    X(device_board_uuid, cuDeviceGetUuid, PFN_cuDeviceGetUuid_v11040) \
    X(device_attribute, cuDeviceGetAttribute, PFN_cuDeviceGetAttribute_v2000) \
    X(context_device, cuCtxGetDevice, PFN_cuCtxGetDevice_v2000) \
    X(context_retain, cuDevicePrimaryCtxRetain, PFN_cuDevicePrimaryCtxRetain_v7000) \
    X(context_release, cuDevicePrimaryCtxRelease_v2, PFN_cuDevicePrimaryCtxRelease_v11000) \
    X(context_push, cuCtxPushCurrent_v2, PFN_cuCtxPushCurrent_v4000) \
    X(context_pop, cuCtxPopCurrent_v2, PFN_cuCtxPopCurrent_v4000) \
    X(context_state, cuDevicePrimaryCtxGetState, PFN_cuDevicePrimaryCtxGetState_v7000) \
    X(context_get, cuCtxGetCurrent, PFN_cuCtxGetCurrent_v4000) \
    X(context_set, cuCtxSetCurrent, PFN_cuCtxSetCurrent_v4000) \
    X(context_wait, cuCtxSynchronize, PFN_cuCtxSynchronize_v2000) \
    X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, \
      PFN_cuThreadExchangeStreamCaptureMode_v10010) \
    X(memory_allocate, cuMemAlloc_v2, PFN_cuMemAlloc_v3020) \
    X(memory_free, cuMemFree_v2, PFN_cuMemFree_v3020) \
    X(managed_allocate, cuMemAllocManaged, PFN_cuMemAllocManaged_v6000) \
    X(pin, cuMemHostRegister_v2, PFN_cuMemHostRegister_v6050) \
    X(unpin, cuMemHostUnregister, PFN_cuMemHostUnregister_v4000) \
    X(pointer_attributes, cuPointerGetAttributes, PFN_cuPointerGetAttributes_v7000) \
    X(ipc_export, cuIpcGetMemHandle, PFN_cuIpcGetMemHandle_v4010) \
    X(ipc_open, cuIpcOpenMemHandle_v2, PFN_cuIpcOpenMemHandle_v11000) \
    X(ipc_close, cuIpcCloseMemHandle, PFN_cuIpcCloseMemHandle_v4010) \
    X(copy, cuMemcpyAsync, PFN_cuMemcpyAsync_v4000) \
    X(module_load, cuModuleLoadData, PFN_cuModuleLoadData_v2000) \
    X(module_unload, cuModuleUnload, PFN_cuModuleUnload_v2000) \
    X(module_function, cuModuleGetFunction, PFN_cuModuleGetFunction_v2000) \
    X(function_attribute, cuFuncGetAttribute, PFN_cuFuncGetAttribute_v2020) \
    X(function_set_attribute, cuFuncSetAttribute, PFN_cuFuncSetAttribute_v9000) \
    X(launch, cuLaunchKernel, PFN_cuLaunchKernel_v4000) \
    X(stream_create, cuStreamCreate, PFN_cuStreamCreate_v2000) \
    X(stream_destroy, cuStreamDestroy_v2, PFN_cuStreamDestroy_v4000) \
    X(stream_wait, cuStreamSynchronize, PFN_cuStreamSynchronize_v2000) \
    X(stream_query, cuStreamQuery, PFN_cuStreamQuery_v2000) \
    X(stream_wait_event, cuStreamWaitEvent, PFN_cuStreamWaitEvent_v3020) \
    X(capture_begin, cuStreamBeginCapture_v2, PFN_cuStreamBeginCapture_v10010) \
    X(capture_status, cuStreamIsCapturing, PFN_cuStreamIsCapturing_v10000) \
    X(capture_end, cuStreamEndCapture, PFN_cuStreamEndCapture_v10000) \
    X(graph_destroy, cuGraphDestroy, PFN_cuGraphDestroy_v10000) \
    X(graph_instantiate, cuGraphInstantiateWithFlags, PFN_cuGraphInstantiateWithFlags_v11040) \
    X(executable_launch, cuGraphLaunch, PFN_cuGraphLaunch_v10000) \
    X(executable_destroy, cuGraphExecDestroy, PFN_cuGraphExecDestroy_v10000) \
    X(event_create, cuEventCreate, PFN_cuEventCreate_v2000) \
    X(event_destroy, cuEventDestroy_v2, PFN_cuEventDestroy_v4000) \
    X(event_record, cuEventRecord, PFN_cuEventRecord_v2000) \
    X(event_query, cuEventQuery, PFN_cuEventQuery_v2000)

#define DRIVER_MEMBER(member, symbol, type) type member;
struct driver {
    DRIVER_ENTRY_POINTS(DRIVER_MEMBER)
    /* These are cuCtxRecordEvent and cuCtxWaitEvent. Before CUDA 12.5 both are NULL. */
    CUresult (*context_record_event)(CUcontext context, CUevent event);
    CUresult (*context_wait_event)(CUcontext context, CUevent event);
};

/* This table is filled once the library is open. Until then every member is NULL. */
extern struct driver cuda_driver;

/* Opens and initialises the driver. Any thread may call it, any number of times. After a failure
 * `*absent` tells a machine without a driver or a visible GPU from one whose driver is broken. */
cc_status driver_start(bool *absent);

/* Sets the message to `call` with the driver's name and text for `result`. */
cc_status driver_failure(CUresult result, const char *call);

static inline cc_status driver_check(CUresult result, const char *call)
{
    return result == CUDA_SUCCESS ? CC_OK : driver_failure(result, call);
}

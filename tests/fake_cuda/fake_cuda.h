/* A test double of the CUDA driver, tests/fake_cuda/libcuda.so.1, and how tests use it. Link
 * `fake_cuda_support`.
 *
 * It is strict, so that it catches what a GPU would:
 * - Each stream is a thread. Copies and kernels (see fake_cuda_twin.h) run later, on that thread.
 *   As with the driver, a copy into pageable memory or within the host waits for its stream, a copy
 *   from pageable memory reads it at once, and freeing or unmapping waits for the context's work.
 * - The CPU cannot read a device address. Copies and kernels are checked against the allocations.
 * - Fresh memory holds FAKE_CUDA_POISON, and memory runs out.
 * - Calls fail without a current context, with a stale handle, or after a fork.
 * - A fault on a stream is sticky: every later call in that context returns it.
 * - A copy from another process's memory, by CUDA IPC, reads it at once, and fails if it is gone.
 * - A stream that is being captured runs nothing. Each launch of its graph runs the kernels with
 *   the parameters that they had, and reads anew what a copy points to, even in pageable memory.
 * UCX is shown no GPU. The default stream does not wait for other streams.
 *
 * Read by cuInit:
 *   FAKE_CUDA_GPUS        A count (1 if unset), or the GPUs in the driver's order, parted by `;`,
 *                         each a list such as `name=Big,pci=0000:3b:00.0,memory=64M`. The keys:
 *                           name       FAKE_CUDA_NAME
 *                           uuid       fake_cuda_uuid(index)
 *                           pci        0000:1a:00.0, 0000:1b:00.0, ...
 *                           memory     FAKE_CUDA_MEMORY; bytes, or with K, M or G
 *                           instances  0; else it is in MIG mode, and they divide its memory
 *   CUDA_VISIBLE_DEVICES  Indices, or UUIDs and their prefixes, or MIG ids (`MIG-UUID` and
 *                         `MIG-GPU-UUID/INSTANCE/0`), up to the first bad entry. A repeated entry
 *                         fails cuInit. If any is a MIG instance, the first such is all there is.
 *   CUDA_DEVICE_ORDER     `PCI_BUS_ID` sorts the GPUs first.
 *
 * Read when needed:
 *   FAKE_CUDA_STATE       A folder. Processes that share it share the GPUs' memory, make their
 *                         contexts one at a time, and appear in fake_cuda_holders().
 *   FAKE_CUDA_GATE        Rules whose value is a gate to wait at (see test_gate.h).
 *   FAKE_CUDA_DELAY       Rules whose value is milliseconds to sleep.
 *   FAKE_CUDA_FAIL        Rules whose value is a CUresult, by number or name.
 *
 * Rules are parted by commas, and read `STEP[#N][@GPU]=VALUE`. STEP is a call without its version,
 * such as `cuMemAlloc`; `context`, the making of one, in its turn; or `copy` or `kernel`, as they
 * run on their stream, where a failure is a fault. `#N` picks the Nth in each process, from 1.
 * `@GPU` picks the processes whose first visible GPU has that index in FAKE_CUDA_GPUS.
 *
 *   FAKE_CUDA_FAIL=cuInit=CUDA_ERROR_SYSTEM_DRIVER_MISMATCH    FAKE_CUDA_FAIL=kernel#3=700
 *   FAKE_CUDA_DELAY=context=200                                FAKE_CUDA_GATE=cuInit@1=/a/gate
 */
#pragma once

#include "tests/fake_cuda/fake_cuda_ledger.h"
#include "tests/fake_cuda/test_gate.h"

#include <stdbool.h>
#include <stdio.h>

#define FAKE_CUDA_NAME "Fake GPU"
#define FAKE_CUDA_MEMORY ((size_t)4 << 30)
enum { FAKE_CUDA_POISON = 0xa5, FAKE_CUDA_DRIVER_VERSION = 12000 };

/* Returns false in a build without CUDA. */
bool fake_cuda_is_built(void);

/* Makes the double the driver of this process and of those it starts, with `gpus` as FAKE_CUDA_GPUS
 * and all of them visible. Its state goes in the working folder. Call it inside a test. */
void fake_cuda_use(const char *gpus);

/* Stores up to `capacity` of the live contexts, in all processes, and returns how many there are.
 */
size_t fake_cuda_holders(struct fake_cuda_holder *holders, size_t capacity);

struct fake_cuda_uuid {
    char text[48];
};

static inline struct fake_cuda_uuid fake_cuda_uuid(int gpu)
{
    struct fake_cuda_uuid uuid;
    snprintf(uuid.text, sizeof uuid.text, "GPU-cafe%04x-0000-4000-8000-0123456789ab", gpu);
    return uuid;
}

static inline struct fake_cuda_uuid fake_cuda_mig_uuid(int gpu, int instance)
{
    struct fake_cuda_uuid uuid;
    snprintf(uuid.text, sizeof uuid.text, "MIG-be%04x%02x-0000-5000-8000-0123456789ab", gpu,
             instance);
    return uuid;
}

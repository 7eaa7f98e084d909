/* A plugin whose function `trap` zeroes its output, and the first time makes the middle of it
 * unreadable. A worker that sends it through a shared-memory queue then raises the signal in
 * the arguments, with a slot claimed. */
#include <cudacluster/function.h>

#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int halting_signal;

static void halt(int number)
{
    (void)number;
    raise(halting_signal);
}

static cc_status trap(cc_call *call)
{
    const cc_object *output = call->outputs[0];
    memset(output->data, 0, output->size);
    int marker = open("trap-was-set", O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (marker < 0) {
        return CC_OK;
    }
    close(marker);
    memcpy(&halting_signal, call->args, sizeof halting_signal);
    signal(SIGSEGV, halt);
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    char *middle = (char *)output->data + output->size / 2;
    return mprotect(middle - (uintptr_t)middle % page_size, page_size, PROT_NONE) == 0
               ? CC_OK
               : cc_fail(call, "cannot protect the output");
}

static const cc_function functions[] = {{.name = "trap", .host = trap}};

CC_PLUGIN(functions)

/* Keeps each thread's error message, and names the statuses and the version. */
#include "common/base/status.h"

#include "common/base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[STATUS_MESSAGE_SIZE];

void status_compose(enum status_cause cause, const char *format, ...)
{
    char buffer[128];
    const char *cause_text =
        cause == STATUS_CAUSE_IN_ERRNO ? strerror_r(errno, buffer, sizeof buffer) : message;
    char text[STATUS_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (cause != STATUS_NO_CAUSE) {
        text_append(text, sizeof text, ": %s", cause_text);
    }
    text_copy(message, sizeof message, text);
}

void failure_capture(struct failure *failure, cc_status status)
{
    failure->status = status;
    text_copy(failure->message, sizeof failure->message, status == CC_OK ? "" : message);
}

cc_status failure_raise(const struct failure *failure)
{
    if (failure->status != CC_OK) {
        text_copy(message, sizeof message, failure->message);
    }
    return failure->status;
}

int status_exit_code(cc_status status)
{
    if (status == CC_OK) {
        return 0;
    }
    return status == CC_ERROR_CONFIG || status == CC_ERROR_ARGUMENT ? 2 : 1;
}

const char *cc_status_name(cc_status status)
{
    static const char *const names[] = {
        [CC_OK] = "success",
        [CC_ERROR_ARGUMENT] = "invalid argument",
        [CC_ERROR_CONFIG] = "invalid configuration",
        [CC_ERROR_MEMORY] = "out of memory",
        [CC_ERROR_SYSTEM] = "system error",
        [CC_ERROR_TIMEOUT] = "timed out",
        [CC_ERROR_CONNECTION] = "no connection",
        [CC_ERROR_ACCESS] = "access refused",
        [CC_ERROR_PROTOCOL] = "protocol error",
        [CC_ERROR_DEVICE] = "device error",
        [CC_ERROR_TRANSPORT] = "transport error",
        [CC_ERROR_STARTUP] = "start-up failed",
        [CC_ERROR_PLUGIN] = "bad plugin",
        [CC_ERROR_FUNCTION] = "unknown function",
        [CC_ERROR_FUTURE] = "unknown future",
        [CC_ERROR_BUFFER] = "buffer too small",
        [CC_ERROR_TASK] = "task failed",
        [CC_ERROR_LOST] = "lost with its worker",
        [CC_ERROR_CANCELLED] = "cancelled",
        [CC_ERROR_NAME] = "unknown or taken name",
    };
    return (size_t)status < COUNT_OF(names) ? names[status] : "unknown status";
}

const char *cc_last_error(void)
{
    return message;
}

const char *cc_version(void)
{
    return CUDACLUSTER_VERSION;
}

/* Results of calls, and the library's version. */
#ifndef CUDACLUSTER_STATUS_H
#define CUDACLUSTER_STATUS_H

#ifdef __cplusplus
#define CC_API extern "C" __attribute__((visibility("default")))
#else
#define CC_API extern __attribute__((visibility("default")))
#endif

/* Later releases may add values; none is ever renumbered. */
typedef enum cc_status {
    CC_OK = 0,
    CC_ERROR_ARGUMENT = 1,   /* the call was misused */
    CC_ERROR_CONFIG = 2,     /* an option or a configuration file is wrong */
    CC_ERROR_MEMORY = 3,     /* host or device memory ran out */
    CC_ERROR_SYSTEM = 4,     /* the operating system refused */
    CC_ERROR_TIMEOUT = 5,    /* the time given ran out */
    CC_ERROR_CONNECTION = 6, /* the scheduler cannot be reached, or is gone */
    CC_ERROR_ACCESS = 7,     /* the cluster's key is missing or wrong */
    CC_ERROR_PROTOCOL = 8,   /* a peer has another version, or sent a bad message */
    CC_ERROR_DEVICE = 9,     /* the CUDA driver reported an error */
    CC_ERROR_TRANSPORT = 10, /* UCX is missing, or a transfer failed */
    CC_ERROR_STARTUP = 11,   /* a worker did not start */
    CC_ERROR_PLUGIN = 12,    /* a plugin cannot be loaded */
    CC_ERROR_FUNCTION = 13,  /* no worker can run the function */
    CC_ERROR_FUTURE = 14,    /* the future is unknown or was released */
    CC_ERROR_BUFFER = 15,    /* the buffer is smaller than the object */
    CC_ERROR_TASK = 16,      /* the task's function failed, or one that it depends on */
    CC_ERROR_LOST = 17,      /* the object or task was lost with its worker */
    CC_ERROR_CANCELLED = 18, /* the work was given up before it ended */
    CC_ERROR_NAME = 19       /* nothing is published under the name, or it is taken */
} cc_status;

/* Returns a few words for the status, such as "timed out". The string is static. */
CC_API const char *cc_status_name(cc_status status);

/* Returns the cause of this thread's last failed call. It is valid until the thread's next call. */
CC_API const char *cc_last_error(void);

/* Returns the version of the library in use, as "MAJOR.MINOR.PATCH". */
CC_API const char *cc_version(void);

#endif

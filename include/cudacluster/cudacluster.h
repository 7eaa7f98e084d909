/* libcudacluster: start or join a cluster of GPU workers, and run graphs of tasks on it.
 *
 * These rules hold for the whole API:
 *  - A call that can fail returns a cc_status; cc_last_error() then names the cause.
 *  - An option struct starts with its size, which its CC_*_INIT macro sets. Zero in any other
 *    field means the default, so a program keeps working when later releases add fields.
 *  - Calls are thread-safe, except that nothing may use a handle while it is being destroyed.
 *  - The library never exits or prints, and leaves signal handlers and the environment alone. */
#ifndef CUDACLUSTER_CUDACLUSTER_H
#define CUDACLUSTER_CUDACLUSTER_H

#include <cudacluster/client.h>
#include <cudacluster/cluster.h>
#include <cudacluster/collective.h>
#include <cudacluster/config.h>
#include <cudacluster/function.h>
#include <cudacluster/gang.h>
#include <cudacluster/kernel.h>
#include <cudacluster/log.h>
#include <cudacluster/nesting.h>
#include <cudacluster/object.h>
#include <cudacluster/pool.h>
#include <cudacluster/property.h>
#include <cudacluster/recording.h>
#include <cudacluster/share.h>
#include <cudacluster/snapshot.h>
#include <cudacluster/status.h>
#include <cudacluster/task.h>
#include <cudacluster/wait.h>
#include <cudacluster/worker.h>

#endif

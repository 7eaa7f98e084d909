/* Where a worker inside an application works: what a launcher would have planned for it. */
#ifndef CLIENT_HOSTED_PLACE_H
#define CLIENT_HOSTED_PLACE_H

#include "rdma_ports.h"

#include <cudacluster/function.h>

struct hosted_place {
    cc_device device;
    char name[128];
    struct rdma_choice ports;
    char ucx_tls[CONFIG_TLS_SIZE];
    json_t *details; /* for the status; the caller releases it */
};

/* It starts the driver unless `device` is host, but makes no context and binds nothing. */
cc_status hosted_place_find(const cc_config *config, struct hosted_place *place);

#endif

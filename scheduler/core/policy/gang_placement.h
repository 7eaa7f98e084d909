/* Chooses a different worker for each member of a gang. */
#pragma once

#include "scheduler/core/model/gang.h"

enum gang_fit {
    GANG_FITS,
    GANG_LACKS_WORKERS,
    GANG_NEVER_FITS /* Some members are bound to fewer workers than they are. */
};

/* Reorders `workers` so that the first ones are those of the members by rank, if the gang fits. Of
 * equally good choices it takes the earlier workers. */
enum gang_fit gang_placement_choose(struct scheduler_core *core, const struct gang *gang,
                                    struct worker **workers, size_t n_workers);

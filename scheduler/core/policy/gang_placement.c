/* Solves the assignment problem by the Hungarian method: members are added one at a time, each by
 * the cheapest chain of moves that frees a worker for it. So the gang fits whenever it can, and its
 * inputs move as little as possible. Where members do not compete, each looks once at each worker.
 */
#include "scheduler/core/policy/gang_placement.h"

#include "scheduler/core/policy/placement.h"

/* Seat zero is no worker's. It holds the member that is being added. */
struct seat {
    struct worker *worker;
    const struct gang_member *member;
    int64_t member_potential;
    int64_t potential;
    /* The cheapest chain to this seat costs so much, and comes from `previous`. */
    int64_t distance;
    struct seat *previous;
    bool is_visited;
};

/* Offers each unvisited seat to the member of `from`, and returns the nearest one, or NULL. */
static struct seat *relax(struct seat *seats, size_t n_seats, struct seat *from)
{
    struct seat *nearest = NULL;
    for (struct seat *seat = seats; seat != seats + n_seats; seat++) {
        if (seat->is_visited) {
            continue;
        }
        int64_t cost = placement_member_cost(from->member->task, seat->worker);
        if (cost != PLACEMENT_FORBIDDEN &&
            cost - from->member_potential - seat->potential < seat->distance) {
            seat->distance = cost - from->member_potential - seat->potential;
            seat->previous = from;
        }
        if (seat->distance != INT64_MAX && (nearest == NULL || seat->distance < nearest->distance ||
                                            (seat->distance == nearest->distance &&
                                             nearest->member != NULL && seat->member == NULL))) {
            nearest = seat;
        }
    }
    return nearest;
}

/* If it fails, the members of the visited seats can use no others. */
static bool add(struct seat *seats, size_t n_seats, const struct gang_member *member)
{
    seats[0] = (struct seat){.member = member};
    for (struct seat *seat = seats; seat != seats + n_seats; seat++) {
        seat->distance = INT64_MAX;
        seat->is_visited = false;
    }
    struct seat *last = seats;
    while (last->member != NULL) {
        last->is_visited = true;
        last = relax(seats, n_seats, last);
        if (last == NULL) {
            return false;
        }
        int64_t step = last->distance;
        for (struct seat *seat = seats; seat != seats + n_seats; seat++) {
            seat->member_potential += seat->is_visited ? step : 0;
            seat->potential -= seat->is_visited ? step : 0;
            seat->distance -= !seat->is_visited && seat->distance != INT64_MAX ? step : 0;
        }
    }
    for (; last != seats; last = last->previous) {
        last->member = last->previous->member;
        last->member_potential = last->previous->member_potential;
    }
    return true;
}

static enum gang_fit classify_failure(const struct seat *seats, size_t n_seats)
{
    for (const struct seat *seat = seats; seat != seats + n_seats; seat++) {
        if (seat->is_visited && !placement_is_bound(seat->member->task)) {
            return GANG_LACKS_WORKERS;
        }
    }
    return GANG_NEVER_FITS;
}

enum gang_fit gang_placement_choose(struct scheduler_core *core, const struct gang *gang,
                                    struct worker **workers, size_t n_workers)
{
    size_t n_seats = n_workers + 1;
    struct seat *seats = calloc(n_seats, sizeof *seats);
    if (!core_check(core, seats != NULL)) {
        return GANG_LACKS_WORKERS;
    }
    for (size_t i = 0; i < n_workers; i++) {
        seats[i + 1].worker = workers[i];
    }
    enum gang_fit fit = GANG_FITS;
    for (size_t rank = 0; fit == GANG_FITS && rank < gang->size; rank++) {
        fit = add(seats, n_seats, &gang->members[rank]) ? fit : classify_failure(seats, n_seats);
    }
    for (size_t i = 1; fit == GANG_FITS && i < n_seats; i++) {
        if (seats[i].member != NULL) {
            workers[seats[i].member - gang->members] = seats[i].worker;
        }
    }
    free(seats);
    return fit;
}

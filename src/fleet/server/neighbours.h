/*
 * The worst pairs of a cgroup that waited for a CPU and another that had it, as Prometheus series.
 * Their number is bounded, and the time of all other pairs is in one series.
 */
#ifndef KT_FLEET_NEIGHBOURS_H
#define KT_FLEET_NEIGHBOURS_H

#include <stdio.h>

#include "profile/profile.h"

#define KT_MAX_NEIGHBOUR_PAIRS 100

struct kt_neighbour_pair {
    char *names; /* the victim's and the neighbour's, a line each */
    double seconds;
    double unshown_seconds; /* this interval's part of them */
    double recent;          /* seconds an interval, with the past fading */
    uint64_t charged_ns;
};

/* Set the first field and zero the rest. */
struct kt_neighbours {
    uint64_t linger_ns; /* how long a pair stays after its last wait */
    struct kt_neighbour_pair pairs[KT_MAX_NEIGHBOUR_PAIRS];
    size_t count;
    double other_seconds;
    bool has_waits;
};

/* Takes in an interval's profile, with or without waits. `now_ns` is on any steady clock. */
int kt_neighbours_add(struct kt_neighbours *neighbours, const struct kt_profile *profile,
                      uint64_t now_ns, struct kt_error *err);

void kt_neighbours_write(FILE *out, const struct kt_neighbours *neighbours);
void kt_neighbours_free(struct kt_neighbours *neighbours);

#endif

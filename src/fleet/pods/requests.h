/* What pods request: exactly, from the kubelet's list of them, or roughly, from their cgroups. */
#ifndef KT_FLEET_PODS_REQUESTS_H
#define KT_FLEET_PODS_REQUESTS_H

#include <stdio.h>

#include "base/map.h"
#include "collect/scope.h"

struct kt_resources {
    double cpus, bytes;
};

/* Reads a Kubernetes quantity such as 250m, 1.5 or 128Mi. False if it is none. */
bool kt_parse_quantity(const char *text, double *amount);

/*
 * Fills an empty map from a PodList, which is read as a stream: tenants choose its size. Free the
 * map with `free` for its values, even on failure. A pod whose requests make no sense is left out.
 */
int kt_requests_read(FILE *pod_list, struct kt_map *requests, struct kt_error *err);

/* Of the container with that name, or with "" of the whole pod. NULL if it is not in the list. */
const struct kt_resources *kt_requests_find(const struct kt_map *requests, const char *pod,
                                            const char *container);

/* The roundest request that the kubelet would turn into this cpu.weight. */
double kt_cpus_of_weight(uint64_t weight);

/* For the cgroup of a pod. What its files do not tell is 0. */
struct kt_resources kt_requests_estimate(const struct kt_scope *scope, const char *path);

#endif

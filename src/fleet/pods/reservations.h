/*
 * What pods have reserved: their requests, for as long as their cgroups exist. A watcher notes when
 * those come and go, so that a pod pays for its own life, however rare the drains are.
 */
#ifndef KT_FLEET_PODS_RESERVATIONS_H
#define KT_FLEET_PODS_RESERVATIONS_H

#include "collect/scope.h"
#include "fleet/pods/options.h"

struct kt_reservations;

/* It borrows the strings in `access`. The scope must have its directory already. */
int kt_reservations_open(struct kt_scope *scope, const struct kt_kubelet_access *access,
                         const struct kt_notices *notices, struct kt_reservations **reservations,
                         struct kt_error *err);
void kt_reservations_free(struct kt_reservations *all);

/* Forgets the time so far. Call it when the first span begins. */
void kt_reservations_begin(struct kt_reservations *all);

/*
 * For the span that has just been drained, adds to its rows what was reserved and not used. Each
 * container is compared with its own request, and then each pod with the pod's. It reads no file.
 */
int kt_reservations_charge(struct kt_reservations *all, struct kt_counts *span,
                           struct kt_error *err);

#endif

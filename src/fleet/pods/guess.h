/*
 * A workload is what all the replicas of one thing share: a Deployment, a CronJob, a Compose
 * service. Its name is guessed, by taking off the endings that their controllers add.
 */
#ifndef KT_FLEET_PODS_GUESS_H
#define KT_FLEET_PODS_GUESS_H

#include <stddef.h>

/* Each returns the length of the workload's name, which begins the given one and is not empty. */
size_t kt_guess_from_pod(const char *name);
size_t kt_guess_from_static_pod(const char *name, const char *node);
size_t kt_guess_from_container(const char *name);

#endif

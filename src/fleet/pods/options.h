/* Where the names and the requests of pods and containers come from, and what is charged. */
#ifndef KT_FLEET_PODS_OPTIONS_H
#define KT_FLEET_PODS_OPTIONS_H

#include "collect/scope.h"
#include "metric/cost.h"

#define KT_POD_LOGS "/var/log/pods"

/* With no URL, the kubelet is never asked. */
struct kt_kubelet_access {
    const char *url;
    const char *token_file, *ca_file;
    const char *name; /* the one in its certificate, if the URL has another */
};

/* It borrows its strings. A zeroed one has the defaults. */
struct kt_pod_options {
    const char *pod_logs, *docker_root, *podman_root;
    struct kt_kubelet_access kubelet;
    enum kt_charge_rule charge;
};

/* Fails if the options contradict each other, or the target. */
int kt_pod_options_check(const struct kt_pod_options *options, const struct kt_scope *scope,
                         struct kt_error *err);

#endif

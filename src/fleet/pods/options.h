/* Where the names and the requests of pods and containers come from. */
#ifndef KT_FLEET_PODS_OPTIONS_H
#define KT_FLEET_PODS_OPTIONS_H

/* It borrows its strings. A zeroed one has the defaults. */
struct kt_pod_options {
    const char *pod_logs, *docker_root, *podman_root;
};

#endif

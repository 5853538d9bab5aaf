#include "cli/pod_options.h"

#include <stdio.h>

#include "cli/cli.h"

enum {
    POD_LOGS = 0xc80,
    DOCKER_ROOT,
    PODMAN_ROOT,
    END_OF_KEYS,
};

static const struct argp_option options[] = {
    {"pod-logs", POD_LOGS, "DIR", 0,
     "The kubelet's log folder, beside which 'containers' lies (default /var/log/pods)", 0},
    {"docker-root", DOCKER_ROOT, "DIR", 0, "Docker's data folder (default /var/lib/docker)", 0},
    {"podman-root", PODMAN_ROOT, "DIR", 0, "Podman's storage (default /var/lib/containers/storage)",
     0},
    {0},
};

int cli_pods_set(struct kt_pod_options *pods, int key, const char *value, struct kt_error *err)
{
    const char **const fields[] = {&pods->pod_logs, &pods->docker_root, &pods->podman_root};

    if (!*value)
        return kt_fail_usage(err, "the value is empty");
    *fields[key - POD_LOGS] = value;
    return 0;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct kt_error err;
    char option[32];

    if (key < POD_LOGS || key >= END_OF_KEYS)
        return ARGP_ERR_UNKNOWN;
    snprintf(option, sizeof(option), "--%s", options[key - POD_LOGS].name);
    cli_check_option(cli_pods_set(state->input, key, value, &err), option, &err);
    return 0;
}

const struct argp cli_pods_argp = {.options = options, .parser = parse_option};

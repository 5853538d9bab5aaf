#include "cli/pod_options.h"

#include <stdio.h>
#include <strings.h>

#include "cli/cli.h"

enum {
    POD_LOGS = 0xc80,
    DOCKER_ROOT,
    PODMAN_ROOT,
    KUBELET,
    KUBELET_TOKEN_FILE,
    KUBELET_CA_FILE,
    KUBELET_NAME,
    CHARGE,
};

static const struct argp_option options[] = {
    {"pod-logs", POD_LOGS, "DIR", 0,
     "The kubelet's log folder, beside which 'containers' lies (default /var/log/pods)", 0},
    {"docker-root", DOCKER_ROOT, "DIR", 0, "Docker's data folder (default /var/lib/docker)", 0},
    {"podman-root", PODMAN_ROOT, "DIR", 0, "Podman's storage (default /var/lib/containers/storage)",
     0},
    {"kubelet", KUBELET, "URL", 0,
     "Take pods' exact requests from here, such as https://NODE:10250 (default: estimate them)", 0},
    {"kubelet-token-file", KUBELET_TOKEN_FILE, "FILE", 0, "A token that may get nodes/pods", 0},
    {"kubelet-ca-file", KUBELET_CA_FILE, "FILE", 0, "Verify the kubelet with these certificates",
     0},
    {"kubelet-name", KUBELET_NAME, "NAME", 0,
     "The name in the kubelet's certificate, if the URL has an address", 0},
    {"charge", CHARGE, "usage|reserved", 0,
     "Bill what was used (default), or the larger of that and what a pod requested", 0},
    {0},
};

static int set_charge(enum kt_charge_rule *charge, const char *value, struct kt_error *err)
{
    *charge = !strcasecmp(value, "usage")      ? KT_CHARGE_USAGE
              : !strcasecmp(value, "reserved") ? KT_CHARGE_RESERVED
                                               : KT_CHARGE_DEFAULT;
    return *charge ? 0 : kt_fail_usage(err, "'%s' is neither usage nor reserved", value);
}

int cli_pods_set(struct kt_pod_options *pods, int key, const char *value, struct kt_error *err)
{
    const char **const fields[] = {
        &pods->pod_logs,           &pods->docker_root,     &pods->podman_root, &pods->kubelet.url,
        &pods->kubelet.token_file, &pods->kubelet.ca_file, &pods->kubelet.name};

    if (key == CHARGE)
        return set_charge(&pods->charge, value, err);
    if (!*value)
        return kt_fail_usage(err, "the value is empty");
    *fields[key - POD_LOGS] = value;
    return 0;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct kt_error err;
    char option[32];

    if (key < POD_LOGS || key > CHARGE)
        return ARGP_ERR_UNKNOWN;
    snprintf(option, sizeof(option), "--%s", options[key - POD_LOGS].name);
    cli_check_option(cli_pods_set(state->input, key, value, &err), option, &err);
    return 0;
}

const struct argp cli_pods_argp = {.options = options, .parser = parse_option};

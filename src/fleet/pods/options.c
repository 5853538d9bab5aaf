#include "fleet/pods/options.h"

#include "collect/scope_walk.h"

int kt_pod_options_check(const struct kt_pod_options *options, const struct kt_scope *scope,
                         struct kt_error *err)
{
    const struct kt_kubelet_access *kubelet = &options->kubelet;

    if (!kubelet->url && (kubelet->token_file || kubelet->ca_file || kubelet->name))
        return kt_fail_usage(err, "the other options for the kubelet need --kubelet URL");
    if ((kubelet->url || options->charge == KT_CHARGE_RESERVED) && !kt_scope_walk_root(scope, 0))
        return kt_fail_usage(err, "requests belong to cgroups, so they need -G or -a");
    return 0;
}

/* Keeps a copy of what the kubelet says that its pods request. A thread of its own does the asking.
 */
#ifndef KT_FLEET_PODS_KUBELET_H
#define KT_FLEET_PODS_KUBELET_H

#include "fleet/pods/options.h"
#include "fleet/pods/requests.h"

struct kt_kubelet;

/* A setting that cannot work is a failure. A kubelet that does not answer is only a notice. */
int kt_kubelet_open(const struct kt_kubelet_access *access, const struct kt_notices *notices,
                    struct kt_kubelet **kubelet, struct kt_error *err);
void kt_kubelet_free(struct kt_kubelet *kubelet);

/* As kt_requests_find, from the last answer. Any thread may call this and the next. */
bool kt_kubelet_find(struct kt_kubelet *kubelet, const char *pod, const char *container,
                     struct kt_resources *requested);

/* Has it asked again soon, since there is a new pod. */
void kt_kubelet_hurry(struct kt_kubelet *kubelet);

#endif

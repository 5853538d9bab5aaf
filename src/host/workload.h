/* What a cgroup's path says about who runs in it. No runtime or API server is asked. */
#ifndef KT_HOST_WORKLOAD_H
#define KT_HOST_WORKLOAD_H

/* As much of a container's id as runtimes show. */
#define KT_SHORT_CONTAINER_ID 12

/* What the path does not name is "". Where they nest, the innermost one counts. */
struct kt_workload {
    char unit[256];     /* a systemd service, scope, socket, mount or swap */
    char container[65]; /* the full id, from Docker, containerd, CRI-O or Podman */
    char pod[37];       /* a Kubernetes pod's UID, as the API server spells it */
};

void kt_workload_recognise(const char *cgroup, struct kt_workload *workload);

/* For people: cuts the container's id, and drops a unit that only repeats it. */
void kt_workload_shorten(struct kt_workload *workload);

#endif

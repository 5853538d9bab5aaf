/* What the scope's kernel side and its loader share. */
#ifndef KT_SHARED_SCOPE_FORMAT_H
#define KT_SHARED_SCOPE_FORMAT_H

#ifndef __bpf__
#include <linux/types.h>
#endif

#include "share.h"

#define SCOPE_SETTINGS_SECTION ".rodata.scope"
#define SCOPE_MAX_LEVELS 16 /* distinct depths among the target's cgroups */
#define SCOPE_NAME_SIZE 256
#define SCOPE_PATH_SIZE 512
#define SCOPE_UNIFIED (-1)

enum scope_rule {
    SCOPE_EVERYONE,
    SCOPE_BY_PROCESS,
    SCOPE_BY_CGROUP,
};

/* Constant once an object is loaded, so the verifier removes the code of the other cases. */
struct scope_settings {
    __u64 pid_namespace; /* ktally's, as a kernel address */
    __u64 only_cgroup;   /* the target's first id if there is just one, to save look-ups */
    __u32 pid_level;
    __u32 rule;
    __s32 controller; /* the kernel's index of a v1 controller, or SCOPE_UNIFIED */
    __u32 crowding; /* how many times smaller than its full size the table of names is, less one */
    __u32 level_count;
    __u32 levels[SCOPE_MAX_LEVELS];
};

/* With its start time, a reused tgid is another process. */
struct scope_process {
    __u64 start_time;
    __u64 tgid;
};

struct scope_cgroup_name {
    __u64 parent;        /* 0 for the root */
    __u64 tenant;        /* the outermost delegated cgroup that holds it, or else itself */
    __u32 below;         /* the sizes of its descendants in the map: see share.h */
    __u32 overflows;     /* times that a descendant found no room, and was charged to it */
    __u32 last_overflow; /* the low half of that descendant's id */
    __u16 path_bytes;
    __u16 in_delegated; /* a tenant may have chosen its name */
    char name[SCOPE_NAME_SIZE];
};

/* From the machine's root, with a leading slash, and padded with zeros. */
struct scope_path {
    char text[SCOPE_PATH_SIZE];
} __attribute__((aligned(8)));

/* What only the kernel knows about ktally's own namespaces. */
struct scope_self {
    __u64 pid_namespace;
    __u64 root_cgroup; /* of the cgroup namespace; 0 if the hierarchy was not found */
    __u32 pid_level;
    __s32 controller;
};

#endif

/*
 * How cgroups share a table of limited size, so that no subtree can take all of it.
 *
 * A cgroup's size is one, plus one for each 256 bytes of its path. Each ancestor of a new cgroup
 * has a claim: its weight times the sizes that are already below it. The cgroup gets an entry while
 * these claims add up to no more than the table's room. A crowded subtree thus counts against its
 * own newcomers more often than against anyone else's, and they are refused first: what is left is
 * for its neighbours. A cgroup that is refused is charged to its nearest ancestor with an entry.
 */
#ifndef KT_SHARED_SHARE_H
#define KT_SHARED_SHARE_H

#ifndef __bpf__
#include <linux/types.h>
#include <stdbool.h>
#endif

#define SCOPE_MAX_NAMES 16384
#define SCOPE_MAX_DEPTH 128
#define SCOPE_MAX_PATH 4096 /* with its NUL */

#define SHARE_ROOT_WEIGHT 4
#define SHARE_TENANT_WEIGHT 16 /* of the outermost delegated cgroup */
#define SHARE_WEIGHT 1         /* of any other */

static inline __attribute__((always_inline)) __u32 share_size(__u32 path_bytes)
{
    return 1 + path_bytes / 256;
}

/* `claims` include the new cgroup's own size, and `path_bytes` its NUL. */
static inline __attribute__((always_inline)) bool share_admits(__u64 claims, __u32 depth,
                                                               __u32 path_bytes)
{
    return claims < (__u64)SCOPE_MAX_NAMES * SHARE_ROOT_WEIGHT && depth <= SCOPE_MAX_DEPTH &&
           path_bytes <= SCOPE_MAX_PATH;
}

/* Whether a user other than root can make cgroups in a folder with this owner, group and mode. */
static inline __attribute__((always_inline)) bool share_is_delegated(__u32 uid, __u32 gid,
                                                                     __u32 mode)
{
    return uid || (gid && mode & 020) || mode & 02;
}

#endif

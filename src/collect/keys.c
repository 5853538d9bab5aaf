#include "collect/keys.h"

#include <string.h>

#include "base/util.h"
#include "profile/profile.h"

int kt_keys_add(unsigned *keys, const char *name, struct kt_error *err)
{
    static const struct {
        const char *name;
        enum kt_key key;
    } known[] = {{"comm", KT_KEY_COMM},     {"pid", KT_KEY_PID},      {"tid", KT_KEY_TID},
                 {"cgroup", KT_KEY_CGROUP}, {"cpu", KT_KEY_CPU},      {"data", KT_KEY_DATA},
                 {"source", KT_KEY_SOURCE}, {"node", KT_KEY_NODE},    {"wait", KT_KEY_WAIT},
                 {"behind", KT_KEY_WAIT},   {"memory", KT_KEY_MEMORY}};

    for (size_t i = 0; i < KT_COUNT_OF(known); i++) {
        if (!strcmp(name, known[i].name)) {
            *keys |= known[i].key;
            return 0;
        }
    }
    return kt_fail_usage(
        err,
        "'%s' is none of comm, pid, tid, cgroup, cpu, data, source, node, wait, behind and memory",
        name);
}

#include "collect/sample/jits.h"

#include <errno.h>

#include "base/lock.h"
#include "symbol/perf_map.h"

#define DRAINS_AFTER_EXIT 3

struct jit {
    struct kt_perf_map *map;
    pid_t pid;
    uint64_t refreshed_drain; /* + 1 */
    unsigned drains_gone;
};

static void free_jit(void *value)
{
    struct jit *jit = value;

    kt_perf_map_free(jit->map);
    free(jit);
}

void kt_jits_take(struct kt_jits *jits, const struct kt_jit_record *record)
{
    KT_LOCK(&jits->lock);

    if (!record->pid || kt_map_get(&jits->by_process, record->process))
        return;

    struct jit *jit = calloc(1, sizeof(*jit));
    if (!jit)
        return;
    jit->pid = (pid_t)record->pid;
    jit->map = kt_perf_map_open(jit->pid, jits->notices);
    if (!jit->map)
        free(jit);
    else if (!kt_map_put(&jits->by_process, record->process, jit))
        free_jit(jit);
}

static struct jit *find(struct kt_jits *jits, uint64_t process)
{
    KT_LOCK(&jits->lock);

    return kt_map_get(&jits->by_process, process);
}

const char *kt_jits_name(struct kt_jits *jits, uint64_t process, uint64_t address)
{
    struct jit *jit = find(jits, process);

    if (!jit)
        return NULL;
    if (jit->refreshed_drain != jits->drain + 1) {
        jit->refreshed_drain = jits->drain + 1;
        kt_perf_map_refresh(jit->map);
    }
    return kt_perf_map_name(jit->map, address);
}

static bool drop_if_gone(uint64_t process, void *value, void *context)
{
    struct jit *jit = value;

    (void)process, (void)context;
    if (!kill(jit->pid, 0) || errno != ESRCH || ++jit->drains_gone < DRAINS_AFTER_EXIT)
        return false;
    free_jit(jit);
    return true;
}

void kt_jits_tidy(struct kt_jits *jits, bool forget)
{
    KT_LOCK(&jits->lock);

    jits->drain++;
    if (forget)
        kt_map_sweep(&jits->by_process, drop_if_gone, NULL);
}

void kt_jits_free(struct kt_jits *jits)
{
    kt_map_free(&jits->by_process, free_jit);
}

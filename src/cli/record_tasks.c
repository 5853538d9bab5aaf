#include "cli/record_tasks.h"

#include <limits.h>
#include <pwd.h>
#include <string.h>

#include "base/infile.h"
#include "base/number.h"
#include "base/text.h"
#include "cli/cli.h"

static const struct argp_option options[] = {
    {"tid", 't', "TID[,TID]", 0, "Measure only these threads", 0},
    {"cpu", 'C', "LIST", 0, "Only what runs on these CPUs, such as 0-3,8; alone, it implies -a", 0},
    {"uid", 'u', "USER", 0, "Only this user's tasks; alone, it implies -a", 0},
    {0},
};

static int add_threads(struct kt_task_filter *tasks, char *list, struct kt_error *err)
{
    for (char *item; (item = strsep(&list, ","));) {
        uint64_t tid;
        if (kt_parse_u64(kt_trim(item), 1, INT_MAX, &tid, err))
            return kt_fail_usage(err, "'%s' is not a thread's id", item);
        if (tasks->tid_count == KT_COUNT_OF(tasks->tids))
            return kt_fail_usage(
                err, "that is over %zu threads; give their process to -p, with --by tid",
                KT_COUNT_OF(tasks->tids));
        tasks->tids[tasks->tid_count++] = (pid_t)tid;
    }
    return 0;
}

static int set_cpus(struct kt_task_filter *tasks, const char *list, struct kt_error *err)
{
    struct kt_cpu_set online;

    if (kt_cpu_set_parse(&tasks->cpus, list, err) || kt_cpus_online(&online, err))
        return -1;
    for (int cpu = -1; (cpu = kt_cpu_set_next(&tasks->cpus, cpu)) >= 0;)
        if (!kt_cpu_set_has(&online, cpu))
            return kt_fail_usage(err, "no CPU %d is online", cpu);
    return kt_cpu_set_count(&tasks->cpus) ? 0 : kt_fail_usage(err, "the list names no CPU");
}

static int set_user(struct kt_task_filter *tasks, const char *name, struct kt_error *err)
{
    const struct passwd *user = getpwnam(name);
    uint64_t uid = user ? user->pw_uid : 0;

    if (!user && kt_parse_u64(name, 0, UINT32_MAX - 1, &uid, err))
        return kt_fail_usage(err, "'%s' is neither a user's name nor an id", name);
    tasks->by_user = true;
    tasks->uid = (uid_t)uid;
    return 0;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct kt_error err;

    switch (key) {
    case 't':
        cli_check_option(add_threads(state->input, value, &err), "-t", &err);
        return 0;
    case 'C':
        cli_check_option(set_cpus(state->input, value, &err), "-C", &err);
        return 0;
    case 'u':
        cli_check_option(set_user(state->input, value, &err), "-u", &err);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp cli_tasks_argp = {.options = options, .parser = parse_option};

static int add_process_of(pid_t tid, struct cli_target *target, struct kt_error *err)
{
    static const char field[] = "\nTgid:";
    char status[512];
    const char *line = kt_read_value(status, sizeof(status), "/proc/%d/status", tid)
                           ? strstr(status, field)
                           : NULL;

    if (!line)
        return kt_fail(err, "no thread %d is running; check the id with ps -L", tid);

    const pid_t pid = (pid_t)strtol(line + strlen(field), NULL, 10);
    KT_VEC_EACH (known, &target->pids)
        if (*known == pid)
            return 0;
    return kt_vec_push(&target->pids, pid) ? 0 : kt_fail_memory(err);
}

int cli_tasks_complete(const struct kt_task_filter *tasks, struct cli_target *target,
                       struct kt_error *err)
{
    if (tasks->tid_count && (target->machine || target->pids.count || target->cgroups.count))
        return kt_fail_usage(err, "-t names a target of its own; leave out -a, -p and -G");
    target->only_threads = tasks->tid_count;
    for (size_t i = 0; i < tasks->tid_count; i++)
        if (add_process_of(tasks->tids[i], target, err))
            return -1;
    if ((tasks->by_user || kt_cpu_set_count(&tasks->cpus)) && !target->pids.count &&
        !target->cgroups.count)
        target->machine = true;
    return 0;
}

/* The target options of run.h. */
#include "cli/run.h"

#include <glob.h>
#include <limits.h>

#include "base/infile.h"
#include "base/number.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/cli.h"

static const struct argp_option options[] = {
    {"all-cpus", 'a', NULL, 0, "Measure the whole machine", 0},
    {"pid", 'p', "PID[,PID]", 0, "Measure these processes, and children born later", 0},
    {"cgroup", 'G', "CGROUP[,CGROUP]", 0, "Measure these cgroups and all below them", 0},
    {"duration", 'd', "DURATION", 0, "Stop after this long, such as 500ms, 10s or 5m", 0},
    {0},
};

static int add_pids(struct cli_target *target, char *list, struct kt_error *err)
{
    for (char *item; (item = strsep(&list, ","));) {
        uint64_t pid;
        if (kt_parse_u64(kt_trim(item), 1, INT_MAX, &pid, err))
            return kt_fail_usage(err, "'%s' is not a process id", item);
        if (!kt_vec_push(&target->pids, (pid_t)pid))
            return kt_fail_memory(err);
    }
    return 0;
}

static int add_cgroups(struct cli_target *target, char *list, struct kt_error *err)
{
    for (char *item; (item = strsep(&list, ","));) {
        /* An unset shell variable must not turn into the whole machine. */
        if (!*item)
            return kt_fail_usage(err, "a cgroup's name is empty; the root is /");
        if (!kt_vec_push(&target->cgroups, item))
            return kt_fail_memory(err);
    }
    return 0;
}

int cli_target_set(struct cli_target *target, int key, char *value, struct kt_error *err)
{
    switch (key) {
    case 'a':
        target->machine = true;
        return 0;
    case 'p':
        return add_pids(target, value, err);
    case 'G':
        return add_cgroups(target, value, err);
    default:
        return kt_parse_duration(value, KT_NS_PER_SECOND, &target->duration_ns, err);
    }
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct cli_target *target = state->input;
    struct kt_error err;

    switch (key) {
    case 'a':
    case 'p':
    case 'G':
    case 'd':
        cli_check_option(cli_target_set(target, key, value, &err), (char[]){'-', (char)key, 0},
                         &err);
        return 0;
    case ARGP_KEY_ARG:
        target->command = &state->argv[state->next - 1];
        state->next = state->argc;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp cli_target_argp = {.options = options, .parser = parse_option};

bool cli_target_given(const struct cli_target *target)
{
    return target->machine || target->pids.count || target->cgroups.count || target->command;
}

static bool is_named(const struct cli_target *target, pid_t pid)
{
    KT_VEC_EACH (named, &target->pids)
        if (*named == pid)
            return true;
    return pid == getpid();
}

#define MAX_LISTED 32

struct left_out {
    pid_t pids[MAX_LISTED + 1];
    size_t count;
};

/* Appends the children of `parent` that are not named. The kernel lists them by thread. */
static void add_children(const struct cli_target *target, pid_t parent, struct left_out *found)
{
    KT_CLEANUP(globfree) glob_t lists = {0};
    char pattern[64], children[4096];

    snprintf(pattern, sizeof(pattern), "/proc/%d/task/*/children", parent);
    glob(pattern, GLOB_NOSORT, NULL, &lists);
    for (size_t i = 0; i < lists.gl_pathc; i++) {
        if (!kt_read_value(children, sizeof(children), "%s", lists.gl_pathv[i]))
            continue;
        for (char *rest = children, *child; (child = strsep(&rest, " "));) {
            const pid_t pid = (pid_t)strtol(child, NULL, 10);
            if (pid && !is_named(target, pid) && found->count < KT_COUNT_OF(found->pids))
                found->pids[found->count++] = pid;
        }
    }
}

void cli_target_say_left_out(const struct cli_target *target)
{
    struct left_out found = {0};
    char list[MAX_LISTED * sizeof(",4194304")];
    size_t used = 0;

    if (target->only_threads)
        return;
    KT_VEC_EACH (pid, &target->pids)
        add_children(target, *pid, &found);
    for (size_t i = 0; i < found.count && i < MAX_LISTED; i++) {
        add_children(target, found.pids[i], &found);
        used += (size_t)snprintf(list + used, sizeof(list) - used, ",%d", found.pids[i]);
    }
    if (found.count > MAX_LISTED)
        cli_say("the target already has children, which -p leaves out; give their cgroup to -G");
    else if (found.count)
        cli_say("the target already has children, which -p leaves out; add %s to -p, or give "
                "their cgroup to -G",
                list + 1);
}

void cli_target_free(struct cli_target *target)
{
    kt_vec_free(&target->pids);
    kt_vec_free(&target->cgroups);
}

/* Writes each label that was asked for, and numbers the processes that have shared a pid. */
#include "collect/sample/labels.h"

#include <string.h>

#include "base/lock.h"

struct pid_users {
    KT_VEC(uint64_t) start_times;
    size_t labelled; /* the first so many have their numbers in the profile already */
};

static void free_users(void *value)
{
    struct pid_users *users = value;

    kt_vec_free(&users->start_times);
    free(users);
}

void kt_labeller_reset(struct kt_labeller *labeller)
{
    kt_map_free(&labeller->pid_users, free_users);
}

/* Finds the process among the users of its pid, or adds it. False when memory runs out. */
static bool find_user(struct kt_labeller *labeller, const struct kt_context *context, size_t *nth)
{
    struct pid_users *users = kt_map_get(&labeller->pid_users, context->pid);
    /* All that our pid namespace cannot see have the pid 0. */
    const uint64_t start_time = context->pid ? context->start_time : 0;

    if (!users) {
        users = calloc(1, sizeof(*users));
        if (!users || !kt_map_put(&labeller->pid_users, context->pid, users)) {
            free(users);
            return false;
        }
    }
    for (*nth = 0; *nth < users->start_times.count; ++*nth)
        if (users->start_times.items[*nth] == start_time)
            return true;
    if (!kt_vec_push(&users->start_times, start_time))
        return false;
    for (uint64_t *times = users->start_times.items;
         *nth > users->labelled && times[*nth - 1] > start_time; --*nth) {
        times[*nth] = times[*nth - 1];
        times[*nth - 1] = start_time;
    }
    return true;
}

int kt_labeller_note(struct kt_labeller *labeller, const struct kt_context *context,
                     struct kt_error *err)
{
    size_t nth;

    if (context && (labeller->keys & KT_KEY_CGROUP))
        kt_scope_keep(labeller->scope, context->cgroup);
    return !context || !(labeller->keys & KT_KEY_PID) || find_user(labeller, context, &nth)
               ? 0
               : kt_fail_memory(err);
}

/* A pid's second process in one profile is PID#2, so that the two never merge. */
static bool write_pid(struct kt_labeller *labeller, const struct kt_context *context)
{
    size_t nth;

    if (!find_user(labeller, context, &nth))
        return false;

    struct pid_users *users = kt_map_get(&labeller->pid_users, context->pid);
    users->labelled = KT_MAX(users->labelled, nth + 1);
    if (nth)
        snprintf(labeller->pid, sizeof(labeller->pid), "%u#%zu", context->pid, nth + 1);
    else
        snprintf(labeller->pid, sizeof(labeller->pid), "%u", context->pid);
    return true;
}

static const char *data_name(struct kt_labeller *labeller, const struct kt_context *context)
{
    static const char *const regions[] = {
        [KT_DATA_NONE] = "[no address]", [KT_DATA_UNMAPPED] = "[unmapped]",
        [KT_DATA_HEAP] = "[heap]",       [KT_DATA_STACK] = "[stack]",
        [KT_DATA_ANONYMOUS] = "[anon]",  [KT_DATA_AFTER_FILE] = "[anon]",
        [KT_DATA_KERNEL] = "[kernel]",
    };

    if (context->data_kind != KT_DATA_FILE && context->data_kind != KT_DATA_AFTER_FILE)
        return regions[context->data_kind];

    KT_LOCK(&labeller->sources->lock);
    const struct kt_source *file = kt_files_find(labeller->sources, KT_FRAME_FILE(context->data));
    struct kt_code_names names;

    kt_source_answer(file, (struct kt_question){(uint32_t)context->data, KT_QUESTION_DATA}, &names);
    if (!names.count && (uint32_t)context->data && context->data_kind == KT_DATA_AFTER_FILE)
        return regions[context->data_kind];
    snprintf(labeller->variable, sizeof(labeller->variable), "%s",
             names.count ? names.symbols[0].name : kt_file_path(file));
    return labeller->variable;
}

void kt_labeller_add(struct kt_labeller *labeller, const char *key, const char *value)
{
    labeller->labels[labeller->count++] = (struct kt_label){key, value};
}

void kt_labeller_fill_cgroup(struct kt_labeller *labeller, const struct kt_context *context)
{
    labeller->count = 0;
    if (labeller->keys & KT_KEY_CGROUP) {
        const struct kt_workload *workload = &labeller->cgroup.workload;
        kt_scope_describe(labeller->scope, context->cgroup, &labeller->cgroup);
        kt_labeller_add(labeller, "cgroup", labeller->cgroup.path);
        for (size_t i = 0; labeller->workload && i < workload->count; i++)
            kt_labeller_add(labeller, workload->items[i].key, workload->items[i].value);
    }
}

int kt_labeller_fill(struct kt_labeller *labeller, const struct kt_context *context,
                     struct kt_error *err)
{
    kt_labeller_fill_cgroup(labeller, context);
    if (labeller->keys & KT_KEY_COMM) {
        memcpy(labeller->comm, context->comm, sizeof(context->comm));
        kt_labeller_add(labeller, "comm", labeller->comm);
    }
    if (labeller->keys & KT_KEY_CPU) {
        snprintf(labeller->cpu, sizeof(labeller->cpu), "%u", context->cpu);
        kt_labeller_add(labeller, "cpu", labeller->cpu);
    }
    if ((labeller->keys & KT_KEY_DATA) && context->event != KT_BRANCH_EVENT)
        kt_labeller_add(labeller, "data", data_name(labeller, context));
    if (labeller->keys & KT_KEY_PID) {
        if (!write_pid(labeller, context))
            return kt_fail_memory(err);
        kt_labeller_add(labeller, "pid", labeller->pid);
    }
    if (labeller->keys & KT_KEY_TID) {
        snprintf(labeller->tid, sizeof(labeller->tid), "%u", context->tid);
        kt_labeller_add(labeller, "tid", labeller->tid);
    }
    return 0;
}

void kt_labeller_merge_pid(struct kt_labeller *labeller)
{
    snprintf(labeller->pid, sizeof(labeller->pid), "other");
}

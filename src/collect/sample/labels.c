#include "collect/sample/labels.h"

#include <string.h>

struct pid_users {
    KT_VEC(uint64_t) start_times;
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

/* A pid's second process in one profile is PID#2, so that the two never merge. */
static bool write_pid(struct kt_labeller *labeller, const struct kt_context *context)
{
    struct pid_users *users = kt_map_get(&labeller->pid_users, context->pid);
    size_t nth = 0;

    if (!users) {
        users = calloc(1, sizeof(*users));
        if (!users || !kt_map_put(&labeller->pid_users, context->pid, users)) {
            free(users);
            return false;
        }
    }
    /* All that our pid namespace cannot see have the pid 0. */
    const uint64_t start_time = context->pid ? context->start_time : 0;
    while (nth < users->start_times.count && users->start_times.items[nth] != start_time)
        nth++;
    if (nth == users->start_times.count && !kt_vec_push(&users->start_times, start_time))
        return false;
    if (nth)
        snprintf(labeller->pid, sizeof(labeller->pid), "%u#%zu", context->pid, nth + 1);
    else
        snprintf(labeller->pid, sizeof(labeller->pid), "%u", context->pid);
    return true;
}

static const char *data_name(const struct kt_labeller *labeller, const struct kt_context *context)
{
    static const char *const regions[] = {
        [KT_DATA_NONE] = "[no address]", [KT_DATA_UNMAPPED] = "[unmapped]",
        [KT_DATA_HEAP] = "[heap]",       [KT_DATA_STACK] = "[stack]",
        [KT_DATA_ANONYMOUS] = "[anon]",  [KT_DATA_AFTER_FILE] = "[anon]",
    };

    if (context->data_kind != KT_DATA_FILE && context->data_kind != KT_DATA_AFTER_FILE)
        return regions[context->data_kind];

    const uint32_t id = KT_FRAME_FILE(context->data);
    uint64_t image;

    kt_files_touch(labeller->files, id);
    if (!(uint32_t)context->data)
        return kt_files_path(labeller->files, id);

    const struct kt_file_names file = kt_files_names(labeller->files, id);
    const char *variable = file.module && kt_module_address_of(file.module, 0, &image)
                               ? kt_module_name_data(file.module, image + (uint32_t)context->data)
                               : NULL;
    if (variable)
        return variable;
    return context->data_kind == KT_DATA_FILE ? file.path : regions[context->data_kind];
}

static void add(struct kt_labeller *labeller, const char *key, const char *value)
{
    labeller->labels[labeller->count++] = (struct kt_label){key, value};
}

int kt_labeller_fill(struct kt_labeller *labeller, const struct kt_context *context,
                     struct kt_error *err)
{
    labeller->count = 0;
    if (labeller->keys & KT_KEY_CGROUP) {
        const struct kt_workload *workload = &labeller->cgroup.workload;
        kt_scope_describe(labeller->scope, context->cgroup, &labeller->cgroup);
        add(labeller, "cgroup", labeller->cgroup.path);
        for (size_t i = 0; labeller->workload && i < workload->count; i++)
            add(labeller, workload->items[i].key, workload->items[i].value);
    }
    if (labeller->keys & KT_KEY_COMM) {
        memcpy(labeller->comm, context->comm, sizeof(context->comm));
        add(labeller, "comm", labeller->comm);
    }
    if (labeller->keys & KT_KEY_CPU) {
        snprintf(labeller->cpu, sizeof(labeller->cpu), "%u", context->cpu);
        add(labeller, "cpu", labeller->cpu);
    }
    if (labeller->keys & KT_KEY_DATA)
        add(labeller, "data", data_name(labeller, context));
    if (labeller->keys & KT_KEY_PID) {
        if (!write_pid(labeller, context))
            return kt_fail_memory(err);
        add(labeller, "pid", labeller->pid);
    }
    if (labeller->keys & KT_KEY_TID) {
        snprintf(labeller->tid, sizeof(labeller->tid), "%u", context->tid);
        add(labeller, "tid", labeller->tid);
    }
    return 0;
}

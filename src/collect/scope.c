/* Opens the scope: finds the target, loads bpf/scope.bpf.c, and shares its maps with others. */
#include "collect/scope.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "base/lock.h"
#include "base/text.h"
#include "collect/kernel_types.h"
#include "collect/loader.h"
#include "collect/scope_names.h"
#include "host/cgroup.h"
#include "scope_format.h"

#include "scope.skel.h"

#define MAX_PROCESSES 32768 /* alive at once */
#define SHORTEST_ROUND_NS (2 * KT_NS_PER_SECOND)
#define UNNAMED "[unnamed]"

struct target_cgroup {
    struct kt_cgroup found;
    char *path; /* from the machine's root */
    struct kt_labels labels;
};

struct kt_scope {
    enum kt_target_kind kind;
    struct kt_notices notices;
    struct scope_bpf *bpf;
    struct kt_bpf_view refusals;
    struct scope_settings settings;
    struct kt_cgroup_mounts mounts;
    KT_VEC(struct target_cgroup) cgroups;
    char *namespace_root; /* these two are paths from the machine's root */
    char *shown_root;
    pthread_mutex_t lock; /* guards what follows */
    struct kt_scope_names names;
    uint64_t round_began_ns;
    uint64_t unnamed; /* times that a cgroup could not be described */
    unsigned holders;
    bool told_overflow;
    uint64_t told_unfollowed;
};

KT_DEFINE_CLEANUP(struct kt_scope, kt_scope_free)

static int fail_dead(struct kt_error *err, pid_t pid)
{
    return kt_fail(err, "no such process: %d; give the pid of a running one, as ps shows it", pid);
}

/* Needs no privilege, so that a slip is reported before the lack of one. */
static int find_target(struct kt_scope *scope, const struct kt_target *target, struct kt_error *err)
{
    if (scope->settings.rule == SCOPE_BY_PROCESS) {
        for (size_t i = 0; i < target->pid_count; i++)
            if (target->pids[i] <= 0 || (kill(target->pids[i], 0) && errno == ESRCH))
                return fail_dead(err, target->pids[i]);
        return target->pid_count ? 0 : kt_fail_usage(err, "the target names no process");
    }
    if (scope->settings.rule != SCOPE_BY_CGROUP)
        return 0;
    if (!kt_vec_reserve(&scope->cgroups, target->cgroup_count))
        return kt_fail_memory(err);
    for (size_t i = 0; i < target->cgroup_count; i++) {
        const struct kt_cgroup_mount *like = i ? scope->cgroups.items[0].found.mount : NULL;
        struct target_cgroup cgroup = {0};
        if (kt_cgroup_find(&scope->mounts, target->cgroups[i], like, &cgroup.found, err))
            return -1;
        scope->cgroups.items[scope->cgroups.count++] = cgroup;
    }
    return target->cgroup_count ? 0 : kt_fail_usage(err, "the target names no cgroup");
}

/* The hierarchy that names cgroups. With nothing mounted it is v2, which always exists. */
static const struct kt_cgroup_mount *naming_mount(const struct kt_scope *scope)
{
    return scope->cgroups.count ? scope->cgroups.items[0].found.mount : scope->mounts.mounts.items;
}

static int load_own_programs(struct kt_scope *scope, const struct kt_target *target,
                             struct kt_error *err)
{
    const bool follows = scope->settings.rule == SCOPE_BY_PROCESS;
    const struct kt_cgroup_mount *mount = naming_mount(scope);
    KT_CLEANUP(kt_kernel_types_close) struct kt_kernel_types types = {0};

    if (KT_OPEN_FITTED(scope_bpf, scope->bpf, &types, err))
        return -1;

    struct scope_bpf *bpf = scope->bpf;
    bpf->rodata->hierarchy_id = mount ? mount->hierarchy_id : 0;
    bpf->rodata->from_next_exec = target->kind == KT_TARGET_COMMAND;
    bpf_program__set_autoload(bpf->progs.enter_owner, follows);
    bpf_program__set_autoload(bpf->progs.follow_fork, follows);
    bpf_program__set_autoload(bpf->progs.follow_free, follows);
    bpf_program__set_autoload(bpf->progs.follow_mkdir, scope->cgroups.count > 0);
    if (follows) {
        bpf_map__set_max_entries(bpf->maps.scope_processes,
                                 KT_MAX(MAX_PROCESSES, 2 * target->pid_count));
        /* Entries are made only at a fork, where the kernel can allocate. */
        bpf_map__set_map_flags(bpf->maps.scope_processes, BPF_F_NO_PREALLOC);
    }
    bpf_map__set_max_entries(bpf->maps.scope_targets, KT_MAX(scope->cgroups.count, 1));
    bpf_map__set_max_entries(bpf->maps.target_paths, KT_MAX(scope->cgroups.count, 1));
    bpf_map__set_max_entries(bpf->maps.scope_names,
                             SCOPE_MAX_NAMES / (1 + scope->settings.crowding));
    scope->names.recorded = bpf->maps.scope_names;
    if (kt_bpf_load(bpf->obj, err))
        return -1;
    return kt_bpf_view_open(&scope->refusals, bpf->maps.scope_refusals, err);
}

static int learn_namespaces(struct kt_scope *scope, struct kt_error *err)
{
    const struct scope_self *self = &scope->bpf->bss->self;
    const struct kt_cgroup_mount *mount = naming_mount(scope);
    struct bpf_test_run_opts run = {.sz = sizeof(run)};

    if (bpf_prog_test_run_opts(bpf_program__fd(scope->bpf->progs.describe_self), &run))
        return kt_bpf_fail(err, errno, "run a BPF program");
    scope->settings.pid_namespace = self->pid_namespace;
    scope->settings.pid_level = self->pid_level;
    scope->settings.controller = self->controller;

    struct stat status;
    if (mount && !stat(mount->folder, &status))
        scope->names.mounted = status.st_ino;

    struct kt_cgroup_info info;
    const char *root = info.path;
    if (!kt_scope_names_describe(&scope->names, self->root_cgroup, &info))
        return kt_fail(err, "cannot find the root of the cgroup hierarchy in the kernel");
    scope->namespace_root = strdup(root);
    /* Paths start at the namespace's root, unless the user is looking beyond it. */
    if (scope->kind == KT_TARGET_MACHINE)
        scope->shown_root = strdup("");
    else
        scope->shown_root = kt_cgroup_path_join(
            root, mount && kt_cgroup_mount_is_foreign(mount) ? mount->root : "");
    return scope->namespace_root && scope->shown_root ? 0 : kt_fail_memory(err);
}

static int add_level(struct scope_settings *settings, uint32_t level, struct kt_error *err)
{
    for (size_t i = 0; i < settings->level_count; i++)
        if (settings->levels[i] == level)
            return 0;
    if (settings->level_count == SCOPE_MAX_LEVELS)
        return kt_fail_usage(err, "the cgroups lie at more than %d depths; name a common parent",
                             SCOPE_MAX_LEVELS);
    settings->levels[settings->level_count++] = level;
    return 0;
}

/* A path that fills the key could be mistaken for a longer one that was cut short. */
static int enter_path(const struct kt_scope *scope, const struct target_cgroup *cgroup)
{
    struct scope_path key = {0};

    if (snprintf(key.text, sizeof(key.text), "/%s", cgroup->path) >= SCOPE_PATH_SIZE - 1) {
        kt_notice(&scope->notices, "a cgroup's path is too long to follow if it is made anew");
        return 0;
    }
    return bpf_map_update_elem(bpf_map__fd(scope->bpf->maps.target_paths), &key, &cgroup->found.id,
                               BPF_ANY);
}

static bool label_target(const struct kt_scope *scope, struct target_cgroup *cgroup)
{
    KT_AUTO_FREE char *folder =
        kt_cgroup_path_join(cgroup->found.mount->folder, cgroup->found.below_mount);
    struct kt_workload workload;

    if (!folder)
        return false;
    kt_workload_of_folder(&workload, scope->names.directory, folder);
    free((void *)cgroup->labels.items);
    return kt_labels_copy(kt_workload_labels(&workload), &cgroup->labels);
}

static int enter_cgroups(struct kt_scope *scope, struct kt_error *err)
{
    const uint8_t present = 1;

    KT_VEC_EACH (cgroup, &scope->cgroups) {
        const struct kt_cgroup *found = &cgroup->found;
        KT_AUTO_FREE char *mounted = kt_cgroup_path_join(scope->namespace_root, found->mount->root);
        cgroup->path = mounted ? kt_cgroup_path_join(mounted, found->below_mount) : NULL;
        if (!cgroup->path || !label_target(scope, cgroup))
            return kt_fail_memory(err);
        if (add_level(&scope->settings, kt_cgroup_path_depth(cgroup->path), err))
            return -1;
        if (bpf_map_update_elem(bpf_map__fd(scope->bpf->maps.scope_targets), &found->id, &present,
                                BPF_ANY) ||
            enter_path(scope, cgroup))
            return kt_bpf_fail(err, errno, "enter the target's cgroups");
        scope->settings.only_cgroup = scope->cgroups.count == 1 ? found->id : 0;
    }
    if (scope->cgroups.count && scope_bpf__attach(scope->bpf))
        return kt_bpf_fail(err, errno, "follow the target's cgroups");
    return 0;
}

/*
 * Forks are followed first, so that no child slips through. The kernel turns a pid of ours into its
 * task when it makes that the owner of a descriptor, and BPF finds the task there.
 */
static int enter_processes(struct kt_scope *scope, const struct kt_target *target,
                           struct kt_error *err)
{
    KT_AUTO_CLOSE int owned = eventfd(0, EFD_CLOEXEC);
    const uint64_t argument = (uint64_t)owned;
    struct bpf_test_run_opts run = {
        .sz = sizeof(run), .ctx_in = &argument, .ctx_size_in = sizeof(argument)};

    if (owned < 0 || scope_bpf__attach(scope->bpf))
        return kt_bpf_fail(err, errno, "follow the target's children");
    for (size_t i = 0; i < target->pid_count; i++) {
        const int errnum =
            fcntl(owned, F_SETOWN, target->pids[i]) ||
                    bpf_prog_test_run_opts(bpf_program__fd(scope->bpf->progs.enter_owner), &run)
                ? errno
                : (int)run.retval;
        if (errnum)
            return errnum == ESRCH ? fail_dead(err, target->pids[i])
                                   : kt_bpf_fail(err, errnum, "enter the target's pids");
    }
    return 0;
}

int kt_scope_open(const struct kt_target *target, const struct kt_notices *notices,
                  struct kt_scope **scope, struct kt_error *err)
{
    static const enum scope_rule rules[] = {
        [KT_TARGET_COMMAND] = SCOPE_BY_PROCESS,
        [KT_TARGET_PIDS] = SCOPE_BY_PROCESS,
        [KT_TARGET_CGROUPS] = SCOPE_BY_CGROUP,
        [KT_TARGET_MACHINE] = SCOPE_EVERYONE,
    };
    KT_CLEANUP(kt_scope_freep) struct kt_scope *made = calloc(1, sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    pthread_mutex_init(&made->lock, NULL);
    made->kind = target->kind;
    made->settings.rule = rules[target->kind];
    /* A few processes and their children get by with a quarter of the room for cgroups' names. */
    made->settings.crowding = made->settings.rule == SCOPE_BY_PROCESS ? 3 : 0;
    if (notices)
        made->notices = *notices;
    if (kt_cgroup_mounts_read(&made->mounts, err) || find_target(made, target, err) ||
        load_own_programs(made, target, err) || learn_namespaces(made, err) ||
        enter_cgroups(made, err))
        return -1;
    if (made->settings.rule == SCOPE_BY_PROCESS && enter_processes(made, target, err))
        return -1;
    *scope = KT_TAKE(made);
    return 0;
}

static void tell_unfollowed(struct kt_scope *scope)
{
    if (scope->settings.rule != SCOPE_BY_PROCESS)
        return;

    const uint64_t total = scope->bpf->bss->unfollowed;
    if (total > scope->told_unfollowed)
        kt_notice(&scope->notices,
                  "%llu processes were not measured: more than %d were alive at once; measure "
                  "their cgroup with -G",
                  (unsigned long long)(total - scope->told_unfollowed), MAX_PROCESSES);
    scope->told_unfollowed = total;
}

/* A cgroup outside the namespace keeps its path from the machine's root. */
static const char *shown(const struct kt_scope *scope, const char *path)
{
    const char *below = kt_cgroup_path_below(path, scope->shown_root);

    return below ? below : path;
}

static void end_round(struct kt_scope *scope)
{
    struct kt_cgroup_info info;

    kt_scope_names_end_round(&scope->names);
    if (scope->told_overflow || !scope->names.overflows ||
        !kt_scope_names_describe(&scope->names, scope->names.crowded, &info))
        return;
    scope->told_overflow = true;
    kt_clean_text(info.path);
    kt_notice(&scope->notices,
              "cgroups that are too many or too deep are charged to their nearest ancestor with a "
              "row, as in '/%.200s'",
              shown(scope, info.path));
}

struct kt_scope *kt_scope_hold(struct kt_scope *scope)
{
    __atomic_add_fetch(&scope->holders, 1, __ATOMIC_RELAXED);
    return scope;
}

void kt_scope_free(struct kt_scope *scope)
{
    if (!scope || __atomic_fetch_sub(&scope->holders, 1, __ATOMIC_ACQ_REL))
        return;
    if (scope->shown_root) {
        tell_unfollowed(scope);
        end_round(scope);
    }
    kt_bpf_view_close(&scope->refusals);
    scope_bpf__destroy(scope->bpf);
    KT_VEC_EACH (cgroup, &scope->cgroups) {
        free(cgroup->found.below_mount);
        free(cgroup->path);
        free((void *)cgroup->labels.items);
    }
    kt_vec_free(&scope->cgroups);
    kt_cgroup_mounts_free(&scope->mounts);
    kt_scope_names_free(&scope->names);
    free(scope->namespace_root);
    free(scope->shown_root);
    pthread_mutex_destroy(&scope->lock);
    free(scope);
}

int kt_scope_load(const struct kt_scope *scope, struct bpf_object *object, struct kt_error *err)
{
    const struct bpf_map *shared[] = {scope->bpf->maps.scope_processes,
                                      scope->bpf->maps.scope_targets, scope->bpf->maps.scope_names,
                                      scope->bpf->maps.scope_refusals};
    struct bpf_map *map = bpf_object__find_map_by_name(object, SCOPE_SETTINGS_SECTION);

    if (!map || bpf_map__set_initial_value(map, &scope->settings, sizeof(scope->settings)))
        return kt_bpf_fail(err, errno, "give the scope's settings to a BPF object");
    for (size_t i = 0; i < KT_COUNT_OF(shared); i++) {
        map = bpf_object__find_map_by_name(object, bpf_map__name(shared[i]));
        if (!map || bpf_map__reuse_fd(map, bpf_map__fd(shared[i])))
            return kt_bpf_fail(err, errno, "share the scope's maps");
    }
    return kt_bpf_load(object, err);
}

int kt_scope_set_directory(struct kt_scope *scope, struct kt_directory *directory,
                           struct kt_error *err)
{
    scope->names.directory = directory;
    KT_VEC_EACH (cgroup, &scope->cgroups)
        if (!label_target(scope, cgroup))
            return kt_fail_memory(err);
    return 0;
}

struct kt_directory *kt_scope_directory(const struct kt_scope *scope)
{
    return scope->names.directory;
}

void kt_scope_describe(struct kt_scope *scope, uint64_t id, struct kt_cgroup_info *info)
{
    KT_LOCK(&scope->lock);

    if (kt_scope_names_describe(&scope->names, id, info)) {
        const char *path = shown(scope, info->path);
        memmove(info->path, path, strlen(path) + 1);
        return;
    }
    snprintf(info->path, sizeof(info->path), UNNAMED);
    kt_workload_init(&info->workload, NULL);
    if (!scope->unnamed++)
        kt_notice(&scope->notices, "some cgroups are shown as " UNNAMED ": their names were "
                                   "forgotten before their rows were read, or memory ran out");
}

void kt_scope_keep(struct kt_scope *scope, uint64_t id)
{
    KT_LOCK(&scope->lock);

    kt_scope_names_keep(&scope->names, id);
}

void kt_scope_tidy(struct kt_scope *scope)
{
    KT_LOCK(&scope->lock);
    const uint64_t now = kt_clock_ns(CLOCK_MONOTONIC);

    /* The margin lets drains that come every two seconds end a round each. */
    if (now - scope->round_began_ns >= SHORTEST_ROUND_NS - SHORTEST_ROUND_NS / 16) {
        scope->round_began_ns = now;
        end_round(scope);
    }
    tell_unfollowed(scope);
}

uint64_t kt_scope_overflows(struct kt_scope *scope)
{
    KT_LOCK(&scope->lock);

    return scope->names.overflows;
}

uint64_t kt_scope_misnamings(struct kt_scope *scope)
{
    const uint64_t *refusals = scope->refusals.values;
    KT_LOCK(&scope->lock);

    return __atomic_load_n(refusals, __ATOMIC_RELAXED) + scope->unnamed;
}

enum kt_target_kind kt_scope_kind(const struct kt_scope *scope)
{
    return scope->kind;
}

bool kt_scope_sees_all(const struct kt_scope *scope)
{
    return !scope->settings.pid_level;
}

const char *kt_scope_target_cgroup(const struct kt_scope *scope, size_t index)
{
    return index < scope->cgroups.count ? shown(scope, scope->cgroups.items[index].path) : NULL;
}

struct kt_labels kt_scope_target_labels(const struct kt_scope *scope, size_t index)
{
    return scope->cgroups.items[index].labels;
}

static char *folder_in(const struct kt_scope *scope, const struct kt_cgroup_mount *mount,
                       const char *path)
{
    if (!mount)
        return NULL;
    KT_AUTO_FREE char *mounted = kt_cgroup_path_join(scope->namespace_root, mount->root);
    KT_AUTO_FREE char *whole = kt_cgroup_path_join(scope->shown_root, path);
    const char *below = mounted && whole ? kt_cgroup_path_below(whole, mounted) : NULL;
    return below ? kt_cgroup_path_join(mount->folder, below) : NULL;
}

char *kt_scope_cgroup_folder(const struct kt_scope *scope, const char *controller, const char *path)
{
    return folder_in(
        scope, controller ? kt_cgroup_mount_with(&scope->mounts, controller) : naming_mount(scope),
        path);
}

bool kt_scope_cgroup_exists(const struct kt_scope *scope, const char *path)
{
    KT_AUTO_FREE char *folder = folder_in(scope, naming_mount(scope), path);

    return folder && !access(folder, F_OK);
}

uint64_t kt_scope_map_bytes(const struct kt_scope *scope)
{
    return kt_bpf_map_bytes(scope->bpf->maps.scope_processes) +
           kt_bpf_map_bytes(scope->bpf->maps.scope_targets) +
           kt_bpf_map_bytes(scope->bpf->maps.scope_names) +
           kt_bpf_map_bytes(scope->bpf->maps.scope_refusals);
}

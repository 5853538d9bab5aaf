/* A folder is always watched before it is read, so that no change falls between the two. */
#include "fleet/pods/name_files.h"

#include <libgen.h>
#include <sys/stat.h>

#include "base/folder.h"
#include "base/hash.h"
#include "base/text.h"
#include "fleet/pods/guess.h"
#include "format/rocm/json_walk.h"
#include "host/workload.h"

#define DOCKER_ROOT "/var/lib/docker"
#define PODMAN_ROOT "/var/lib/containers/storage"
#define ARRIVALS (IN_CREATE | IN_MOVED_TO)
#define WRITES (IN_CLOSE_WRITE | IN_MOVED_TO)

/* An engine that is not installed is no trouble, unless its folder was named. */
static void open_folder(struct kt_name_reading *reading, struct kt_folder *folder, const char *path,
                        bool expected, struct kt_error *trouble)
{
    kt_watcher_watch(reading->watcher, path, ARRIVALS);
    if (!kt_folder_open(folder, "%s", path) && (expected || errno != ENOENT) && !*trouble->message)
        kt_error_set(trouble, false, errno, "cannot read '%s'", path);
}

struct pod {
    char text[NAME_MAX + 1];
    const char *namespace, *name, *id;
};

/* NAMESPACE_POD_ID. Kubernetes allows no '_' in a name, so none can pass for another's. */
static bool parse_pod(const char *folder, struct pod *pod)
{
    char *rest = pod->text;

    snprintf(pod->text, sizeof(pod->text), "%s", folder);
    pod->namespace = strsep(&rest, "_");
    pod->name = strsep(&rest, "_");
    pod->id = strsep(&rest, "_");
    return pod->id && !rest && *pod->namespace && *pod->name && strlen(pod->id) <= KT_POD_ID_LENGTH;
}

static void read_pod(const struct kt_name_reading *reading, const char *folder)
{
    char workload[NAME_MAX + 1];
    struct pod pod;

    if (!parse_pod(folder, &pod))
        return;
    /* A static pod's id is a hash, with no dashes. */
    const size_t length = strchr(pod.id, '-') ? kt_guess_from_pod(pod.name)
                                              : kt_guess_from_static_pod(pod.name, reading->node);
    snprintf(workload, sizeof(workload), "%.*s", (int)length, pod.name);
    const struct kt_label names[] = {
        {"namespace", pod.namespace}, {"pod_name", pod.name}, {"workload", workload}};
    reading->put(reading->context, pod.id, (struct kt_labels){names, KT_COUNT_OF(names)}, 0);
}

static const char *cut_last_step(char *path)
{
    char *slash = strrchr(path, '/');

    if (!slash)
        return "";
    *slash = '\0';
    return slash + 1;
}

/*
 * POD_NAMESPACE_CONTAINER-ID.log leads to .../NAMESPACE_POD_ID/CONTAINER/N.log. The kubelet cuts
 * the link's name to 255 bytes, so only its target tells where the container's id begins.
 */
static void read_link(const struct kt_name_reading *reading, const char *path, const char *link)
{
    char target[PATH_MAX] = "", start[3 * NAME_MAX], key[KT_NAME_KEY_SIZE];
    struct pod pod;

    if (readlink(path, target, sizeof(target) - 1) < 0)
        return;
    cut_last_step(target);
    const struct kt_label name = {"container_name", cut_last_step(target)};
    if (!parse_pod(cut_last_step(target), &pod) || !*name.value)
        return;
    snprintf(start, sizeof(start), "%s_%s_%s-", pod.name, pod.namespace, name.value);
    if (!kt_starts_with(link, start))
        return;
    snprintf(key, sizeof(key), KT_CONTAINER_IN_POD, pod.id, link + strlen(start));
    reading->put(reading->context, key, (struct kt_labels){&name, 1}, 0);
}

static void read_kubelet(struct kt_name_reading *reading)
{
    const char *logs = reading->options->pod_logs ? reading->options->pod_logs : KT_POD_LOGS;
    KT_AUTO_FOLDER struct kt_folder pods, links;
    char copy[PATH_MAX], beside[PATH_MAX];

    open_folder(reading, &pods, logs, true, &reading->pods_trouble);
    for (const char *name; (name = kt_folder_next(&pods));)
        read_pod(reading, name);

    snprintf(copy, sizeof(copy), "%s", logs);
    snprintf(beside, sizeof(beside), "%s/containers", dirname(copy));
    open_folder(reading, &links, beside, true, &reading->pods_trouble);
    for (const char *name; (name = kt_folder_next(&links));)
        read_link(reading, links.path, name);
}

/* What Docker or Podman says of one container. */
struct container {
    char id[NAME_MAX + 1], name[NAME_MAX + 1];
    bool has_started;
};

static void put_container(const struct kt_name_reading *reading, const struct container *container,
                          uint64_t stamp)
{
    const char *name = container->name + (*container->name == '/');
    char workload[NAME_MAX + 1];

    snprintf(workload, sizeof(workload), "%.*s", (int)kt_guess_from_container(name), name);
    const struct kt_label names[] = {{"container_name", name}, {"workload", workload}};
    if (*name)
        reading->put(reading->context, container->id, (struct kt_labels){names, KT_COUNT_OF(names)},
                     stamp);
}

/* The other members are passed over unread: they can be large, and can hold secrets. */
static int take_member(struct kt_json_walk *walk, const char *key, void *context)
{
    struct container *container = context;
    const bool is_start = !strcmp(key, "HasBeenStartedBefore"), is_id = !strcmp(key, "id");

    if (!is_start && !is_id && strcmp(key, "Name") != 0 && strcmp(key, "names") != 0)
        return kt_json_walk_skip(walk);
    json_auto_t *value = kt_json_walk_take(walk);
    const char *text = json_string_value(json_is_array(value) ? json_array_get(value, 0) : value);
    if (is_start)
        container->has_started = json_is_true(value);
    else if (text)
        snprintf(is_id ? container->id : container->name, NAME_MAX + 1, "%s", text);
    return value ? 0 : -1;
}

typedef int json_reader(struct kt_json_walk *walk, kt_json_step *step, void *context);

/* A file that is missing has not been written yet, or has gone with its container. */
static void read_json(struct kt_name_reading *reading, const char *path, json_reader *read_top,
                      kt_json_step *step, void *context)
{
    struct kt_error err;
    KT_AUTO_FCLOSE FILE *stream = fopen(path, "re");
    struct kt_json_walk walk = {.stream = stream, .err = &err};

    if (!stream && errno != ENOENT && errno != ENOTDIR)
        kt_error_set(&reading->containers_trouble, false, errno, "cannot read '%s'", path);
    if (stream && read_top(&walk, step, context))
        kt_error_set(&reading->containers_trouble, false, 0, "'%s': %s", path, err.message);
    kt_vec_free(&walk.text);
}

static uint64_t stamp_of(const char *path)
{
    struct stat status;

    if (stat(path, &status))
        return 0;
    const int64_t state[] = {(int64_t)status.st_ino, status.st_size, status.st_mtim.tv_sec,
                             status.st_mtim.tv_nsec};
    return kt_hash(state, sizeof(state));
}

/*
 * Docker writes the file after it has made the folder, and Compose renames a container before it
 * starts it. So the folder is watched up to that start, after which health checks rewrite the file.
 */
static void read_docker_container(struct kt_name_reading *reading, const char *folder,
                                  const char *id)
{
    KT_AUTO_FREE char *path = kt_format("%s/config.v2.json", folder);
    const uint64_t stamp = path ? stamp_of(path) : 0;
    struct container container = {0};

    if (!path || (stamp && reading->keep(reading->context, id, stamp)))
        return;
    const int watch = kt_watcher_watch(reading->watcher, folder, WRITES);
    read_json(reading, path, kt_json_walk_object, take_member, &container);
    snprintf(container.id, sizeof(container.id), "%s", id);
    put_container(reading, &container, stamp);
    if (container.has_started && *container.name)
        kt_watcher_forget(reading->watcher, watch);
}

static void read_docker(struct kt_name_reading *reading)
{
    const char *root = reading->options->docker_root;
    KT_AUTO_FOLDER struct kt_folder containers;
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/containers", root ? root : DOCKER_ROOT);
    open_folder(reading, &containers, path, root, &reading->containers_trouble);
    for (const char *id; (id = kt_folder_next(&containers));)
        read_docker_container(reading, containers.path, id);
}

static int take_podman_container(struct kt_json_walk *walk, const char *key, void *reading)
{
    struct container container = {0};

    (void)key;
    if (kt_json_walk_object(walk, take_member, &container))
        return -1;
    put_container(reading, &container, 0);
    return 0;
}

/* Each storage driver has a folder DRIVER-containers. Containers run with --rm are listed apart. */
static void read_podman(struct kt_name_reading *reading)
{
    static const char *const lists[] = {"containers.json", "volatile-containers.json"};
    const char *root = reading->options->podman_root;
    KT_AUTO_FOLDER struct kt_folder storage;

    open_folder(reading, &storage, root ? root : PODMAN_ROOT, root, &reading->containers_trouble);
    for (const char *name; (name = kt_folder_next(&storage));) {
        if (!kt_ends_with(name, "-containers"))
            continue;
        kt_watcher_watch(reading->watcher, storage.path, WRITES);
        for (size_t i = 0; i < KT_COUNT_OF(lists); i++) {
            KT_AUTO_FREE char *path = kt_format("%s/%s", storage.path, lists[i]);
            if (path)
                read_json(reading, path, kt_json_walk_array, take_podman_container, reading);
        }
    }
}

void kt_name_files_read(struct kt_name_reading *reading)
{
    read_kubelet(reading);
    read_docker(reading);
    read_podman(reading);
}

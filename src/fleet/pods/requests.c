#include "fleet/pods/requests.h"

#include <math.h>

#include "base/hash.h"
#include "base/infile.h"
#include "base/number.h"
#include "base/text.h"
#include "base/util.h"
#include "format/rocm/json_walk.h"

/* Further containers of a pod count only towards the pod's own request. */
#define MAX_CONTAINERS 256
#define MAX_REQUESTS 65536
#define NAME_SIZE 64

/* The kubelet gives a CPU 1,024 shares, and spreads shares evenly over the weights of cgroup v2. */
#define SHARES_PER_CPU 1024.0
#define FEWEST_SHARES 2
#define SHARES_PER_WEIGHT (262142.0 / 9999)

bool kt_parse_quantity(const char *text, double *amount)
{
    static const struct {
        const char *suffix;
        double scale;
    } units[] = {{"", 1},        {"n", 1e-9},    {"u", 1e-6},    {"m", 1e-3},
                 {"k", 1e3},     {"M", 1e6},     {"G", 1e9},     {"T", 1e12},
                 {"P", 1e15},    {"E", 1e18},    {"Ki", 0x1p10}, {"Mi", 0x1p20},
                 {"Gi", 0x1p30}, {"Ti", 0x1p40}, {"Pi", 0x1p50}, {"Ei", 0x1p60}};
    char *end;
    const double number = kt_strtod(text, &end);

    if (end == text || end > text + strspn(text, KT_DIGITS ".eE+-"))
        return false;
    for (size_t i = 0; i < KT_COUNT_OF(units); i++) {
        if (!strcmp(end, units[i].suffix)) {
            *amount = number * units[i].scale;
            return *amount >= 0 && *amount <= 0x1p63;
        }
    }
    return false;
}

static uint64_t key_of(const char *pod, const char *container)
{
    return kt_hash(pod, strlen(pod)) * 31 + kt_hash(container, strlen(container));
}

const struct kt_resources *kt_requests_find(const struct kt_map *requests, const char *pod,
                                            const char *container)
{
    return kt_map_get(requests, key_of(pod, container));
}

struct container {
    char name[NAME_SIZE], restart_policy[NAME_SIZE];
    struct kt_resources requested;
};

/* The pod that is being read. */
struct reading {
    struct kt_map *requests;
    bool has_items;
    char id[NAME_SIZE];
    struct kt_resources own, sum; /* what its spec requests for the whole, and for its containers */
    KT_VEC(struct container) containers;
    struct container container;
    bool in_init, is_odd;
};

static int take_text(struct kt_json_walk *walk, char text[NAME_SIZE])
{
    json_auto_t *value = kt_json_walk_take(walk);

    snprintf(text, NAME_SIZE, "%s", json_is_string(value) ? json_string_value(value) : "");
    return value ? 0 : -1;
}

static bool read_amount(const json_t *resources, const char *name, double *amount)
{
    const json_t *value = json_object_get(json_object_get(resources, "requests"), name);

    return !value || (json_is_string(value) && kt_parse_quantity(json_string_value(value), amount));
}

static int take_resources(struct kt_json_walk *walk, struct reading *reading,
                          struct kt_resources *requested)
{
    json_auto_t *resources = kt_json_walk_take(walk);

    reading->is_odd |= !read_amount(resources, "cpu", &requested->cpus) ||
                       !read_amount(resources, "memory", &requested->bytes);
    return resources ? 0 : -1;
}

/* Go writes an empty list as null. */
static int walk_list(struct kt_json_walk *walk, kt_json_step *step, struct reading *reading)
{
    char first;

    return fscanf(walk->stream, " %c", &first) == 1 && ungetc(first, walk->stream) == 'n'
               ? kt_json_walk_skip(walk)
               : kt_json_walk_array(walk, step, reading);
}

static int step_in_container(struct kt_json_walk *walk, const char *key, void *context)
{
    struct reading *reading = context;

    if (!strcmp(key, "name"))
        return take_text(walk, reading->container.name);
    if (!strcmp(key, "restartPolicy"))
        return take_text(walk, reading->container.restart_policy);
    return !strcmp(key, "resources") ? take_resources(walk, reading, &reading->container.requested)
                                     : kt_json_walk_skip(walk);
}

/* Of the init containers, only those that always restart go on running beside the others. */
static int take_container(struct kt_json_walk *walk, const char *key, void *context)
{
    struct reading *reading = context;
    const struct container *container = &reading->container;

    (void)key;
    reading->container = (struct container){0};
    if (kt_json_walk_object(walk, step_in_container, reading))
        return -1;
    if (!reading->in_init || !strcmp(container->restart_policy, "Always")) {
        reading->sum.cpus += container->requested.cpus;
        reading->sum.bytes += container->requested.bytes;
    }
    return reading->containers.count == MAX_CONTAINERS ||
                   kt_vec_push(&reading->containers, *container)
               ? 0
               : kt_fail_memory(walk->err);
}

static int step_in_spec(struct kt_json_walk *walk, const char *key, void *context)
{
    struct reading *reading = context;

    reading->in_init = !strcmp(key, "initContainers");
    if (reading->in_init || !strcmp(key, "containers"))
        return walk_list(walk, take_container, reading);
    return !strcmp(key, "resources") ? take_resources(walk, reading, &reading->own)
                                     : kt_json_walk_skip(walk);
}

static int step_in_metadata(struct kt_json_walk *walk, const char *key, void *context)
{
    struct reading *reading = context;

    return !strcmp(key, "uid") ? take_text(walk, reading->id) : kt_json_walk_skip(walk);
}

static int step_in_pod(struct kt_json_walk *walk, const char *key, void *reading)
{
    if (!strcmp(key, "metadata"))
        return kt_json_walk_object(walk, step_in_metadata, reading);
    return !strcmp(key, "spec") ? kt_json_walk_object(walk, step_in_spec, reading)
                                : kt_json_walk_skip(walk);
}

static int put(const struct reading *reading, const char *container, struct kt_resources requested,
               struct kt_error *err)
{
    const uint64_t key = key_of(reading->id, container);

    if (reading->requests->count == MAX_REQUESTS)
        return kt_fail(err, "it has more than %d pods and containers", MAX_REQUESTS);
    struct kt_resources *copy = malloc(sizeof(*copy));
    free(kt_map_remove(reading->requests, key));
    if (!copy || !kt_map_put(reading->requests, key, copy)) {
        free(copy);
        return kt_fail_memory(err);
    }
    *copy = requested;
    return 0;
}

static int take_pod(struct kt_json_walk *walk, const char *key, void *context)
{
    struct reading *reading = context;

    (void)key;
    *reading->id = '\0';
    reading->own = reading->sum = (struct kt_resources){0};
    reading->containers.count = 0;
    reading->is_odd = false;
    if (kt_json_walk_object(walk, step_in_pod, reading))
        return -1;
    if (reading->is_odd)
        return 0;
    KT_VEC_EACH (container, &reading->containers)
        if (put(reading, container->name, container->requested, walk->err))
            return -1;
    return put(reading, "",
               (struct kt_resources){fmax(reading->own.cpus, reading->sum.cpus),
                                     fmax(reading->own.bytes, reading->sum.bytes)},
               walk->err);
}

static int step_in_list(struct kt_json_walk *walk, const char *key, void *context)
{
    struct reading *reading = context;

    if (strcmp(key, "items") != 0)
        return kt_json_walk_skip(walk);
    reading->has_items = true;
    return walk_list(walk, take_pod, reading);
}

int kt_requests_read(FILE *pod_list, struct kt_map *requests, struct kt_error *err)
{
    struct kt_json_walk walk = {.stream = pod_list, .err = err};
    struct reading reading = {.requests = requests};
    const int result = kt_json_walk_object(&walk, step_in_list, &reading);

    kt_vec_free(&walk.text);
    kt_vec_free(&reading.containers);
    return result || reading.has_items ? result : kt_fail(err, "it is no list of pods");
}

/* Each weight stands for about 26 millicores, and the lowest also for no request at all. */
double kt_cpus_of_weight(uint64_t weight)
{
    if (weight <= 1)
        return 0;

    const double fewest = FEWEST_SHARES + ceil((double)(weight - 1) * SHARES_PER_WEIGHT);
    const double too_many = FEWEST_SHARES + ceil((double)weight * SHARES_PER_WEIGHT);
    const double lowest = ceil(fewest * 1000 / SHARES_PER_CPU), round = ceil(lowest / 50) * 50;
    return (round * SHARES_PER_CPU / 1000 < too_many ? round : ceil(lowest / 25) * 25) / 1000;
}

/* 0 for a missing file, and for "max". */
static uint64_t read_number(const char *folder, const char *file)
{
    char text[32];

    return folder && kt_read_value(text, sizeof(text), "%s/%s", folder, file)
               ? strtoull(text, NULL, 10)
               : 0;
}

struct kt_resources kt_requests_estimate(const struct kt_scope *scope, const char *path)
{
    KT_AUTO_FREE char *cpu = kt_scope_cgroup_folder(scope, "cpu", path);
    KT_AUTO_FREE char *memory = kt_scope_cgroup_folder(scope, "memory", path);
    const uint64_t shares = read_number(cpu, "cpu.shares");
    const double protected =
        fmax((double)read_number(memory, "memory.min"), (double)read_number(memory, "memory.low"));
    uint64_t limit = 0;

    /* Only a guaranteed pod's limit is its request too. In cgroup v1 no limit is a huge number. */
    if (!strstr(path, "burstable") && !strstr(path, "besteffort"))
        limit = read_number(memory, "memory.max") + read_number(memory, "memory.limit_in_bytes");
    return (struct kt_resources){shares > FEWEST_SHARES
                                     ? ceil((double)shares * 1000 / SHARES_PER_CPU) / 1000
                                     : kt_cpus_of_weight(read_number(cpu, "cpu.weight")),
                                 fmax(protected, limit < 1ULL << 62 ? (double)limit : 0)};
}

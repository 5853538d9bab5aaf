/*
 * rocprofv3's *_results.json. A process's tables may come before or after its samples, so samples
 * are summed under the file's own ids, and named when the process's object ends.
 */
#include <inttypes.h>

#include "base/number.h"
#include "base/text.h"
#include "format/rocm/hardware.h"
#include "format/rocm/json_walk.h"
#include "format/rocm/rocprof.h"

#define TOP_KEY "rocprofiler-sdk-tool"
#define NO_INSTRUCTION UINT64_MAX

/* It has no padding. */
struct sample_key {
    uint64_t dispatch, instruction, place;
    uint32_t reason;
    uint32_t code_object; /* only with NO_INSTRUCTION, as is the offset */
    uint64_t offset;
};

_Static_assert(sizeof(struct sample_key) == sizeof(struct kt_gpu_site), "both are keys");

/* Two numbers under an id: a dispatch's kernel and agent, or an agent's name and wave size. */
struct pair {
    uint64_t first, second;
};

struct pairs {
    struct kt_intern ids;
    KT_VEC(struct pair) all;
};

struct names {
    KT_VEC(uint32_t) ids;
};

struct process {
    struct kt_gpu_tally *tally;
    struct kt_wave_table samples;
    struct pairs dispatches, kernels, agents;
    struct names instructions, comments;
    struct kt_gpu_interval interval;
    int (*read_item)(struct process *process, const json_t *item); /* of the current array */
};

struct results {
    struct kt_gpu_tally *tally;
    const struct kt_dispatches *traced;
    bool found;
    bool unweighed; /* a process has samples, and gives no interval */
};

static int put(struct process *process, struct pairs *pairs, uint64_t id, struct pair pair)
{
    uint32_t index;
    const int added = kt_intern_add(&pairs->ids, &id, sizeof(id), &index);

    return added < 0 || (added && !kt_vec_push(&pairs->all, pair))
               ? kt_fail_memory(process->tally->err)
               : 0;
}

static const struct pair *get(const struct pairs *pairs, uint64_t id)
{
    uint32_t index;

    return kt_intern_find(&pairs->ids, &id, sizeof(id), &index) ? &pairs->all.items[index] : NULL;
}

static bool to_number(const json_t *value, uint64_t *number)
{
    struct kt_error ignored;

    *number = json_is_true(value) ? 1 : (uint64_t)json_integer_value(value);
    if (json_is_string(value))
        return !kt_parse_u64(json_string_value(value), 0, UINT64_MAX, number, &ignored);
    return json_is_boolean(value) || (json_is_integer(value) && json_integer_value(value) >= 0);
}

static uint64_t number_or(const json_t *object, const char *key, uint64_t fallback)
{
    uint64_t number;

    return to_number(json_object_get(object, key), &number) ? number : fallback;
}

static int require_number(struct process *process, const json_t *object, const char *key,
                          uint64_t *number)
{
    const json_t *value = json_object_get(object, key);

    if (to_number(value, number))
        return 0;
    if (!value)
        return kt_fail(process->tally->err, "the record that ends here has no '%s'", key);
    return kt_fail(
        process->tally->err,
        "'%s' in the record that ends here is not a whole number of 64 bits; if another tool has "
        "rounded it, import the file as rocprofv3 wrote it",
        key);
}

static int read_place(struct process *process, const json_t *hardware_id, uint64_t *place)
{
    for (size_t i = 0; i < KT_PLACE_FIELD_COUNT; i++) {
        const struct kt_place_field *field = &kt_place_fields[i];
        char spaced[32];
        uint64_t value;
        if (!(process->tally->place_mask & kt_place_mask(field)))
            continue;
        /* Some releases end a key with a space. */
        snprintf(spaced, sizeof(spaced), "%s ", field->json_name);
        if (require_number(process, hardware_id,
                           json_object_get(hardware_id, spaced) ? spaced : field->json_name,
                           &value))
            return -1;
        if (value >> field->width)
            return kt_fail(process->tally->err,
                           "'%s' is %" PRIu64 ", beyond gfx9's range; leave it out of --by",
                           field->json_name, value);
        *place |= value << field->shift;
    }
    return 0;
}

static int read_reason(struct process *process, const json_t *record, uint32_t *reason)
{
    const json_t *snapshot = json_object_get(record, "snapshot");
    const char *name = json_string_value(json_object_get(snapshot, "stall_reason"));

    return name ? kt_gpu_tally_reason(process->tally, name, reason) : 0;
}

static int read_sample(struct process *process, const json_t *item)
{
    const json_t *record = json_object_get(item, "record"), *pc = json_object_get(record, "pc");
    struct sample_key key = {.dispatch = number_or(record, "dispatch_id", 0),
                             .instruction = number_or(item, "inst_index", NO_INSTRUCTION)};
    enum kt_wave_state state = KT_WAVE_UNKNOWN;
    uint64_t mask, issued;

    if (require_number(process, record, "exec_mask", &mask) ||
        read_place(process, json_object_get(record, "hw_id"), &key.place))
        return -1;
    if (json_object_get(record, "wave_issued")) {
        if (require_number(process, record, "wave_issued", &issued) ||
            (!issued && read_reason(process, record, &key.reason)))
            return -1;
        state = issued ? KT_WAVE_ISSUED : KT_WAVE_STALLED;
    }
    if (key.instruction == NO_INSTRUCTION) {
        key.code_object = number_or(pc, "code_object_id", 0);
        key.offset = number_or(pc, "code_object_offset", 0);
    }
    return kt_wave_table_add(&process->samples, &key, kt_wave_sample(mask, state))
               ? 0
               : kt_fail_memory(process->tally->err);
}

static int read_dispatch(struct process *process, const json_t *item)
{
    const json_t *info = json_object_get(item, "dispatch_info");
    struct pair pair = {.second =
                            number_or(json_object_get(info, "agent_id"), "handle", UINT64_MAX)};
    uint64_t id;

    if (require_number(process, info, "dispatch_id", &id) ||
        require_number(process, info, "kernel_id", &pair.first))
        return -1;
    return put(process, &process->dispatches, id, pair);
}

static int read_kernel(struct process *process, const json_t *item)
{
    static const char *const keys[] = {"formatted_kernel_name", "demangled_kernel_name",
                                       "truncated_kernel_name", "kernel_name"};
    uint32_t name = 0;

    for (size_t i = 0; !name && i < KT_COUNT_OF(keys); i++) {
        const char *text = json_string_value(json_object_get(item, keys[i]));
        if (text && kt_gpu_tally_name(process->tally, text, &name))
            return -1;
    }
    return name ? put(process, &process->kernels, number_or(item, "kernel_id", UINT64_MAX),
                      (struct pair){.first = name})
                : 0;
}

static int read_agent(struct process *process, const json_t *item)
{
    const uint64_t handle = number_or(json_object_get(item, "id"), "handle", 0);
    const struct pair pair = {
        number_or(item, "logical_node_id", number_or(item, "node_id", handle)),
        number_or(item, "wave_front_size", 0)};

    return put(process, &process->agents, handle, pair);
}

static int add_name(struct process *process, struct names *names, const json_t *item)
{
    const char *text = json_string_value(item);
    uint32_t id;

    if (kt_gpu_tally_name(process->tally, text ? text : "", &id))
        return -1;
    return kt_vec_push(&names->ids, id) ? 0 : kt_fail_memory(process->tally->err);
}

static int read_instruction(struct process *process, const json_t *item)
{
    return add_name(process, &process->instructions, item);
}

static int read_comment(struct process *process, const json_t *item)
{
    return add_name(process, &process->comments, item);
}

static int step_into_item(struct kt_json_walk *walk, const char *key, void *context)
{
    struct process *process = context;
    json_auto_t *item = kt_json_walk_take(walk);

    (void)key;
    return item ? process->read_item(process, item) : -1;
}

/* The names of the wanted arrays differ, so one table serves for every level. */
static int step_into_table(struct kt_json_walk *walk, const char *key, void *context)
{
    static const struct {
        const char *key;
        int (*read_item)(struct process *process, const json_t *item);
    } tables[] = {
        {"pc_sample_host_trap", read_sample},
        {"pc_sample_stochastic", read_sample},
        {"kernel_dispatch", read_dispatch},
        {"kernel_symbols", read_kernel},
        {"agents", read_agent},
        {"pc_sample_instructions", read_instruction},
        {"pc_sample_comments", read_comment},
    };
    struct process *process = context;

    for (size_t i = 0; i < KT_COUNT_OF(tables); i++) {
        if (!strcmp(key, tables[i].key)) {
            process->read_item = tables[i].read_item;
            return kt_json_walk_array(walk, step_into_item, process);
        }
    }
    return kt_json_walk_skip(walk);
}

/* rocprofv3's own settings. Releases that do not write these two leave the interval unknown. */
static int step_into_metadata(struct kt_json_walk *walk, const char *key, void *context)
{
    static const char *const units[] = {
        [KT_GPU_CYCLES] = "cycles",
        [KT_GPU_MICROSECONDS] = "time",
        [KT_GPU_INSTRUCTIONS] = "instructions",
    };
    struct process *process = context;

    if (strcmp(key, "config") != 0)
        return kt_json_walk_skip(walk);

    json_auto_t *config = kt_json_walk_take(walk);
    const char *unit = json_string_value(json_object_get(config, "pc_sampling_unit"));
    for (size_t i = 0; unit && i < KT_COUNT_OF(units); i++)
        if (!strcmp(unit, units[i]))
            process->interval = (struct kt_gpu_interval){
                number_or(config, "pc_sampling_interval", 0), (enum kt_gpu_unit)i};
    return config ? 0 : -1;
}

static int step_into_section(struct kt_json_walk *walk, const char *key, void *process)
{
    if (!strcmp(key, "metadata"))
        return kt_json_walk_object(walk, step_into_metadata, process);
    if (!strcmp(key, "buffer_records") || !strcmp(key, "strings"))
        return kt_json_walk_object(walk, step_into_table, process);
    return step_into_table(walk, key, process);
}

static int name_dispatch(const struct process *process, const struct kt_dispatches *traced,
                         uint64_t id, struct kt_gpu_site *site)
{
    const struct pair *dispatch = get(&process->dispatches, id);

    if (!dispatch) {
        const struct kt_dispatch *known = kt_dispatches_find(traced, id);
        const bool joined = traced->given || process->dispatches.all.count;
        site->device = known ? known->device : 0;
        site->kernel = known ? known->kernel : joined ? process->tally->unmatched : 0;
        return 0;
    }
    const struct pair *kernel = get(&process->kernels, dispatch->first);
    const struct pair *agent = get(&process->agents, dispatch->second);
    site->wave_size = agent && agent->second == 32 ? 32 : 0;
    site->kernel = kernel ? kernel->first : 0;
    if (!kernel &&
        kt_gpu_tally_format_name(process->tally, &site->kernel, "kernel %" PRIu64, dispatch->first))
        return -1;
    if (dispatch->second == UINT64_MAX)
        return 0;
    return kt_gpu_tally_format_name(process->tally, &site->device, "Agent %" PRIu64,
                                    agent ? agent->first : dispatch->second);
}

static int name_code(const struct process *process, const struct sample_key *key,
                     struct kt_gpu_site *site)
{
    if (key->instruction == NO_INSTRUCTION) {
        site->has_pc = true;
        site->pc = key->offset;
        return key->code_object
                   ? kt_gpu_tally_format_name(process->tally, &site->line, "code object %" PRIu32,
                                              key->code_object)
                   : kt_gpu_tally_name(process->tally, "[unknown code object]", &site->line);
    }
    if (key->instruction >= process->instructions.ids.count)
        return kt_fail(process->tally->err,
                       "a sample of this process has inst_index %" PRIu64
                       ", but pc_sample_instructions holds only %zu",
                       key->instruction, process->instructions.ids.count);
    site->instruction = process->instructions.ids.items[key->instruction];
    if (key->instruction < process->comments.ids.count)
        site->line = process->comments.ids.items[key->instruction];
    return 0;
}

static int finish_process(struct process *process, const struct kt_dispatches *traced)
{
    if (!kt_wave_table_flush(&process->samples))
        return kt_fail_memory(process->tally->err);
    KT_VEC_EACH (row, &process->samples.rows) {
        struct sample_key key;
        memcpy(&key, row->key, sizeof(key));
        struct kt_gpu_site site = {.reason = key.reason, .place = key.place};
        if (name_dispatch(process, traced, key.dispatch, &site) ||
            name_code(process, &key, &site) || kt_gpu_tally_add(process->tally, &site, row->sums))
            return -1;
    }
    return 0;
}

/* A file is one run, with one interval. */
static int note_interval(struct results *results, const struct process *process)
{
    struct kt_gpu_tally *tally = results->tally;

    if (!process->samples.rows.count)
        return 0;
    results->unweighed |= !process->interval.length;
    if (kt_gpu_interval_agree(&tally->interval, process->interval, tally->err))
        return kt_fail_within(tally->err, "import each run on its own, with its own interval");
    if (results->unweighed && tally->interval.length && !tally->options->interval.length)
        return kt_fail(tally->err, "only some processes give their sampling interval; import each "
                                   "run on its own, or give --interval");
    return 0;
}

static void free_process(struct process *process)
{
    struct pairs *const tables[] = {&process->dispatches, &process->kernels, &process->agents};

    for (size_t i = 0; i < KT_COUNT_OF(tables); i++) {
        kt_intern_free(&tables[i]->ids);
        kt_vec_free(&tables[i]->all);
    }
    kt_wave_table_free(&process->samples);
    kt_vec_free(&process->instructions.ids);
    kt_vec_free(&process->comments.ids);
}

static int step_into_process(struct kt_json_walk *walk, const char *key, void *context)
{
    struct results *results = context;
    KT_CLEANUP(free_process) struct process process = {.tally = results->tally};

    (void)key;
    if (kt_json_walk_object(walk, step_into_section, &process) ||
        finish_process(&process, results->traced))
        return -1;
    return note_interval(results, &process);
}

static int step_into_top(struct kt_json_walk *walk, const char *key, void *context)
{
    struct results *results = context;

    if (strcmp(key, TOP_KEY) != 0)
        return kt_json_walk_skip(walk);
    results->found = true;
    return kt_json_walk_array(walk, step_into_process, results);
}

int kt_rocprof_read_json(struct kt_rocm_input input, uint64_t line, struct kt_gpu_tally *tally,
                         const struct kt_dispatches *traced)
{
    struct kt_json_walk walk = {.stream = input.stream, .err = tally->err, .line = line};
    struct results results = {.tally = tally, .traced = traced};
    const bool failed =
        kt_json_walk_object(&walk, step_into_top, &results) || kt_json_walk_end(&walk);

    kt_vec_free(&walk.text);
    if (failed)
        return kt_fail_within(tally->err, "%s: line %" PRIu64 ", column %" PRIu64, input.name,
                              walk.line, walk.column);
    return results.found
               ? 0
               : kt_fail(tally->err, "%s has no key '" TOP_KEY "'; is it rocprofv3's results.json?",
                         input.name);
}

#include <inttypes.h>
#include <string.h>

#include "base/input.h"
#include "base/map.h"
#include "base/text.h"
#include "format/pprof/shared.h"

/* References let a small file stand for a vast one: it may grow this much when they are followed.
 */
#define MAX_GROWTH 256
#define FREE_GROWTH ((uint64_t)64 << 20)

struct location {
    size_t depth;
    uint32_t frames[]; /* outermost first */
};

struct reader {
    struct kt_profile *profile;
    Kt__Pb__Profile *message;
    struct kt_pprof_arena arena;
    const char **strings;
    struct kt_map mappings, functions, locations; /* by id */
    struct kt_pprof_column columns[KT_PPROF_MAX_TYPES];
    KT_VEC(uint32_t) stack;
    struct kt_pprof_times_cursor times;
    uint64_t work, work_limit;
    bool bad_string;
};

static void reader_free(struct reader *reader)
{
    kt_pprof_arena_free(&reader->arena);
    kt_map_free(&reader->mappings, NULL);
    kt_map_free(&reader->functions, NULL);
    kt_map_free(&reader->locations, NULL);
    kt_vec_free(&reader->stack);
}

/* Follow a group of these with check(). */
static const char *string_at(struct reader *reader, uint64_t index)
{
    if (index >= reader->message->n_strings) {
        reader->bad_string = true;
        return "";
    }
    reader->work += reader->message->strings[index].len;
    return reader->strings[index];
}

static int check(const struct reader *reader, struct kt_error *err)
{
    if (reader->bad_string)
        return kt_fail(err, "it is cut off or corrupt: it refers to a string that it lacks");
    if (reader->work > reader->work_limit)
        return kt_fail(err, "its stacks and names expand to over %d times its size", MAX_GROWTH);
    return 0;
}

static int read_strings(struct reader *reader, struct kt_error *err)
{
    const Kt__Pb__Profile *message = reader->message;

    if (!message->n_strings || message->strings[0].len)
        return kt_fail(err, "it is cut off or not a profile: it has no table of strings");
    reader->strings = kt_pprof_allocate(&reader->arena, message->n_strings * sizeof(char *));
    for (size_t i = 0; i < message->n_strings; i++) {
        const ProtobufCBinaryData *string = &message->strings[i];
        char *copy = kt_pprof_allocate(&reader->arena, string->len + 1);
        if (!copy || !reader->strings)
            return kt_fail_memory(err);
        for (size_t at = 0; at < string->len; at++)
            copy[at] = string->data[at] ? (char)string->data[at] : ' ';
        reader->strings[i] = copy;
    }
    return 0;
}

static int read_header(struct reader *reader, struct kt_error *err)
{
    const Kt__Pb__Profile *message = reader->message;

    if (message->n_types > KT_PPROF_MAX_TYPES)
        return kt_fail(err, "it has over %d sample types", KT_PPROF_MAX_TYPES);
    for (size_t i = 0; i < message->n_types; i++) {
        string_at(reader, message->types[i]->name);
        string_at(reader, message->types[i]->unit);
    }
    for (size_t i = 0; i < message->n_comments; i++)
        string_at(reader, message->comments[i]);
    string_at(reader, message->default_type);
    string_at(reader, message->period_type ? message->period_type->name : 0);
    if (check(reader, err))
        return -1;
    return kt_pprof_read_header(message, reader->strings, reader->profile, reader->columns, err);
}

static int index_by_id(struct kt_map *map, const char *what, uint64_t id, void *value,
                       struct kt_error *err)
{
    if (!id || kt_map_get(map, id))
        return kt_fail(err, "it is corrupt: the %s id %" PRIu64 " is 0 or used twice", what, id);
    return kt_map_put(map, id, value) ? 0 : kt_fail_memory(err);
}

static int fail_missing(const char *what, uint64_t id, struct kt_error *err)
{
    return kt_fail(err, "it is cut off or corrupt: it lacks the %s %" PRIu64, what, id);
}

static void place_frame(struct reader *reader, const Kt__Pb__Mapping *mapping,
                        struct kt_frame *frame)
{
    const char *file = string_at(reader, mapping->file);

    for (enum kt_frame_kind kind = KT_FRAME_KERNEL; kind < KT_FRAME_KIND_COUNT; kind++)
        if (kt_starts_with(file, kt_frame_kinds[kind].mapping_prefix))
            frame->kind = kind;
    frame->module_path = file + strlen(kt_frame_kinds[frame->kind].mapping_prefix);
    frame->build_id = string_at(reader, mapping->build_id);
    if (frame->address >= mapping->start)
        frame->address += mapping->file_offset - mapping->start;
}

/* `line` is NULL for a location without symbols. */
static int read_frame(struct reader *reader, const Kt__Pb__Location *location,
                      const Kt__Pb__Line *line, uint32_t *id, struct kt_error *err)
{
    const Kt__Pb__Mapping *mapping = kt_map_get(&reader->mappings, location->mapping_id);
    const Kt__Pb__Function *function =
        line ? kt_map_get(&reader->functions, line->function_id) : NULL;
    struct kt_frame frame = {.function = "", .module_path = "", .address = location->address};
    char unnamed[320];

    if (line && line->function_id && !function)
        return fail_missing("function", line->function_id, err);
    /* pprof itself passes over a mapping that is missing, and some writers rely on that. */
    if (mapping)
        place_frame(reader, mapping, &frame);
    if (function) {
        frame.linkage_name = string_at(reader, function->linkage_name);
        frame.function = function->name ? string_at(reader, function->name) : frame.linkage_name;
        frame.source_file = string_at(reader, function->file);
        frame.line = (uint32_t)line->line;
        frame.start_line = (uint32_t)function->start_line;
    }
    frame.inlined = line && line != location->lines[location->n_lines - 1];
    if (!*frame.function) {
        snprintf(unnamed, sizeof(unnamed), "%.255s%s0x%" PRIx64, basename(frame.module_path),
                 *frame.module_path ? "+" : "", frame.address);
        frame.function = unnamed;
    }
    return check(reader, err) ? -1 : kt_profile_add_frame(reader->profile, &frame, id, err);
}

static int read_location(struct reader *reader, const Kt__Pb__Location *source,
                         struct kt_error *err)
{
    const size_t depth = KT_MAX(source->n_lines, 1);
    struct location *location =
        kt_pprof_allocate(&reader->arena, sizeof(*location) + depth * sizeof(uint32_t));

    if (!location)
        return kt_fail_memory(err);
    location->depth = depth;
    for (size_t i = 0; i < depth; i++)
        if (read_frame(reader, source, source->n_lines ? source->lines[depth - 1 - i] : NULL,
                       &location->frames[i], err))
            return -1;
    return index_by_id(&reader->locations, "location", source->id, location, err);
}

static int read_tables(struct reader *reader, struct kt_error *err)
{
    const Kt__Pb__Profile *message = reader->message;

    for (size_t i = 0; i < message->n_mappings; i++)
        if (index_by_id(&reader->mappings, "mapping", message->mappings[i]->id,
                        message->mappings[i], err))
            return -1;
    for (size_t i = 0; i < message->n_functions; i++)
        if (index_by_id(&reader->functions, "function", message->functions[i]->id,
                        message->functions[i], err))
            return -1;
    for (size_t i = 0; i < message->n_locations; i++)
        if (read_location(reader, message->locations[i], err))
            return -1;
    return 0;
}

static int read_stack(struct reader *reader, const Kt__Pb__Sample *source, struct kt_error *err)
{
    reader->stack.count = 0;
    for (size_t i = source->n_location_ids; i-- && reader->stack.count <= KT_PROFILE_MAX_DEPTH;) {
        const struct location *location = kt_map_get(&reader->locations, source->location_ids[i]);
        if (!location)
            return fail_missing("location", source->location_ids[i], err);
        if (!kt_vec_reserve(&reader->stack, reader->stack.count + location->depth))
            return kt_fail_memory(err);
        for (size_t at = 0; at < location->depth; at++)
            reader->stack.items[reader->stack.count++] = location->frames[at];
    }
    reader->work += reader->stack.count * 16;
    return 0;
}

static int read_sample(struct reader *reader, const Kt__Pb__Sample *source, struct kt_error *err)
{
    struct kt_value values[KT_PPROF_MAX_TYPES];
    struct kt_label labels[KT_PROFILE_MAX_LABELS];
    char numbers[KT_PROFILE_MAX_LABELS][24];

    if (source->n_values != reader->message->n_types)
        return kt_fail(err, "it is corrupt: a sample has %zu values for %zu sample types",
                       source->n_values, reader->message->n_types);
    if (source->n_labels > KT_PROFILE_MAX_LABELS)
        return kt_fail(err, "a sample has over %d labels", KT_PROFILE_MAX_LABELS);
    for (size_t i = 0; i < source->n_values; i++) {
        if (source->values[i] < 0)
            return kt_fail(err, "it has negative values, as a difference of two profiles does; "
                                "compare the two with --diff");
        values[i] = (struct kt_value){reader->columns[i].column,
                                      (double)source->values[i] / reader->columns[i].divisor};
    }
    for (size_t i = 0; i < source->n_labels; i++) {
        const Kt__Pb__Label *label = source->labels[i];
        labels[i] =
            (struct kt_label){string_at(reader, label->key), string_at(reader, label->text)};
        if (!label->text && (label->number || label->number_unit)) {
            snprintf(numbers[i], sizeof(numbers[i]), "%" PRId64, label->number);
            labels[i].value = numbers[i];
        }
    }
    if (read_stack(reader, source, err) || check(reader, err))
        return -1;

    const struct kt_sample sample = {reader->stack.items, reader->stack.count, labels,
                                     .label_count = source->n_labels};
    uint32_t row;
    if (kt_profile_find_row(reader->profile, &sample, &row, err))
        return -1;
    for (size_t i = 0; i < source->n_values; i++)
        kt_profile_add_value(reader->profile, row, values[i]);
    return reader->message->times ? kt_pprof_read_times(reader->message, &reader->times,
                                                        reader->columns, reader->profile, row, err)
                                  : 0;
}

static void leave_to_arena(void *arena, void *block)
{
    (void)arena;
    (void)block;
}

static int decode_plain(const uint8_t *bytes, size_t size, struct kt_profile *profile,
                        struct kt_error *err)
{
    KT_CLEANUP(reader_free)
    struct reader reader = {profile, .work_limit = size * MAX_GROWTH + FREE_GROWTH};
    ProtobufCAllocator allocator = {kt_pprof_allocate, leave_to_arena, &reader.arena};

    if (size > KT_PPROF_MAX_BYTES)
        return kt_fail(err, "it is larger than the limit of %zu MiB", KT_PPROF_MAX_BYTES >> 20);
    reader.message = kt__pb__profile__unpack(&allocator, size, bytes);
    if (!reader.message)
        return kt_fail(err, reader.arena.exhausted ? "it needs too much memory to decode"
                                                   : "it is cut off, corrupt or not a profile");
    if (read_strings(&reader, err) || read_header(&reader, err) || read_tables(&reader, err) ||
        (reader.message->times && kt_pprof_begin_times(reader.message, profile, err)))
        return -1;
    for (size_t i = 0; i < reader.message->n_samples; i++)
        if (read_sample(&reader, reader.message->samples[i], err))
            return -1;
    return 0;
}

int kt_pprof_decode(const void *bytes, size_t size, struct kt_profile *profile,
                    struct kt_error *err)
{
    if (size < 2 || memcmp(bytes, KT_GZIP_MAGIC, 2) != 0)
        return decode_plain(bytes, size, profile, err);

    KT_AUTO_FCLOSE FILE *packed = fmemopen((void *)bytes, size, "r");
    KT_AUTO_INPUT struct kt_input input = {.stream = packed};
    KT_AUTO_FREE char *plain = NULL;
    if (!packed)
        return kt_fail_memory(err);
    return kt_input_gather(&input, KT_PPROF_MAX_BYTES, &plain, &size, err)
               ?: decode_plain((const uint8_t *)plain, size, profile, err);
}

#include <ctype.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

#include "base/gzip.h"
#include "base/intern.h"
#include "base/text.h"
#include "format/pprof/shared.h"
#include "profile/gpu.h"

/* A failure to allocate sets arena.exhausted, which is checked once at the end. */
struct writer {
    const struct kt_profile *profile;
    Kt__Pb__Profile message;
    struct kt_pprof_arena arena;
    struct kt_intern strings, mapping_keys, function_keys, location_keys;
    KT_VEC(Kt__Pb__Mapping *) mappings;
    KT_VEC(Kt__Pb__Function *) functions;
    KT_VEC(Kt__Pb__Location *) locations;
    KT_VEC(uint64_t) comments;
    uint32_t *lone_locations; /* by frame: its location's id with nothing inlined, or 0 */
    struct kt_pprof_column columns[KT_PPROF_MAX_TYPES]; /* by sample type */
    const char *type_names[KT_PPROF_MAX_TYPES];         /* by column */
};

static void writer_free(struct writer *writer)
{
    kt_pprof_arena_free(&writer->arena);
    kt_intern_free(&writer->strings);
    kt_intern_free(&writer->mapping_keys);
    kt_intern_free(&writer->function_keys);
    kt_intern_free(&writer->location_keys);
    kt_vec_free(&writer->mappings);
    kt_vec_free(&writer->functions);
    kt_vec_free(&writer->locations);
    kt_vec_free(&writer->comments);
}

static bool check(struct writer *writer, bool succeeded)
{
    writer->arena.exhausted |= !succeeded;
    return !writer->arena.exhausted;
}

static void *allocate(struct writer *writer, size_t count, size_t size)
{
    return kt_pprof_allocate(&writer->arena, count * size);
}

static void *new_message(struct writer *writer, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = allocate(writer, 1, descriptor->sizeof_message);

    if (message)
        protobuf_c_message_init(descriptor, message);
    return message;
}

/* Sets `*id`, and says whether the key is new and still needs its message. */
static bool is_new(struct writer *writer, struct kt_intern *table, const void *key, size_t size,
                   uint32_t *id)
{
    *id = 0;
    const int added = kt_intern_add(table, key, size, id);
    return check(writer, added >= 0) && added;
}

static uint64_t string_id(struct writer *writer, const char *text)
{
    uint32_t id = 0;

    if (text)
        is_new(writer, &writer->strings, text, strlen(text), &id);
    return id;
}

static uint64_t joined_id(struct writer *writer, const char *first, const char *second)
{
    KT_AUTO_FREE char *text = kt_format("%s%s", first, second ? second : "");

    return check(writer, text != NULL) ? string_id(writer, text) : 0;
}

/* Addresses are offsets in the file, so each mapping starts at 0. */
static uint64_t mapping_id(struct writer *writer, const struct kt_frame *frame)
{
    const char *key[] = {kt_frame_kinds[frame->kind].mapping_prefix, frame->module_path,
                         frame->build_id};
    Kt__Pb__Mapping *mapping;
    uint32_t id;

    if (is_new(writer, &writer->mapping_keys, key, sizeof(key), &id) &&
        (mapping = new_message(writer, &kt__pb__mapping__descriptor))) {
        mapping->id = id + 1;
        mapping->limit = UINT64_MAX;
        mapping->file = joined_id(writer, key[0], frame->module_path);
        mapping->build_id = string_id(writer, frame->build_id);
        mapping->has_functions = mapping->has_files = true;
        mapping->has_lines = mapping->has_inlined = true;
        check(writer, kt_vec_push(&writer->mappings, mapping));
    }
    return id + 1;
}

static uint64_t function_id(struct writer *writer, const struct kt_frame *frame)
{
    const uintptr_t key[] = {(uintptr_t)frame->function, (uintptr_t)frame->linkage_name,
                             (uintptr_t)frame->source_file, frame->start_line};
    Kt__Pb__Function *function;
    uint32_t id;

    if (is_new(writer, &writer->function_keys, key, sizeof(key), &id) &&
        (function = new_message(writer, &kt__pb__function__descriptor))) {
        function->id = id + 1;
        function->name = string_id(writer, frame->function);
        function->linkage_name = string_id(writer, frame->linkage_name);
        function->file = string_id(writer, frame->source_file);
        function->start_line = frame->start_line;
        check(writer, kt_vec_push(&writer->functions, function));
    }
    return id + 1;
}

/* A location is a frame with those inlined into it. */
static uint64_t location_id(struct writer *writer, const uint32_t *frames, size_t count)
{
    Kt__Pb__Location *location;
    uint32_t id;

    if (!is_new(writer, &writer->location_keys, frames, count * sizeof(*frames), &id) ||
        !(location = new_message(writer, &kt__pb__location__descriptor)))
        return id + 1;
    location->id = id + 1;
    location->mapping_id = mapping_id(writer, kt_profile_frame(writer->profile, frames[0]));
    location->address = kt_profile_frame(writer->profile, frames[0])->address;
    location->lines = allocate(writer, count, sizeof(*location->lines));
    for (Kt__Pb__Line *line; count-- && (line = new_message(writer, &kt__pb__line__descriptor));) {
        const struct kt_frame *frame = kt_profile_frame(writer->profile, frames[count]);
        line->function_id = function_id(writer, frame);
        line->line = frame->line;
        location->lines[location->n_lines++] = line;
    }
    check(writer, kt_vec_push(&writer->locations, location));
    return id + 1;
}

static uint64_t lone_location_id(struct writer *writer, const uint32_t *frame)
{
    uint32_t *id = &writer->lone_locations[*frame];

    if (!*id)
        *id = (uint32_t)location_id(writer, frame, 1);
    return *id;
}

static bool shares_location(const struct kt_profile *profile, const uint32_t *pair)
{
    const struct kt_frame *inner = kt_profile_frame(profile, pair[1]);

    return inner->inlined && inner->kind == kt_profile_frame(profile, pair[0])->kind;
}

static Kt__Pb__Sample *build_sample(struct writer *writer, const struct kt_row *row)
{
    Kt__Pb__Sample *sample = new_message(writer, &kt__pb__sample__descriptor);
    Kt__Pb__Label *label;

    if (!sample)
        return NULL;
    sample->location_ids = allocate(writer, row->depth, sizeof(*sample->location_ids));
    sample->values = allocate(writer, writer->message.n_types, sizeof(*sample->values));
    sample->labels = allocate(writer, row->label_count, sizeof(*sample->labels));
    if (!sample->location_ids || !sample->values || !sample->labels)
        return NULL;
    for (size_t end = row->depth, start; end; end = start) {
        for (start = end - 1; start && shares_location(writer->profile, row->frames + start - 1);)
            start--;
        sample->location_ids[sample->n_location_ids++] =
            end - start > 1 ? location_id(writer, row->frames + start, end - start)
                            : lone_location_id(writer, row->frames + start);
    }
    for (; sample->n_values < writer->message.n_types; sample->n_values++) {
        const struct kt_pprof_column *type = &writer->columns[sample->n_values];
        sample->values[sample->n_values] = llround(row->values[type->column] * type->divisor);
    }
    while (sample->n_labels < row->label_count &&
           (label = new_message(writer, &kt__pb__label__descriptor))) {
        label->key = string_id(writer, row->labels[sample->n_labels].key);
        label->text = string_id(writer, row->labels[sample->n_labels].value);
        sample->labels[sample->n_labels++] = label;
    }
    return sample;
}

/* pprof holds whole numbers only: the power of ten that makes a column's fractions whole. */
static double whole_factor(const struct kt_profile *profile, uint32_t column)
{
    const double total = kt_profile_totals(profile)[column];
    double factor = 1;

    for (size_t i = 0; i < kt_profile_row_count(profile); i++) {
        const double value = kt_profile_row(profile, i).values[column];
        while (factor < 1e9 && total * factor < 1e17 &&
               fabs(value * factor - round(value * factor)) > value * factor * 1e-13)
            factor *= 10;
    }
    return factor;
}

static bool is_type_name(const struct writer *writer, const char *name)
{
    for (size_t i = 0; i < writer->message.n_types; i++)
        if (!strcmp(writer->type_names[writer->columns[i].column], name))
            return true;
    return false;
}

static Kt__Pb__ValueType *add_type(struct writer *writer, uint32_t column, const char *name,
                                   const char *suffix, const char *unit)
{
    Kt__Pb__ValueType *type = new_message(writer, &kt__pb__value_type__descriptor);
    char text[256], divisor[16] = "";
    const int length = snprintf(text, sizeof(text), "%.200s%s", name, suffix);

    if (!type)
        return NULL;
    for (char *at = text; *at; at++)
        if ((unsigned char)*at > 0x7f || !isalnum((unsigned char)*at))
            *at = '_';
    for (int copy = 2; is_type_name(writer, text); copy++)
        snprintf(text + length, sizeof(text) - length, "_%d", copy);

    const double factor = whole_factor(writer->profile, column);
    if (factor > 1)
        snprintf(divisor, sizeof(divisor), "/%.0f", factor);
    type->name = string_id(writer, text);
    type->unit = joined_id(writer, unit, divisor);
    if (writer->arena.exhausted)
        return NULL;
    writer->type_names[column] = kt_intern_bytes(&writer->strings, (uint32_t)type->name);
    writer->columns[writer->message.n_types] = (struct kt_pprof_column){column, factor};
    return writer->message.types[writer->message.n_types++] = type;
}

static void build_types(struct writer *writer)
{
    Kt__Pb__Profile *message = &writer->message;

    message->types = allocate(writer, KT_PPROF_MAX_TYPES, sizeof(*message->types));
    for (size_t i = 0; i < kt_profile_event_count(writer->profile); i++) {
        const struct kt_profile_event *event = kt_profile_event(writer->profile, i);
        if (event->columns.samples != KT_NO_COLUMN)
            add_type(writer, event->columns.samples, i ? event->name : "",
                     i ? "_samples" : "samples", "count");
        Kt__Pb__ValueType *type =
            add_type(writer, event->columns.total, event->name, "", event->unit);
        if (!i && type) {
            message->default_type = type->name;
            message->period_type = type;
            message->period = (int64_t)KT_MIN(event->period, INT64_MAX);
        }
    }
}

static void add_comment(struct writer *writer, const char *prefix, const char *text)
{
    check(writer, text && kt_vec_push(&writer->comments, joined_id(writer, prefix, text)));
}

/* Takes over `object`. */
static void add_json_comment(struct writer *writer, const char *prefix, json_t *object)
{
    KT_AUTO_FREE char *text = json_dumps(object, JSON_COMPACT | JSON_ENCODE_ANY);

    add_comment(writer, prefix, text);
    json_decref(object);
}

static const char *type_name(const struct writer *writer, uint32_t column)
{
    return column == KT_NO_COLUMN ? NULL : writer->type_names[column];
}

static json_t *describe_event(const struct writer *writer, const struct kt_profile_event *event)
{
    const struct kt_multiplexing *times = &event->multiplexing;
    const char *samples = type_name(writer, event->columns.samples);
    json_auto_t *multiplexing =
        json_pack("{sf sf sf}", "enabled_ns", times->enabled_ns, "running_ns", times->running_ns,
                  "samples_per_turn", times->samples_per_turn);

    if (!multiplexing)
        return NULL;
    return json_pack("{ss ss ss* ss* sI so* sO*}", "name", event->name, "total",
                     type_name(writer, event->columns.total), "samples", samples, "read_at",
                     samples ? NULL : type_name(writer, event->evidence), "period",
                     (json_int_t)KT_MIN(event->period, INT64_MAX), "mixed_rates",
                     event->mixed_rates ? json_true() : NULL, "multiplexing",
                     times->enabled_ns > 0 ? multiplexing : NULL);
}

static void build_comments(struct writer *writer)
{
    const struct kt_profile *profile = writer->profile;
    size_t gap_count;
    const struct kt_span *gaps = kt_profile_gaps(profile, &gap_count);

    add_json_comment(writer, KT_PPROF_FORMAT_COMMENT, json_integer(KT_PPROF_VERSION));
    for (size_t i = 0; i < kt_profile_event_count(profile); i++)
        add_json_comment(writer, KT_PPROF_EVENT_COMMENT,
                         describe_event(writer, kt_profile_event(profile, i)));
    for (size_t i = 0; i < kt_profile_loss_count(profile); i++) {
        const struct kt_loss *loss = kt_profile_loss(profile, i);
        add_json_comment(writer, KT_PPROF_LOSS_COMMENT,
                         json_pack("{ss ss sI}", "kind", loss->kind, "reason", loss->reason,
                                   "count", (json_int_t)loss->count));
    }
    for (size_t i = 0; i < gap_count; i++)
        add_json_comment(writer, KT_PPROF_GAP_COMMENT,
                         json_pack("{sI sI}", "start_ns", (json_int_t)gaps[i].start_unix_ns,
                                   "duration_ns", (json_int_t)gaps[i].duration_ns));
    if (kt_profile_gpu_interval(profile).length)
        add_comment(writer, KT_PPROF_GPU_COMMENT,
                    kt_gpu_interval_text(kt_profile_gpu_interval(profile)).text);
    for (size_t i = 0; i < kt_profile_comment_count(profile); i++)
        add_comment(writer, "", kt_profile_comment(profile, i));
}

static void build_message(struct writer *writer)
{
    Kt__Pb__Profile *message = &writer->message;
    const size_t rows = kt_profile_row_count(writer->profile);

    string_id(writer, "");
    build_types(writer);
    build_comments(writer);
    writer->lone_locations =
        allocate(writer, kt_profile_frame_count(writer->profile), sizeof(uint32_t));
    message->samples = allocate(writer, rows, sizeof(*message->samples));
    for (; message->n_samples < rows && !writer->arena.exhausted; message->n_samples++) {
        const struct kt_row row = kt_profile_row(writer->profile, message->n_samples);
        message->samples[message->n_samples] = build_sample(writer, &row);
    }
    if (kt_profile_timeline(writer->profile)->slice_ns && !writer->arena.exhausted)
        kt_pprof_write_times(message, writer->profile, writer->columns, &writer->arena);
    message->n_strings = kt_intern_count(&writer->strings);
    message->strings = allocate(writer, message->n_strings, sizeof(*message->strings));
    for (uint32_t i = 0; message->strings && i < message->n_strings; i++)
        message->strings[i] = (ProtobufCBinaryData){
            kt_intern_size(&writer->strings, i), (uint8_t *)kt_intern_bytes(&writer->strings, i)};
    message->mappings = writer->mappings.items;
    message->n_mappings = writer->mappings.count;
    message->functions = writer->functions.items;
    message->n_functions = writer->functions.count;
    message->locations = writer->locations.items;
    message->n_locations = writer->locations.count;
    message->comments = writer->comments.items;
    message->n_comments = writer->comments.count;
    message->time_ns = (int64_t)kt_profile_span(writer->profile).start_unix_ns;
    message->duration_ns = (int64_t)kt_profile_span(writer->profile).duration_ns;
}

int kt_pprof_encode(const struct kt_profile *profile, uint8_t **bytes, size_t *size,
                    struct kt_error *err)
{
    KT_CLEANUP(writer_free) struct writer writer = {profile, .message = KT__PB__PROFILE__INIT};

    for (uint32_t i = 0; i < kt_profile_column_count(profile); i++)
        if (kt_profile_totals(profile)[i] >= 0x1p63)
            return kt_fail(err, "the total of '%s' is past pprof's limit of 2^63",
                           kt_profile_column_event(profile, i)->name);
    build_message(&writer);
    if (writer.arena.exhausted)
        return kt_fail_memory(err);
    *size = kt__pb__profile__get_packed_size(&writer.message);
    if (*size > KT_PPROF_MAX_BYTES)
        return kt_fail(err, "the profile is past the limit of %zu MiB; keep fewer keys with --by",
                       KT_PPROF_MAX_BYTES >> 20);
    *bytes = malloc(*size);
    if (!*bytes)
        return kt_fail_memory(err);
    kt__pb__profile__pack(&writer.message, *bytes);
    return 0;
}

int kt_pprof_write(FILE *out, const struct kt_profile *profile, struct kt_error *err)
{
    KT_AUTO_FREE uint8_t *bytes = NULL;
    struct kt_bytes packed = {0};
    size_t size;

    if (kt_pprof_encode(profile, &bytes, &size, err))
        return -1;
    const int result = kt_gzip(&(struct kt_bytes){bytes, size}, &packed, err);
    if (!result)
        fwrite(packed.data, 1, packed.size, out);
    free(packed.data);
    return result;
}

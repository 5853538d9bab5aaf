/*
 * A request has one dictionary of stacks, locations, strings and so on, in which no entry should
 * occur twice. Each entry is therefore encoded as soon as it is met, and its bytes are its key in
 * an intern table, whose ids are the dictionary's indices.
 */
#include "fleet/sinks/otlp_request.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "otlp.pb-c.h"

enum table {
    MAPPINGS,
    LOCATIONS,
    FUNCTIONS,
    LINKS,
    STRINGS,
    ATTRIBUTES,
    STACKS,
    TABLE_COUNT,
};

/* Encoded messages, in the form in which protobuf-c takes a list. */
typedef KT_VEC(ProtobufCBinaryData) message_list;

/* A failure to allocate sets `failed`, which is checked once at the end. */
struct encoder {
    const struct kt_series *series;
    bool failed;
    struct kt_intern tables[TABLE_COUNT];
    struct kt_intern others; /* holds the bytes of the next three */
    message_list resources, profiles, samples;
    uint32_t *lone_locations; /* by frame: its location with nothing inlined, or 0 */
    uint32_t *stacks;         /* by the profile's stack id, or 0 */
    KT_VEC(uint8_t) packed;
    KT_VEC(uint32_t) stack;
};

/* One of the profiles that each resource gets. */
struct measure {
    const char *type, *unit; /* of its values */
    uint32_t column;
    const struct kt_profile_event *event;
};

/* OpenTelemetry's names for ktally's labels. Any other label keeps its own. */
static const struct kt_label conventions[] = {
    {"service_name", "service.name"}, {"host", "host.name"},
    {"container", "container.id"},    {"container_name", "container.name"},
    {"pod", "k8s.pod.uid"},           {"namespace", "k8s.namespace.name"},
    {"pod_name", "k8s.pod.name"},     {"comm", "thread.name"},
};

/* The values of profile.frame.type. A marker such as [lost] is no code, and has none. */
static const char *const frame_types[KT_FRAME_KIND_COUNT] = {
    [KT_FRAME_NATIVE] = "native",   [KT_FRAME_JIT] = "native", [KT_FRAME_KERNEL] = "kernel",
    [KT_FRAME_PYTHON] = "cpython",  [KT_FRAME_JAVA] = "jvm",   [KT_FRAME_RUBY] = "ruby",
    [KT_FRAME_JAVASCRIPT] = "v8js", [KT_FRAME_PHP] = "php",    [KT_FRAME_PERL] = "perl",
};

static void encoder_free(struct encoder *encoder)
{
    for (int table = 0; table < TABLE_COUNT; table++)
        kt_intern_free(&encoder->tables[table]);
    kt_intern_free(&encoder->others);
    kt_vec_free(&encoder->resources);
    kt_vec_free(&encoder->profiles);
    kt_vec_free(&encoder->samples);
    free(encoder->lone_locations);
    free(encoder->stacks);
    kt_vec_free(&encoder->packed);
    kt_vec_free(&encoder->stack);
}

static uint32_t intern(struct encoder *encoder, struct kt_intern *table, const void *bytes,
                       size_t size)
{
    uint32_t index = 0;

    encoder->failed |= kt_intern_add(table, bytes, size, &index) < 0;
    return index;
}

static uint32_t intern_message(struct encoder *encoder, struct kt_intern *table,
                               const ProtobufCMessage *message)
{
    const size_t size = protobuf_c_message_get_packed_size(message);

    encoder->failed |= !kt_vec_reserve(&encoder->packed, size + 1);
    if (encoder->failed)
        return 0;
    protobuf_c_message_pack(message, encoder->packed.items);
    return intern(encoder, table, encoder->packed.items, size);
}

static void append_entry(struct encoder *encoder, message_list *list, const struct kt_intern *table,
                         uint32_t index)
{
    encoder->failed =
        encoder->failed ||
        !kt_vec_push(list, (ProtobufCBinaryData){kt_intern_size(table, index),
                                                 (uint8_t *)kt_intern_bytes(table, index)});
}

static void append(struct encoder *encoder, message_list *list, const ProtobufCMessage *message)
{
    append_entry(encoder, list, &encoder->others,
                 intern_message(encoder, &encoder->others, message));
}

static uint32_t add_string(struct encoder *encoder, const char *text)
{
    return text ? intern(encoder, &encoder->tables[STRINGS], text, strlen(text)) : 0;
}

static uint32_t add_attribute(struct encoder *encoder, const char *key, const char *text)
{
    Kt__Otlp__Attribute attribute = KT__OTLP__ATTRIBUTE__INIT;
    Kt__Otlp__Value value = KT__OTLP__VALUE__INIT;

    value.text = (char *)text;
    attribute.key = add_string(encoder, key);
    attribute.value = &value;
    return intern_message(encoder, &encoder->tables[ATTRIBUTES], &attribute.base);
}

/* Addresses are offsets in the file, so each mapping starts at 0. */
static uint32_t add_mapping(struct encoder *encoder, const struct kt_frame *frame)
{
    Kt__Otlp__Mapping mapping = KT__OTLP__MAPPING__INIT;
    uint32_t build_id;

    mapping.limit = UINT64_MAX;
    mapping.file =
        add_string(encoder, frame->module_path ? frame->module_path
                                               : kt_frame_kinds[frame->kind].mapping_prefix);
    if (frame->build_id) {
        build_id = add_attribute(encoder, "process.executable.build_id.gnu", frame->build_id);
        mapping.attributes = &build_id;
        mapping.n_attributes = 1;
    }
    return intern_message(encoder, &encoder->tables[MAPPINGS], &mapping.base);
}

static uint32_t add_function(struct encoder *encoder, const struct kt_frame *frame)
{
    Kt__Otlp__Function function = KT__OTLP__FUNCTION__INIT;

    function.name = add_string(encoder, frame->function);
    function.linkage_name = add_string(encoder, frame->linkage_name);
    function.file = add_string(encoder, frame->source_file);
    function.first_line = frame->start_line;
    return intern_message(encoder, &encoder->tables[FUNCTIONS], &function.base);
}

/* A location is a frame with those inlined into it. */
static uint32_t add_location(struct encoder *encoder, const uint32_t *frames, size_t count)
{
    const struct kt_profile *profile = encoder->series->profile;
    const struct kt_frame *outer = kt_profile_frame(profile, *frames);
    Kt__Otlp__Location location = KT__OTLP__LOCATION__INIT;
    KT_AUTO_FREE Kt__Otlp__Line *lines = calloc(count, sizeof(*lines));
    KT_AUTO_FREE Kt__Otlp__Line **pointers = calloc(count, sizeof(Kt__Otlp__Line *));
    uint32_t type;

    encoder->failed |= !lines || !pointers;
    if (!lines || !pointers)
        return 0;
    for (size_t i = 0; i < count; i++) {
        const struct kt_frame *frame = kt_profile_frame(profile, frames[count - 1 - i]);
        kt__otlp__line__init(pointers[i] = &lines[i]);
        lines[i].function = add_function(encoder, frame);
        lines[i].line = frame->line;
    }
    location.lines = pointers;
    location.n_lines = count;
    location.mapping = add_mapping(encoder, outer);
    location.address = outer->address;
    if (frame_types[outer->kind]) {
        type = add_attribute(encoder, "profile.frame.type", frame_types[outer->kind]);
        location.attributes = &type;
        location.n_attributes = 1;
    }
    return intern_message(encoder, &encoder->tables[LOCATIONS], &location.base);
}

static uint32_t add_stack(struct encoder *encoder, const struct kt_row *row)
{
    Kt__Otlp__Stack stack = KT__OTLP__STACK__INIT;

    encoder->failed |= !kt_vec_reserve(&encoder->stack, row->depth + 1);
    if (encoder->failed || encoder->stacks[row->stack_id])
        return encoder->stacks[row->stack_id];
    stack.locations = encoder->stack.items;
    for (size_t end = row->depth, start; end; end = start) {
        start = end - 1;
        while (start && kt_profile_frame(encoder->series->profile, row->frames[start])->inlined)
            start--;
        uint32_t several = 0;
        uint32_t *known = end - start > 1 ? &several : &encoder->lone_locations[row->frames[start]];
        if (!*known)
            *known = add_location(encoder, row->frames + start, end - start);
        stack.locations[stack.n_locations++] = *known;
    }
    encoder->stacks[row->stack_id] = intern_message(encoder, &encoder->tables[STACKS], &stack.base);
    return encoder->stacks[row->stack_id];
}

static const char *conventional(const char *key)
{
    const char *name =
        kt_labels_find((struct kt_labels){conventions, KT_COUNT_OF(conventions)}, key);

    return name ? name : key;
}

static void add_sample(struct encoder *encoder, const struct kt_row *row, int64_t value)
{
    Kt__Otlp__Sample sample = KT__OTLP__SAMPLE__INIT;
    uint32_t attributes[KT_PROFILE_MAX_LABELS];

    sample.stack = add_stack(encoder, row);
    sample.attributes = attributes;
    for (const struct kt_label *label = row->labels; label < row->labels + row->label_count;
         label++)
        if (kt_label_varies_in_cgroup(label->key))
            attributes[sample.n_attributes++] =
                add_attribute(encoder, conventional(label->key), label->value);
    sample.values = &value;
    sample.n_values = 1;
    append(encoder, &encoder->samples, &sample.base);
}

/* Receivers refuse a period of 0. Where it varies, this is the mean. */
static int64_t period_of(const struct kt_profile *profile, const struct kt_profile_event *event)
{
    const double *totals = kt_profile_totals(profile);

    if (event->period || event->columns.samples == KT_NO_COLUMN || !totals[event->columns.samples])
        return (int64_t)KT_MAX(event->period, 1);
    return llround(fmax(totals[event->columns.total] / totals[event->columns.samples], 1));
}

static Kt__Otlp__ValueType value_type(struct encoder *encoder, const char *name, const char *unit)
{
    Kt__Otlp__ValueType type = KT__OTLP__VALUE_TYPE__INIT;

    type.name = add_string(encoder, name);
    type.unit = add_string(encoder, unit);
    return type;
}

static void add_profile(struct encoder *encoder, const struct measure *measure, size_t first,
                        size_t end)
{
    const struct kt_usage *usage = &encoder->series->usage;
    const bool goes_on = first && kt_series_end(encoder->series, first - 1) > first;
    Kt__Otlp__Profile profile = KT__OTLP__PROFILE__INIT;
    char name[KT_TYPE_NAME_SIZE];

    encoder->samples.count = 0;
    for (size_t at = first; at < end; at++) {
        const struct kt_row row = kt_series_row(encoder->series, at);
        if (row.values[measure->column] > 0)
            add_sample(encoder, &row, llround(row.values[measure->column]));
    }
    if (!encoder->samples.count)
        return;

    /* A request that is sent again has the same ids, by which a receiver can tell. */
    const uint64_t place[] = {usage->span.start_unix_ns, first, measure->column};
    XXH128_hash_t id = XXH3_128bits_withSeed(usage->identity.host, strlen(usage->identity.host),
                                             XXH3_64bits(place, sizeof(place)));
    Kt__Otlp__ValueType sample_type = value_type(encoder, measure->type, measure->unit);
    Kt__Otlp__ValueType period_type =
        value_type(encoder, kt_series_type(measure->event, name), measure->event->unit);

    profile.id = (ProtobufCBinaryData){sizeof(id), (uint8_t *)&id};
    profile.sample_type = &sample_type;
    profile.period_type = &period_type;
    profile.period = period_of(encoder->series->profile, measure->event);
    /* The parts of a cgroup that spans requests get different times, so none looks like a repeat.
     */
    profile.time_ns = usage->span.start_unix_ns + (goes_on ? first * 1000 : 0);
    profile.duration_ns = usage->span.duration_ns;
    profile.samples = encoder->samples.items;
    profile.n_samples = encoder->samples.count;
    append(encoder, &encoder->profiles, &profile.base);
}

/* CPU time also goes as a count of samples, which is the form that some receivers look for. */
static void add_profiles(struct encoder *encoder, size_t first, size_t end)
{
    char name[KT_TYPE_NAME_SIZE];

    encoder->profiles.count = 0;
    for (size_t i = 0; i < kt_profile_event_count(encoder->series->profile); i++) {
        const struct kt_profile_event *event = kt_profile_event(encoder->series->profile, i);
        const struct measure total = {kt_series_type(event, name), event->unit,
                                      event->columns.total, event};
        const struct measure samples = {"samples", "count", event->columns.samples, event};
        add_profile(encoder, &total, first, end);
        if (!strcmp(total.type, "cpu") && samples.column != KT_NO_COLUMN)
            add_profile(encoder, &samples, first, end);
    }
}

static void add_resource(struct encoder *encoder, size_t first, size_t end)
{
    Kt__Otlp__ResourceProfiles message = KT__OTLP__RESOURCE_PROFILES__INIT;
    Kt__Otlp__ScopeProfiles profiles = KT__OTLP__SCOPE_PROFILES__INIT;
    Kt__Otlp__Resource resource = KT__OTLP__RESOURCE__INIT;
    Kt__Otlp__Scope scope = KT__OTLP__SCOPE__INIT;
    char service[KT_SERVICE_NAME_SIZE];
    struct kt_label_set labels;
    Kt__Otlp__KeyValue pairs[KT_COUNT_OF(labels.items)], *pointers[KT_COUNT_OF(labels.items)];
    Kt__Otlp__Value values[KT_COUNT_OF(labels.items)];

    add_profiles(encoder, first, end);
    if (!encoder->profiles.count)
        return;
    kt_series_labels(encoder->series, first, &labels, service);
    for (size_t i = 0; i < labels.count; i++) {
        const char *key = labels.items[i].key;
        const bool in_pod = !strcmp(key, "container_name") && kt_label_set_find(&labels, "pod");
        kt__otlp__key_value__init(pointers[i] = &pairs[i]);
        kt__otlp__value__init(pairs[i].value = &values[i]);
        pairs[i].key = (char *)(in_pod ? "k8s.container.name" : conventional(key));
        values[i].text = (char *)labels.items[i].value;
    }
    resource.attributes = pointers;
    resource.n_attributes = labels.count;
    scope.name = (char *)"ktally";
    scope.version = (char *)KT_VERSION;
    profiles.scope = &scope;
    profiles.profiles = encoder->profiles.items;
    profiles.n_profiles = encoder->profiles.count;
    message.resource = &resource;
    message.scope_profiles = &profiles;
    append(encoder, &encoder->resources, &message.base);
}

static void pack_request(struct encoder *encoder, struct kt_bytes *bytes)
{
    Kt__Otlp__Request request = KT__OTLP__REQUEST__INIT;
    Kt__Otlp__Dictionary dictionary = KT__OTLP__DICTIONARY__INIT;
    const struct {
        size_t *count;
        ProtobufCBinaryData **items;
    } fields[TABLE_COUNT] = {
        [MAPPINGS] = {&dictionary.n_mappings, &dictionary.mappings},
        [LOCATIONS] = {&dictionary.n_locations, &dictionary.locations},
        [FUNCTIONS] = {&dictionary.n_functions, &dictionary.functions},
        [LINKS] = {&dictionary.n_links, &dictionary.links},
        [STRINGS] = {&dictionary.n_strings, &dictionary.strings},
        [ATTRIBUTES] = {&dictionary.n_attributes, &dictionary.attributes},
        [STACKS] = {&dictionary.n_stacks, &dictionary.stacks},
    };
    message_list lists[TABLE_COUNT] = {0};

    for (int table = 0; table < TABLE_COUNT; table++) {
        for (uint32_t i = 0; i < kt_intern_count(&encoder->tables[table]); i++)
            append_entry(encoder, &lists[table], &encoder->tables[table], i);
        *fields[table].count = lists[table].count;
        *fields[table].items = lists[table].items;
    }
    request.dictionary = &dictionary;
    request.resources = encoder->resources.items;
    request.n_resources = encoder->resources.count;
    bytes->size = kt__otlp__request__get_packed_size(&request);
    encoder->failed |= !(bytes->data = malloc(bytes->size));
    if (bytes->data)
        kt__otlp__request__pack(&request, bytes->data);
    for (int table = 0; table < TABLE_COUNT; table++)
        kt_vec_free(&lists[table]);
}

int kt_otlp_encode(const struct kt_series *series, size_t first, size_t end,
                   struct kt_bytes *request, struct kt_error *err)
{
    KT_CLEANUP(encoder_free)
    struct encoder encoder = {
        .series = series,
        .lone_locations = calloc(kt_profile_frame_count(series->profile) + 1, sizeof(uint32_t)),
        .stacks = calloc(kt_profile_stack_count(series->profile) + 1, sizeof(uint32_t))};

    if (!encoder.lone_locations || !encoder.stacks)
        return kt_fail_memory(err);
    /* Index 0 of each table is the empty value, which stands for none. */
    for (int table = 0; table < TABLE_COUNT; table++)
        intern(&encoder, &encoder.tables[table], "", 0);
    for (size_t next; first < end; first = next) {
        next = kt_series_end(series, first);
        add_resource(&encoder, first, KT_MIN(next, end));
    }
    pack_request(&encoder, request);
    return encoder.failed ? kt_fail_memory(err) : 0;
}

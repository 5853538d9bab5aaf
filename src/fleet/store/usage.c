/*
 * Writing and reading usage files; docs/fleet.md lists their fields. Version 1 has no labels in its
 * rows, so they are taken from each row's path.
 */
#include "fleet/store/usage.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#define MAX_JSON_BYTES (256 << 20)

KT_DEFINE_CLEANUP(struct gzFile_s, gzclose)

uint64_t kt_usage_cpu_ns(const struct kt_bill_row *row)
{
    return (uint64_t)llround(row->cpu_seconds * KT_NS_PER_SECOND);
}

json_t *kt_labels_encode(struct kt_labels labels)
{
    json_auto_t *object = json_object();

    for (size_t i = 0; i < labels.count; i++)
        if (json_object_set_new(object, labels.items[i].key, json_string(labels.items[i].value)))
            return NULL;
    return json_incref(object);
}

int kt_labels_decode(json_t *object, struct kt_label *items, size_t limit, size_t *count,
                     struct kt_error *err)
{
    const char *key;
    json_t *value;

    *count = 0;
    json_object_foreach (object, key, value) {
        if (*count == limit || !json_is_string(value))
            return kt_fail(err, "its labels are not up to %zu texts", limit);
        items[(*count)++] = (struct kt_label){key, json_string_value(value)};
    }
    return 0;
}

json_t *kt_extras_encode(json_t *row, double extra_cost, const struct kt_unused *unused,
                         const struct kt_uncounted *uncounted)
{
    json_auto_t *whole = row;

    if (extra_cost && json_object_set_new(whole, "extra_cost", json_real(extra_cost)))
        return NULL;
    if ((unused->requests || unused->surcharge) &&
        json_object_set_new(whole, "unused",
                            json_pack("{sf sf sf sf si}", "cpu_seconds", unused->cpu_seconds,
                                      "gib_hours", unused->gib_hours, "cost", unused->cost,
                                      "surcharge", unused->surcharge, "requests",
                                      (int)unused->requests)))
        return NULL;
    if ((uncounted->cost || uncounted->unknown_seconds) &&
        json_object_set_new(whole, "uncounted",
                            json_pack("{sf sf}", "cost", uncounted->cost, "unknown_seconds",
                                      uncounted->unknown_seconds)))
        return NULL;
    return json_incref(whole);
}

int kt_extras_decode(json_t *row, double *extra_cost, struct kt_unused *unused,
                     struct kt_uncounted *uncounted, struct kt_error *err)
{
    json_error_t problem;
    int requests = 0;

    if (json_unpack_ex(row, &problem, 0, "{s?F s?{sF sF sF sF si} s?{sF sF}}", "extra_cost",
                       extra_cost, "unused", "cpu_seconds", &unused->cpu_seconds, "gib_hours",
                       &unused->gib_hours, "cost", &unused->cost, "surcharge", &unused->surcharge,
                       "requests", &requests, "uncounted", "cost", &uncounted->cost,
                       "unknown_seconds", &uncounted->unknown_seconds))
        return kt_fail(err, "%s", problem.text);
    unused->requests |= requests;
    return 0;
}

static json_t *encode_row(const struct kt_usage *usage, const struct kt_bill_row *row)
{
    json_auto_t *counts = json_object();

    for (size_t i = 0; i < usage->bill.event_count; i++) {
        const struct kt_count *count = &row->counts[i];
        if (count->state != KT_COUNT_NOT_SUPPORTED && (count->value || count->enabled_ns) &&
            json_object_set_new(counts, usage->events[i],
                                json_pack("[III]", (json_int_t)count->value,
                                          (json_int_t)count->enabled_ns,
                                          (json_int_t)count->running_ns)))
            return NULL;
    }
    return kt_extras_encode(json_pack("{ss sb so sI sf sf sO}", "cgroup", row->name, "is_cgroup",
                                      row->is_cgroup, "labels", kt_labels_encode(row->labels),
                                      "cpu_ns", (json_int_t)kt_usage_cpu_ns(row), "gib_hours",
                                      row->gib_hours, "cost", row->cost, "counts", counts),
                            row->extra_cost, &row->unused, &row->uncounted);
}

int kt_usage_encode(const struct kt_usage *usage, struct kt_bytes *json, struct kt_error *err)
{
    json_auto_t *labels =
        kt_labels_encode((struct kt_labels){usage->identity.labels, usage->identity.label_count});
    json_auto_t *events = json_array(), *rows = json_array();
    int failed = 0;

    for (size_t i = 0; i < usage->bill.event_count; i++)
        failed |= json_array_append_new(events, json_string(usage->events[i]));
    KT_VEC_EACH (row, &usage->bill.rows)
        failed |= json_array_append_new(rows, encode_row(usage, row));
    json_auto_t *document = json_pack(
        "{si ss sO sI sI ss sb sb sb sO sO}", "version", KT_USAGE_VERSION, "host",
        usage->identity.host, "labels", labels, "start_ns", (json_int_t)usage->span.start_unix_ns,
        "duration_ns", (json_int_t)usage->span.duration_ns, "currency", usage->currency,
        "has_memory", usage->bill.has_memory, "memory_priced", usage->memory_priced, "reserved",
        usage->bill.reserved, "events", events, "rows", rows);
    json->data = failed ? NULL : json_dumps(document, JSON_COMPACT);
    if (!json->data)
        return kt_fail_memory(err);
    json->size = strlen(json->data);
    return 0;
}

static int decode_counts(const struct kt_usage *usage, json_t *counts, struct kt_bill_row *row,
                         struct kt_error *err)
{
    for (size_t i = 0; i < usage->bill.event_count; i++) {
        json_t *count = json_object_get(counts, usage->events[i]);
        json_int_t value, enabled, running;
        if (!count)
            continue;
        if (json_unpack(count, "[III]", &value, &enabled, &running))
            return kt_fail(err, "a count of '%s' is not three whole numbers", usage->events[i]);
        row->counts[i] = (struct kt_count){value, enabled, running, KT_COUNT_COUNTED};
    }
    return 0;
}

static int decode_row(struct kt_usage *usage, json_t *item, struct kt_error *err)
{
    const char *name;
    int is_cgroup;
    json_int_t cpu_ns;
    double gib_hours, cost;
    json_t *counts;
    json_error_t problem;

    if (json_unpack_ex(item, &problem, 0, "{ss sb sI sF sF so}", "cgroup", &name, "is_cgroup",
                       &is_cgroup, "cpu_ns", &cpu_ns, "gib_hours", &gib_hours, "cost", &cost,
                       "counts", &counts))
        return kt_fail(err, "%s", problem.text);
    struct kt_workload workload;
    if (usage->version < 2)
        kt_workload_of_path(&workload, name);
    else if (kt_labels_decode(json_object_get(item, "labels"), workload.items,
                              KT_MAX_WORKLOAD_LABELS, &workload.count, err))
        return -1;
    struct kt_bill_row *row =
        is_cgroup ? kt_bill_cgroup(&usage->bill, name, kt_workload_labels(&workload))
                  : kt_bill_row(&usage->bill, name, false);
    if (!row)
        return kt_fail_memory(err);
    row->cpu_seconds = (double)cpu_ns / KT_NS_PER_SECOND;
    row->gib_hours = gib_hours;
    row->cost = cost;
    return kt_extras_decode(item, &row->extra_cost, &row->unused, &row->uncounted, err)
               ? -1
               : decode_counts(usage, counts, row, err);
}

static int decode_names(struct kt_usage *usage, json_t *labels, json_t *events,
                        struct kt_error *err)
{
    json_t *item;
    size_t index;

    /* A key that the agent would refuse today may have been allowed when the file was written. */
    if (kt_labels_decode(labels, usage->identity.labels, KT_MAX_HOST_LABELS,
                         &usage->identity.label_count, err))
        return -1;
    json_array_foreach (events, index, item) {
        if (index == KT_USAGE_MAX_EVENTS || !json_is_string(item))
            return kt_fail(err, "'events' is not a list of up to %d names", KT_USAGE_MAX_EVENTS);
        usage->events[index] = json_string_value(item);
    }
    return 0;
}

int kt_usage_check_version(const json_t *object, int newest, struct kt_error *err)
{
    const json_int_t version = json_integer_value(json_object_get(object, "version"));

    if (version > newest)
        return kt_fail_code(err, ENOTSUP,
                            "it has version %lld, from a newer ktally; upgrade this one", version);
    return 0;
}

static int decode(struct kt_usage *usage, struct kt_error *err)
{
    json_t *labels, *events, *rows, *item;
    json_int_t start, duration;
    json_error_t problem;
    int has_memory;
    size_t index;

    if (kt_usage_check_version(usage->document, KT_USAGE_VERSION, err))
        return -1;
    usage->version = (int)json_integer_value(json_object_get(usage->document, "version"));
    usage->memory_priced = json_is_true(json_object_get(usage->document, "memory_priced"));
    if (json_unpack_ex(usage->document, &problem, 0, "{ss so sI sI ss sb so so}", "host",
                       &usage->identity.host, "labels", &labels, "start_ns", &start, "duration_ns",
                       &duration, "currency", &usage->currency, "has_memory", &has_memory, "events",
                       &events, "rows", &rows))
        return kt_fail(err, "%s", problem.text);
    if (decode_names(usage, labels, events, err))
        return -1;
    usage->span = (struct kt_span){start, duration};
    kt_bill_init(&usage->bill, KT_BILL_ANY_DEPTH, json_array_size(events));
    usage->bill.has_memory = has_memory;
    usage->bill.reserved = json_is_true(json_object_get(usage->document, "reserved"));
    json_array_foreach (rows, index, item)
        if (decode_row(usage, item, err))
            return kt_fail_within(err, "row %zu", index + 1);
    return 0;
}

static size_t read_more(void *buffer, size_t size, void *file)
{
    return gztell(file) > MAX_JSON_BYTES ? (size_t)-1 : (size_t)gzread(file, buffer, size);
}

int kt_usage_check_stream(gzFile file, struct kt_error *err)
{
    int status;

    gzerror(file, &status);
    if (status == Z_MEM_ERROR)
        return kt_fail_memory(err);
    if (status == Z_ERRNO)
        return kt_fail_code(err, EIO, "the disk does not give its data");
    return status ? kt_fail(err, "its compressed data is cut short or wrong") : 0;
}

int kt_usage_fail_to_parse(gzFile file, const json_error_t *problem, struct kt_error *err)
{
    /* Where an allocation fails, the parser stops without a word, or blames the text. */
    if (errno == ENOMEM)
        return kt_fail_memory(err);
    if (kt_usage_check_stream(file, err))
        return -1;
    return kt_fail(err, "%s", gztell(file) ? problem->text : "it is empty");
}

int kt_usage_read(const char *path, struct kt_usage *usage, struct kt_error *err)
{
    KT_CLEANUP(gzclosep) gzFile file = gzopen(path, "rbe");
    json_error_t problem;

    if (!file)
        return kt_fail_errno(err, errno, "cannot read '%s'", path);
    errno = 0;
    usage->document = json_load_callback(read_more, file, 0, &problem);
    if (usage->document ? kt_usage_check_stream(file, err) || decode(usage, err)
                        : kt_usage_fail_to_parse(file, &problem, err))
        return kt_fail_within(err, "cannot read '%s'", path);
    return 0;
}

void kt_usage_free(struct kt_usage *usage)
{
    kt_bill_free(&usage->bill);
    json_decref(usage->document);
    usage->document = NULL;
}

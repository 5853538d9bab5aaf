/*
 * Summing usage, and reading and writing roll-ups. A roll-up's first line describes the whole, and
 * each further line is a charge, so no more than one line is ever held as JSON.
 */
#include "fleet/store/summary.h"

#include <string.h>
#include <zlib.h>

#include "base/gzip.h"
#include "fleet/buffer.h"

#define MAX_LINE_BYTES (256 << 10)

KT_DEFINE_CLEANUP(struct gzFile_s, gzclose)

void kt_summary_free(struct kt_summary *summary)
{
    kt_vec_free(&summary->charges);
    kt_intern_free(&summary->keys);
    kt_intern_free(&summary->strings);
    *summary = (struct kt_summary){0};
}

static void add_amounts(struct kt_charge *sum, const struct kt_charge *charge)
{
    sum->has_memory |= charge->has_memory;
    sum->lacks_memory |= charge->lacks_memory;
    sum->memory_unbilled |= charge->memory_unbilled;
    sum->cpu_ns += charge->cpu_ns;
    sum->unpriced_ns += charge->unpriced_ns;
    sum->gib_hours += charge->gib_hours;
    sum->cost += charge->cost;
    sum->extra_cost += charge->extra_cost;
    kt_unused_add(&sum->unused, &charge->unused);
    kt_uncounted_add(&sum->uncounted, &charge->uncounted);
    kt_efficiency_add(&sum->efficiency, &charge->efficiency);
    sum->start_ns = KT_MIN(sum->start_ns, charge->start_ns);
    sum->end_ns = KT_MAX(sum->end_ns, charge->end_ns);
}

int kt_summary_add(struct kt_summary *summary, const struct kt_charge *charge, struct kt_error *err)
{
    struct kt_charge own = *charge;
    uint32_t id;

    own.name = kt_intern_clean(&summary->strings, charge->name);
    own.currency = kt_intern_clean(&summary->strings, charge->currency);
    if (!own.name || !own.currency || !kt_labels_keep(&summary->strings, &own.host) ||
        !kt_labels_keep(&summary->strings, &own.labels) ||
        !kt_vec_reserve(&summary->charges, summary->charges.count + 1))
        return kt_fail_memory(err);

    /* Equal texts and lists of labels are now at equal addresses. */
    const uintptr_t key[] = {
        (uintptr_t)own.name,         (uintptr_t)own.currency, (uintptr_t)own.host.items,
        (uintptr_t)own.labels.items, own.is_cgroup,           own.reserved};
    const int added = kt_intern_add(&summary->keys, key, sizeof(key), &id);
    if (added < 0)
        return kt_fail_memory(err);
    if (added)
        summary->charges.items[summary->charges.count++] = own;
    else
        add_amounts(&summary->charges.items[id], &own);
    return 0;
}

int kt_summary_merge(struct kt_summary *summary, const struct kt_summary *from,
                     struct kt_error *err)
{
    KT_VEC_EACH (charge, &from->charges)
        if (kt_summary_add(summary, charge, err))
            return -1;
    if (!from->intervals)
        return 0;
    summary->first_end_ns =
        summary->intervals ? KT_MIN(summary->first_end_ns, from->first_end_ns) : from->first_end_ns;
    summary->last_end_ns = KT_MAX(summary->last_end_ns, from->last_end_ns);
    summary->intervals += from->intervals;
    summary->folded += from->folded;
    return 0;
}

static int read_interval(const char *path, struct kt_summary *summary, struct kt_error *err)
{
    KT_CLEANUP(kt_usage_free) struct kt_usage usage = {0};
    struct kt_label_set host;

    if (kt_usage_read(path, &usage, err))
        return -1;
    kt_label_set_init(&host, &usage.identity, NULL, (struct kt_labels){0});
    summary->intervals = 1;
    summary->first_end_ns = summary->last_end_ns =
        usage.span.start_unix_ns + usage.span.duration_ns;
    KT_VEC_EACH (row, &usage.bill.rows) {
        const struct kt_charge charge = {
            .name = row->name,
            .currency = usage.currency,
            .host = {host.items, host.count},
            .labels = row->labels,
            .is_cgroup = row->is_cgroup,
            .reserved = usage.bill.reserved,
            .has_memory = usage.bill.has_memory,
            .lacks_memory = !usage.bill.has_memory,
            .memory_unbilled = usage.memory_priced && !usage.bill.has_memory,
            .cpu_ns = kt_usage_cpu_ns(row),
            .unpriced_ns = row->cost ? 0 : kt_usage_cpu_ns(row),
            .gib_hours = row->gib_hours,
            .cost = row->cost,
            .extra_cost = row->extra_cost,
            .unused = row->unused,
            .uncounted = row->uncounted,
            .efficiency = kt_efficiency_of(usage.events, row->counts, usage.bill.event_count,
                                           kt_usage_cpu_ns(row)),
            .start_ns = usage.span.start_unix_ns,
            .end_ns = summary->last_end_ns,
        };
        if (kt_summary_add(summary, &charge, err))
            return -1;
    }
    return 0;
}

static bool put_line(FILE *out, json_t *made)
{
    json_auto_t *line = made;

    return line && !json_dumpf(line, out, JSON_COMPACT) && fputc('\n', out) != EOF;
}

/* Adds a field for each ratio that was counted. It takes over `line`. */
static json_t *encode_ratios(json_t *line, const struct kt_efficiency *efficiency)
{
    for (size_t i = 0; line && i < KT_EFFICIENCY_RATIOS; i++) {
        const struct kt_ratio_sums *sums = &efficiency->ratios[i];
        if (sums->denominator > 0 &&
            json_object_set_new(
                line, kt_efficiency_ratios[i].key,
                json_pack("[fff]", sums->numerator, sums->denominator, sums->counted_ns)))
            json_decref(KT_TAKE(line));
    }
    return line;
}

static json_t *encode_charge(const struct kt_charge *charge)
{
    json_t *line = kt_extras_encode(
        json_pack("{ss sb so so sI sI sf sf ss sb sb sb sb sI sI}", "cgroup", charge->name,
                  "is_cgroup", charge->is_cgroup, "host", kt_labels_encode(charge->host), "labels",
                  kt_labels_encode(charge->labels), "cpu_ns", (json_int_t)charge->cpu_ns,
                  "unpriced_ns", (json_int_t)charge->unpriced_ns, "gib_hours", charge->gib_hours,
                  "cost", charge->cost, "currency", charge->currency, "has_memory",
                  charge->has_memory, "lacks_memory", charge->lacks_memory, "memory_unbilled",
                  charge->memory_unbilled, "reserved", charge->reserved, "start_ns",
                  (json_int_t)charge->start_ns, "end_ns", (json_int_t)charge->end_ns),
        charge->extra_cost, &charge->unused, &charge->uncounted);

    return encode_ratios(line, &charge->efficiency);
}

int kt_summary_pack(const struct kt_summary *summary, struct kt_bytes *packed, struct kt_error *err)
{
    KT_CLEANUP(kt_buffer_free) struct kt_buffer text = {0};

    if (kt_buffer_open(&text, err))
        return -1;
    bool written = put_line(
        text.out,
        json_pack("{si sI sI sI sI sI}", "version", KT_SUMMARY_VERSION, "rows",
                  (json_int_t)summary->charges.count, "intervals", (json_int_t)summary->intervals,
                  "first_end_ns", (json_int_t)summary->first_end_ns, "last_end_ns",
                  (json_int_t)summary->last_end_ns, "folded", (json_int_t)summary->folded));
    KT_VEC_EACH (charge, &summary->charges)
        written = written && put_line(text.out, encode_charge(charge));
    if (!written || kt_buffer_flush(&text, err))
        return kt_fail_memory(err);
    return kt_gzip(&(struct kt_bytes){text.data, text.size}, packed, err);
}

static int decode_head(json_t *line, struct kt_summary *summary, json_int_t *rows,
                       struct kt_error *err)
{
    json_int_t intervals, first_end, last_end, folded;
    json_error_t problem;

    if (kt_usage_check_version(line, KT_SUMMARY_VERSION, err))
        return -1;
    if (json_unpack_ex(line, &problem, 0, "{sI sI sI sI sI}", "rows", rows, "intervals", &intervals,
                       "first_end_ns", &first_end, "last_end_ns", &last_end, "folded", &folded))
        return kt_fail(err, "%s", problem.text);
    summary->intervals = intervals;
    summary->first_end_ns = first_end;
    summary->last_end_ns = last_end;
    summary->folded = folded;
    return 0;
}

static int decode_ratios(json_t *line, struct kt_efficiency *efficiency, struct kt_error *err)
{
    for (size_t i = 0; i < KT_EFFICIENCY_RATIOS; i++) {
        struct kt_ratio_sums *sums = &efficiency->ratios[i];
        const char *key = kt_efficiency_ratios[i].key;
        if (json_unpack(line, "{s?[FFF!]}", key, &sums->numerator, &sums->denominator,
                        &sums->counted_ns))
            return kt_fail(err, "'%s' is not three numbers", key);
    }
    return 0;
}

static int decode_charge(json_t *line, struct kt_summary *summary, struct kt_error *err)
{
    struct kt_label host[KT_MAX_HOST_LABELS + 1], own[KT_MAX_WORKLOAD_LABELS];
    struct kt_charge charge = {.host.items = host, .labels.items = own};
    int is_cgroup, has_memory, lacks_memory, memory_unbilled;
    json_int_t cpu_ns, unpriced_ns, start_ns, end_ns;
    json_t *host_labels, *own_labels;
    json_error_t problem;

    if (json_unpack_ex(line, &problem, 0, "{ss sb so so sI sI sF sF ss sb sb sb sI sI}", "cgroup",
                       &charge.name, "is_cgroup", &is_cgroup, "host", &host_labels, "labels",
                       &own_labels, "cpu_ns", &cpu_ns, "unpriced_ns", &unpriced_ns, "gib_hours",
                       &charge.gib_hours, "cost", &charge.cost, "currency", &charge.currency,
                       "has_memory", &has_memory, "lacks_memory", &lacks_memory, "memory_unbilled",
                       &memory_unbilled, "start_ns", &start_ns, "end_ns", &end_ns))
        return kt_fail(err, "%s", problem.text);
    if (kt_labels_decode(host_labels, host, KT_COUNT_OF(host), &charge.host.count, err) ||
        kt_labels_decode(own_labels, own, KT_COUNT_OF(own), &charge.labels.count, err) ||
        kt_extras_decode(line, &charge.extra_cost, &charge.unused, &charge.uncounted, err) ||
        decode_ratios(line, &charge.efficiency, err))
        return -1;
    charge.is_cgroup = is_cgroup;
    charge.reserved = json_is_true(json_object_get(line, "reserved"));
    charge.has_memory = has_memory;
    charge.lacks_memory = lacks_memory;
    charge.memory_unbilled = memory_unbilled;
    charge.cpu_ns = cpu_ns;
    charge.efficiency.cpu_ns = (double)cpu_ns;
    charge.unpriced_ns = unpriced_ns;
    charge.start_ns = start_ns;
    charge.end_ns = end_ns;
    return kt_summary_add(summary, &charge, err);
}

static int read_lines(gzFile file, struct kt_summary *summary, struct kt_error *err)
{
    KT_AUTO_FREE char *text = malloc(MAX_LINE_BYTES);
    json_int_t rows = 0, lines = 0;
    json_error_t problem;

    if (!text)
        return kt_fail_memory(err);
    while (gzgets(file, text, MAX_LINE_BYTES)) {
        errno = 0;
        json_auto_t *line = json_loads(text, 0, &problem);
        if (!line)
            return kt_usage_fail_to_parse(file, &problem, err);
        if (lines++ ? decode_charge(line, summary, err) : decode_head(line, summary, &rows, err))
            return kt_fail_within(err, "line %lld", lines);
    }
    if (kt_usage_check_stream(file, err))
        return -1;
    return lines && lines - 1 == rows ? 0 : kt_fail(err, "it is cut short");
}

int kt_summary_read(const char *path, enum kt_level level, struct kt_summary *summary,
                    struct kt_error *err)
{
    if (level == KT_LEVEL_INTERVAL)
        return read_interval(path, summary, err);

    KT_CLEANUP(gzclosep) gzFile file = gzopen(path, "rbe");
    if (!file)
        return kt_fail_errno(err, errno, "cannot read '%s'", path);
    return read_lines(file, summary, err) ? kt_fail_within(err, "cannot read '%s'", path) : 0;
}

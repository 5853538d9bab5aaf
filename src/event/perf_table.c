/* Turns the fields of perf's JSON events into PMU terms. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "base/number.h"
#include "base/text.h"
#include "base/util.h"
#include "event/cpu_id.h"
#include "event/perf_json.h"
#include "event/table.h"

struct pair {
    const char *from, *to;
};

static const struct pair term_of_field[] = {
    {"ConfigCode", "config"},
    {"EventidCode", "eventid"},
    {"UMask", "umask"},
    {"CounterMask", "cmask"},
    {"Invert", "inv"},
    {"EdgeDetect", "edge"},
    {"AnyThread", "any"},
    {"PortMask", "ch_mask"},
    {"FCMask", "fc_mask"},
    {"NodeType", "type"},
    {"RdWrMask", "rdwrmask"},
    {"EnAllCores", "enallcores"},
    {"SliceId", "sliceid"},
    {"EnAllSlices", "enallslices"},
    {"ThreadMask", "threadmask"},
};

static const struct pair pmu_of_unit[] = {
    {"L3PMC", "amd_l3"},      {"DFPMC", "amd_df"},      {"UMCPMC", "amd_umc"},
    {"CBO", "uncore_cbox"},   {"SBO", "uncore_sbox"},   {"UPI LL", "uncore_upi"},
    {"QPI LL", "uncore_qpi"}, {"iMPH-U", "uncore_arb"}, {"core", "cpu"},
    {"default_core", "cpu"},
};

/* Intel lists its fixed counters under codes that the kernel does not take. */
static const struct pair fixed_events[] = {
    {"inst_retired.any", "event=0xc0"},
    {"inst_retired.any_p", "event=0xc0"},
    {"cpu_clk_unhalted.thread", "event=0x3c"},
    {"cpu_clk_unhalted.core", "event=0x3c"},
    {"cpu_clk_unhalted.thread_any", "event=0x3c,any=1"},
    {"cpu_clk_unhalted.ref", "event=0,umask=3"},
};

static const struct {
    uint64_t index;
    const char *term;
} registers[] = {
    {0x1a6, "offcore_rsp"}, {0x1a7, "offcore_rsp"}, {0x3f6, "ldlat"}, {0x3f7, "frontend"}};

static const char *translate(const struct pair *pairs, size_t count, const char *from)
{
    for (size_t i = 0; i < count; i++)
        if (!strcasecmp(pairs[i].from, from))
            return pairs[i].to;
    return NULL;
}

static const char *text_of(const json_t *entry, const char *key, const char *fallback)
{
    const char *text = kt_perf_json_field(entry, key);

    return text && *text ? text : fallback;
}

/* An absent field is 0, and of a list such as "0xB7, 0xBB" the first counts. */
static int number_of(const json_t *entry, const char *key, uint64_t *value, struct kt_error *err)
{
    const json_t *field = json_object_get(entry, key);
    const char *text = text_of(entry, key, "0");
    KT_AUTO_FREE char *first = strndup(text, strcspn(text, ","));

    if (!first)
        return kt_fail_memory(err);
    if (field && !json_is_string(field) && !json_is_null(field))
        return kt_fail(err, "%s is not a whole number", key);
    return kt_parse_u64(kt_trim(first), 0, UINT64_MAX, value, err)
               ? kt_fail(err, "%s is '%s', which is not a whole number", key, text)
               : 0;
}

static int write_register(FILE *terms, const json_t *entry, struct kt_error *err)
{
    uint64_t index, value;

    if (number_of(entry, "MSRIndex", &index, err) || number_of(entry, "MSRValue", &value, err))
        return -1;
    if (!index || !value)
        return 0;
    for (size_t i = 0; i < KT_COUNT_OF(registers); i++) {
        if (registers[i].index == index) {
            fprintf(terms, ",%s=%#" PRIx64, registers[i].term, value);
            return 0;
        }
    }
    /* No PMU has this term, so the event is refused when named instead of being miscounted. */
    fprintf(terms, ",msr_%#" PRIx64 "=%#" PRIx64, index, value);
    return 0;
}

static int write_terms(FILE *terms, const json_t *entry, struct kt_error *err)
{
    const char *filter = text_of(entry, "Filter", "");
    uint64_t code, extension;

    if (number_of(entry, "EventCode", &code, err) || number_of(entry, "ExtSel", &extension, err))
        return -1;
    /* An architecture's standard events are whole codes, whatever PMU this machine has. */
    const bool whole = !code || (json_object_get(entry, "ArchStdEvent") &&
                                 !json_object_get(entry, "Unit") && !extension);
    fprintf(terms, "%s=%#" PRIx64, whole && !extension ? "config" : "event", code | extension << 8);
    for (size_t i = 0; i < KT_COUNT_OF(term_of_field); i++) {
        uint64_t value;
        if (number_of(entry, term_of_field[i].from, &value, err))
            return -1;
        if (value)
            fprintf(terms, ",%s=%#" PRIx64, term_of_field[i].to, value);
    }
    if (strchr(filter, '='))
        fprintf(terms, ",%s", filter);
    return write_register(terms, entry, err);
}

static const char *pmu_of(struct kt_event_table *table, const json_t *entry)
{
    const char *unit = text_of(entry, "Unit", "cpu");
    const char *known = translate(pmu_of_unit, KT_COUNT_OF(pmu_of_unit), unit);
    char lower[64] = "";

    for (size_t i = 0; unit[i] && i < sizeof(lower) - 1; i++)
        lower[i] = (char)tolower((unsigned char)unit[i]);
    return known ? known : kt_intern_string(&table->strings, lower);
}

static int add_entry(struct kt_event_table *table, const json_t *json, const char *name,
                     struct kt_error *err)
{
    const char *fixed = translate(fixed_events, KT_COUNT_OF(fixed_events), name);
    const char *long_description = text_of(json, "PublicDescription", "");
    KT_AUTO_FREE char *terms = NULL;
    size_t size;
    char *unit;

    FILE *stream = open_memstream(&terms, &size);
    if (!stream)
        return kt_fail_memory(err);
    const int result = write_terms(stream, json, err);
    if (fclose(stream) || result)
        return result ? -1 : kt_fail_memory(err);
    const double scale = kt_strtod(text_of(json, "ScaleUnit", "1"), &unit);
    if (!isfinite(scale) || scale <= 0)
        return kt_fail(err, "ScaleUnit must begin with a positive number, as in 64Bytes");

    const struct kt_perf_entry entry = {
        .name = kt_intern_string(&table->strings, name),
        .description =
            kt_intern_string(&table->strings, text_of(json, "BriefDescription", long_description)),
        .pmu = pmu_of(table, json),
        .terms = kt_intern_string(&table->strings, fixed ? fixed : terms),
        .unit = kt_intern_string(&table->strings, unit + strspn(unit, " ")),
        .scale = scale,
    };
    return entry.name && entry.description && entry.pmu && entry.terms && entry.unit &&
                   kt_vec_push(&table->perf, entry)
               ? 0
               : kt_fail_memory(err);
}

static bool has_encoding(const json_t *entry)
{
    static const char *const keys[] = {"EventCode", "ConfigCode", "EventidCode", "UMask"};

    for (size_t i = 0; i < KT_COUNT_OF(keys); i++)
        if (json_object_get(entry, keys[i]))
            return true;
    return false;
}

static int visit_entry(const json_t *entry, const char *file, void *table, struct kt_error *err)
{
    const char *name = text_of(entry, "EventName", NULL);
    const char *standard = text_of(entry, "ArchStdEvent", NULL);

    if (!name && standard && !json_object_get(entry, "MetricName") &&
        !json_object_get(entry, "MetricExpr"))
        return kt_fail(err,
                       "%s: ArchStdEvent '%s' is not defined; keep the architecture's own JSON "
                       "files beside this one or above its folder",
                       file, standard);
    if (!name || !(has_encoding(entry) || translate(fixed_events, KT_COUNT_OF(fixed_events), name)))
        return 0;
    return add_entry(table, entry, name, err) ? kt_fail_within(err, "%s: event '%s'", file, name)
                                              : 0;
}

int kt_table_read_perf(struct kt_event_table *table, const char *path, struct kt_error *err)
{
    return kt_perf_json_read(path, kt_cpu_id().text, visit_entry, table, err);
}

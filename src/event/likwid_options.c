/* LIKWID's event options. Each is applied or refused by name. */
#include <inttypes.h>
#include <strings.h>

#include "base/text.h"
#include "base/util.h"
#include "event/likwid.h"

#define TABLE_PREFIX "EVENT_OPTION_"

enum effect {
    FLAG,
    VALUE,
    EDGE,
    KERNEL,
    MATCH0,
    MATCH1,
    THREAD,
    REFUSED,
};

static const struct option {
    const char *name, *table_name;
    enum effect effect;
    const char *fields[3]; /* PMUs differ in what they call it */
} known_options[] = {
    {"EDGEDETECT", "EDGE", EDGE, {"edge"}},
    {"THRESHOLD", NULL, VALUE, {"cmask", "thresh", "threshold"}},
    {"INVERT", NULL, FLAG, {"inv"}},
    {"ANYTHREAD", NULL, FLAG, {"any"}},
    {"KERNEL", "COUNT_KERNEL", KERNEL, {0}},
    {"IN_TRANS", "IN_TRANSACTION", FLAG, {"in_tx"}},
    {"IN_TRANS_ABORTED", "IN_TRANS_ABORT", FLAG, {"in_tx_cp"}},
    {"MATCH0", NULL, MATCH0, {"offcore_rsp"}},
    {"MATCH1", NULL, MATCH1, {"offcore_rsp"}},
    {"TID", NULL, THREAD, {"filter_tid", "threadmask"}},
    {"MASK0", NULL, VALUE, {"rdwrmask"}},
    {"OPCODE", NULL, VALUE, {"filter_opc", "filter_opc0"}},
    {"NID", NULL, VALUE, {"filter_nid"}},
    {"STATE", NULL, VALUE, {"filter_state"}},
    {"OCCUPANCY", NULL, VALUE, {"occ_sel"}},
    {"OCC_FILTER", "OCCUPANCY_FILTER", VALUE, {"filter_band0", "occ_band0"}},
    {"OCC_EDGEDETECT", "OCCUPANCY_EDGE", FLAG, {"occ_edge", "occ_edge_det"}},
    {"OCC_INVERT", "OCCUPANCY_INVERT", FLAG, {"occ_invert", "occ_inv"}},
    {"CID", NULL, VALUE, {"coreid"}},
    {"SLICE", NULL, VALUE, {"sliceid"}},
    {"CONFIG", "GENERIC_CONFIG", VALUE, {"event"}},
    {"UMASK", "GENERIC_UMASK", VALUE, {"umask"}},
    {"MATCH2", NULL, REFUSED, {0}},
    {"MATCH3", NULL, REFUSED, {0}},
    {"MASK1", NULL, REFUSED, {0}},
    {"MASK2", NULL, REFUSED, {0}},
    {"MASK3", NULL, REFUSED, {0}},
    {"PERF_PID", NULL, REFUSED, {0}},
    {"PERF_FLAGS", NULL, REFUSED, {0}},
};

bool kt_likwid_number(const char *text, uint64_t *value)
{
    const char *digits = strncasecmp(text, "0x", 2) ? text : text + 2;
    const size_t length = strspn(digits, "0123456789abcdefABCDEF");

    *value = strtoull(digits, NULL, 16);
    return length && !digits[length] && length - strspn(digits, "0") <= 16;
}

static const struct option *find_option(const char *name)
{
    for (size_t i = 0; i < KT_COUNT_OF(known_options); i++) {
        const struct option *option = &known_options[i];
        if (!strcasecmp(name, option->name) ||
            (option->table_name && !strcasecmp(name, option->table_name)))
            return option;
    }
    return NULL;
}

static bool find_field(const struct kt_pmu *pmu, const struct option *option,
                       struct kt_field *field)
{
    for (size_t i = 0; pmu && i < KT_COUNT_OF(option->fields) && option->fields[i]; i++)
        if (kt_pmu_field(pmu, option->fields[i], field))
            return true;
    return false;
}

static uint64_t without_low_bits(uint64_t mask, int count)
{
    while (count--)
        mask &= mask - 1;
    return mask;
}

/* A core's MATCH0 and MATCH1 share one register; a box's MATCH0 extends its unit mask. */
static bool find_match_field(const struct kt_pmu *pmu, const struct option *option,
                             const struct perf_event_attr *attr, struct kt_field *field)
{
    const uint8_t code = attr->config;

    if (pmu && pmu->uncore) {
        if (option->effect != MATCH0 || !kt_pmu_field(pmu, "umask", field))
            return false;
        field->mask = without_low_bits(field->mask, 8);
        return field->mask;
    }
    if ((code != 0xb7 && code != 0xbb && code != 0x2a && code != 0x2b) ||
        !find_field(pmu, option, field))
        return false;
    const uint64_t response = without_low_bits(field->mask, 16);
    field->mask = option->effect == MATCH1 ? response : field->mask ^ response;
    return true;
}

static int apply(struct kt_spec *spec, struct perf_event_attr *attr, const struct option *option,
                 uint64_t value, const char *at)
{
    const struct kt_pmu *pmu = kt_pmus_of(&spec->catalog->pmus, attr);
    const bool match = option->effect == MATCH0 || option->effect == MATCH1;
    struct kt_field field;

    if (option->effect == KERNEL) {
        attr->exclude_kernel &= !value;
        return 0;
    }
    if (!(match ? find_match_field(pmu, option, attr, &field) : find_field(pmu, option, &field)))
        return kt_spec_fail(spec, at,
                            "the option %s cannot be applied to this event on the PMU '%s'",
                            option->name, pmu ? pmu->name : "cpu");
    if (!kt_field_set(field, attr, value))
        return kt_spec_fail(spec, at,
                            "%#" PRIx64 " is too big for the option %s, whose maximum is %#" PRIx64
                            "; values are hexadecimal",
                            value, option->name, kt_field_max(field));
    if (option->effect == THREAD && kt_pmu_field(pmu, "tid_en", &field))
        kt_field_set(field, attr, 1);
    /* An edge is a crossing of the threshold, so there has to be one. */
    if (option->effect == EDGE && value && find_field(pmu, find_option("THRESHOLD"), &field) &&
        !kt_field_is_set(field, attr))
        kt_field_set(field, attr, 1);
    return 0;
}

static int fail_unknown(struct kt_spec *spec, const char *name)
{
    struct kt_nearest nearest = {.wanted = name};

    for (size_t i = 0; i < KT_COUNT_OF(known_options); i++)
        kt_nearest_offer(&nearest, known_options[i].name);
    if (*nearest.best)
        return kt_spec_fail(spec, name, "unknown LIKWID option '%s'; did you mean %s?", name,
                            nearest.best);
    return kt_spec_fail(spec, name, "unknown LIKWID option '%s'", name);
}

static int apply_option(struct kt_spec *spec, char *text)
{
    const char *name = kt_trim(strsep(&text, "="));
    const size_t skip =
        strncasecmp(name, TABLE_PREFIX, strlen(TABLE_PREFIX)) ? 0 : strlen(TABLE_PREFIX);
    const struct option *option = find_option(name + skip);
    uint64_t value = 1;

    if (!option)
        return fail_unknown(spec, name);
    if (option->effect == REFUSED)
        return kt_spec_fail(spec, name, "the option %s has no counterpart in perf_event; drop it",
                            option->name);
    if (!text && option->effect != FLAG && option->effect != EDGE && option->effect != KERNEL)
        return kt_spec_fail(spec, name, "the option %s needs a hexadecimal value", option->name);
    if (text && !kt_likwid_number(kt_trim(text), &value))
        return kt_spec_fail(spec, text, "the option %s takes a hexadecimal value, not '%s'",
                            option->name, text);
    KT_VEC_EACH (instance, &kt_spec_event(spec)->instances)
        if (apply(spec, &instance->attr, option, value, name))
            return -1;
    return 0;
}

int kt_likwid_apply_options(struct kt_spec *spec, char *options, const char *separators)
{
    for (char *option; (option = strsep(&options, separators));)
        if (*option && apply_option(spec, option))
            return -1;
    return 0;
}

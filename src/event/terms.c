#include "event/terms.h"

#include <inttypes.h>

#include "base/folder.h"
#include "base/text.h"
#include "event/names.h"

static const struct kt_named_field whole_words[] = {
    {"config", {0, UINT64_MAX}}, {"config1", {1, UINT64_MAX}}, {"config2", {2, UINT64_MAX}}};

static int number_of(struct kt_spec *spec, const struct kt_term *term, uint64_t min, uint64_t max,
                     uint64_t *value)
{
    *value = 1;
    return term->value ? kt_spec_number(spec, term->value, min, max, value) : 0;
}

static int set_name(struct kt_spec *spec, const struct kt_term *term)
{
    if (!term->value || !*term->value)
        return kt_spec_fail(spec, term->name, "'name' needs a value, as in name=loads");
    return kt_spec_rename(spec, term->value);
}

static int set_rate(struct kt_spec *spec, const struct kt_term *term)
{
    uint64_t rate;

    if (number_of(spec, term, 0, INT64_MAX, &rate))
        return -1;
    KT_VEC_EACH (instance, &kt_spec_event(spec)->instances) {
        instance->attr.sample_period = rate;
        instance->attr.freq = rate && !strcmp(term->name, "freq");
    }
    return 0;
}

static int set_cpus(struct kt_spec *spec, const struct kt_term *term)
{
    struct kt_cpu_set chosen;
    struct kt_error cause;

    if (!term->value || !*term->value || kt_cpu_set_parse(&chosen, term->value, &cause))
        return kt_spec_fail(spec, term->name, "'cpu' needs a CPU or a range, as in cpu=0-3");
    KT_VEC_EACH (instance, &kt_spec_event(spec)->instances) {
        const bool all = !instance->cpus;
        if (all && !(instance->cpus = malloc(sizeof(chosen))))
            return kt_fail_memory(spec->err);
        for (size_t i = 0; i < KT_COUNT_OF(chosen.words); i++)
            instance->cpus->words[i] = chosen.words[i] & (all ? ~0ULL : instance->cpus->words[i]);
    }
    return 0;
}

static int pass_over(struct kt_spec *spec, const struct kt_term *term)
{
    kt_notice(&spec->catalog->notices, "'%s' in '%s' has no effect: it shapes perf's own output",
              term->name, kt_spec_event(spec)->name);
    return 0;
}

static int refuse(struct kt_spec *spec, const struct kt_term *term)
{
    return kt_spec_fail(spec, term->name, "the term '%s' is not supported; drop it", term->name);
}

/* Terms that belong to the event rather than to a PMU. */
static const struct setting {
    const char *name;
    int (*apply)(struct kt_spec *spec, const struct kt_term *term);
} settings[] = {
    {"name", set_name},        {"period", set_rate},
    {"freq", set_rate},        {"cpu", set_cpus},
    {"time", pass_over},       {"call-graph", pass_over},
    {"stack-size", pass_over}, {"max-stack", pass_over},
    {"overwrite", pass_over},  {"no-overwrite", pass_over},
    {"inherit", pass_over},    {"branch_type", pass_over},
    {"percore", pass_over},    {"metric-id", pass_over},
    {"no-inherit", refuse},    {"nr", refuse},
    {"aux-output", refuse},    {"aux-sample-size", refuse},
    {"aux-action", refuse},    {"config3", refuse},
    {"config4", refuse},
};

static const struct setting *find_setting(const char *name)
{
    for (size_t i = 0; i < KT_COUNT_OF(settings); i++)
        if (!strcmp(name, settings[i].name))
            return &settings[i];
    return NULL;
}

static bool find_whole_word(const char *name, struct kt_field *field)
{
    for (size_t i = 0; i < KT_COUNT_OF(whole_words); i++) {
        if (!strcmp(name, whole_words[i].name)) {
            *field = whole_words[i].field;
            return true;
        }
    }
    return false;
}

bool kt_term_is_known(const struct kt_pmu *pmu, const char *name)
{
    struct kt_field field;

    return find_setting(name) || find_whole_word(name, &field) || kt_pmu_field(pmu, name, &field);
}

/* The end of one term: the next comma outside quotes. */
static char *end_of_term(char *at)
{
    for (bool quoted = false; *at && (quoted || *at != ','); at++)
        quoted ^= *at == '\'';
    return at;
}

int kt_terms_split(struct kt_spec *spec, char *text, struct kt_terms *terms)
{
    terms->count = 0;
    for (bool more = *(text = kt_trim(text)); more;) {
        char *value = text, *end = end_of_term(text);
        more = *end;
        *end = '\0';
        text = end + more;

        const char *name = kt_trim(strsep(&value, "="));
        if (!*name)
            return kt_spec_fail(spec, name, "expected a term, such as event=0x3c");
        if (terms->count == KT_MAX_TERMS)
            return kt_spec_fail(spec, name, "more than %d terms", KT_MAX_TERMS);
        if (value && *(value = kt_trim(value)) == '\'') {
            value++;
            value[strcspn(value, "'")] = '\0';
        }
        terms->items[terms->count++] = (struct kt_term){name, value};
    }
    return 0;
}

static int fail_unknown(struct kt_spec *spec, const struct kt_pmu *pmu, const char *name,
                        const char *at)
{
    KT_AUTO_FOLDER struct kt_folder formats = {0};
    char known[400] = "";

    if (!pmu)
        return kt_spec_fail(spec, at, "'%s' does not apply to a generic event; use a raw one",
                            name);
    if (pmu->folder)
        kt_folder_open(&formats, "%s/format", pmu->folder);
    for (const char *field; (field = kt_folder_next(&formats));)
        kt_list_name(known, sizeof(known), field);
    for (const struct kt_named_field *field = pmu->stand_in_fields; field && field->name; field++)
        kt_list_name(known, sizeof(known), field->name);
    kt_list_name(known, sizeof(known), "config, name and period");
    return kt_spec_fail(spec, at, "the PMU '%s' has no term '%s'; it takes %s", pmu->name, name,
                        known);
}

int kt_term_set(struct kt_spec *spec, struct perf_event_attr *attr, const char *name,
                uint64_t value, const char *at)
{
    struct kt_field field;

    if (!find_whole_word(name, &field)) {
        if (kt_spec_load_pmus(spec))
            return -1;
        const struct kt_pmu *pmu = kt_pmus_of(&spec->catalog->pmus, attr);
        if (!pmu || !kt_pmu_field(pmu, name, &field))
            return fail_unknown(spec, pmu, name, at);
    }
    if (kt_field_set(field, attr, value))
        return 0;
    return kt_spec_fail(spec, at, "%#" PRIx64 " is too big for '%s', whose maximum is %#" PRIx64,
                        value, name, kt_field_max(field));
}

/* Whole words go first, so that fields land in them whatever the order typed. */
static int set_fields(struct kt_spec *spec, struct perf_event_attr *attr,
                      const struct kt_terms *terms, bool whole)
{
    for (const struct kt_term *term = terms->items; term < terms->items + terms->count; term++) {
        struct kt_field field;
        uint64_t value;
        const bool raw = !term->value && kt_name_is_raw(term->name, &value);
        if (find_setting(term->name) || whole != (raw || find_whole_word(term->name, &field)))
            continue;
        if ((!raw && number_of(spec, term, 0, UINT64_MAX, &value)) ||
            kt_term_set(spec, attr, raw ? "config" : term->name, value, term->name))
            return -1;
    }
    return 0;
}

static int set_all_fields(struct kt_spec *spec, struct perf_event_attr *attr,
                          const struct kt_terms *terms)
{
    return set_fields(spec, attr, terms, true) ? -1 : set_fields(spec, attr, terms, false);
}

int kt_terms_apply(struct kt_spec *spec, const struct kt_terms *terms)
{
    KT_VEC_EACH (instance, &kt_spec_event(spec)->instances)
        if (set_all_fields(spec, &instance->attr, terms))
            return -1;
    for (size_t i = 0; i < terms->count; i++) {
        const struct setting *setting = find_setting(terms->items[i].name);
        if (setting && setting->apply(spec, &terms->items[i]))
            return -1;
    }
    return 0;
}

static bool has_term(const struct kt_terms *terms, const char *name)
{
    for (size_t i = 0; terms && i < terms->count; i++)
        if (!strcmp(terms->items[i].name, name))
            return true;
    return false;
}

int kt_terms_encode(struct kt_spec *spec, const struct kt_pmu *pmu, const char *definition,
                    const struct kt_terms *given)
{
    KT_AUTO_FREE char *copy = strdup(definition);
    struct kt_terms terms;

    if (!copy)
        return kt_fail_memory(spec->err);
    if (kt_terms_split(spec, copy, &terms))
        return -1;
    for (struct kt_term *term = terms.items; term < terms.items + terms.count; term++) {
        if (!term->value || strcmp(term->value, "?") != 0)
            continue;
        if (!has_term(given, term->name))
            return kt_spec_fail(spec, NULL, "the event needs a parameter; add %s=VALUE",
                                term->name);
        term->value = "0";
    }
    struct perf_event_attr *attr = kt_spec_encode(spec, pmu, pmu->type, 0);
    return attr ? set_all_fields(spec, attr, &terms) : -1;
}

#include "event/names.h"

#include <strings.h>

#include "base/text.h"
#include "base/util.h"
#include "event/catalog.h"
#include "event/pfm.h"

#define MAX_SLIP_IN_LENGTH 3

bool kt_name_is_raw(const char *name, uint64_t *config)
{
    if (*name != 'r')
        return false;
    const char *digits = name + (kt_starts_with(name, "r0x") ? 3 : 1);
    const size_t length = strspn(digits, "0123456789abcdefABCDEF");
    *config = strtoull(digits, NULL, 16);
    return length && length <= 16 && !digits[length];
}

static int encode_generic_on(struct kt_spec *spec, const struct kt_generic *generic,
                             const struct kt_pmu *pmu)
{
    /* Intel's hybrid PMUs are told apart by the high half. Arm's go by the CPU opened on. */
    const bool extended = generic->type != PERF_TYPE_RAW && kt_starts_with(pmu->name, "cpu_");
    const bool own_type = generic->type == PERF_TYPE_RAW && pmu->has_cpus;
    const uint64_t high = extended ? (uint64_t)pmu->type << PERF_PMU_TYPE_SHIFT : 0;

    return kt_spec_encode(spec, pmu, own_type ? pmu->type : generic->type, generic->config | high)
               ? KT_FOUND
               : -1;
}

int kt_encode_generic(struct kt_spec *spec, const struct kt_generic *generic, const char *pattern)
{
    int found = KT_NOT_FOUND;

    if (generic->kind != KT_EVENT_CORE) {
        kt_spec_event(spec)->kind = generic->kind;
        return kt_spec_set_unit(spec, "ns", 1) ? -1 : KT_FOUND;
    }
    if (generic->type == PERF_TYPE_SOFTWARE)
        return kt_spec_encode(spec, NULL, generic->type, generic->config) ? KT_FOUND : -1;
    if (kt_spec_load_pmus(spec))
        return -1;
    KT_VEC_EACH (pmu, &spec->catalog->pmus.all)
        if (found >= 0 && pmu->core && kt_pmu_matches(pmu, pattern))
            found = encode_generic_on(spec, generic, pmu);
    return found;
}

int kt_encode_on(struct kt_spec *spec, const char *pattern, const char *definition)
{
    int found = KT_NOT_FOUND;

    if (kt_spec_load_pmus(spec))
        return -1;
    KT_VEC_EACH (pmu, &spec->catalog->pmus.all)
        if (found >= 0 && kt_pmu_matches(pmu, pattern))
            found = kt_terms_encode(spec, pmu, definition, NULL) ? -1 : KT_FOUND;
    return found;
}

/* How one PMU defines a name. */
struct definition {
    const char *terms, *unit;
    double scale;
    struct kt_pmu_alias alias; /* holds the strings when they come from sysfs */
};

/* With a NULL `pmu`, the first entry of that name on any PMU. */
static const struct kt_perf_entry *find_entry(const struct kt_event_table *table, const char *name,
                                              const struct kt_pmu *pmu)
{
    KT_VEC_EACH (entry, &table->perf)
        if (!strcasecmp(entry->name, name) && (!pmu || kt_pmu_matches(pmu, entry->pmu)))
            return entry;
    return NULL;
}

static bool define(const struct kt_spec *spec, const struct kt_pmu *pmu, const char *name,
                   struct definition *found)
{
    const struct kt_perf_entry *entry = find_entry(&spec->catalog->table, name, pmu);

    if (!entry && !kt_pmu_alias(pmu, name, &found->alias))
        return false;
    found->terms = entry ? entry->terms : found->alias.terms;
    found->unit = entry ? entry->unit : found->alias.unit;
    found->scale = entry ? entry->scale : found->alias.scale;
    return true;
}

static bool same_kind(const struct kt_pmu *a, const struct kt_pmu *b)
{
    return (a->core && b->core) || !strcmp(a->family, b->family);
}

/* Boxes of one kind are summed, but to sum unlike PMUs would give a number that means nothing. */
static int encode_defined(struct kt_spec *spec, const char *pattern, const char *name,
                          const struct kt_terms *given)
{
    const struct kt_pmu *first = NULL;
    struct definition found;

    KT_VEC_EACH (pmu, &spec->catalog->pmus.all) {
        if (!kt_pmu_matches(pmu, pattern) || !define(spec, pmu, name, &found))
            continue;
        if (first && !same_kind(first, pmu))
            return kt_spec_fail(spec, name, "several PMUs have '%s'; write %s/%s/ or %s/%s/", name,
                                first->family, name, pmu->family, name);
        first = pmu;
        if (kt_terms_encode(spec, pmu, found.terms, given) ||
            kt_spec_set_unit(spec, found.unit, found.scale))
            return -1;
    }
    return first ? KT_FOUND : KT_NOT_FOUND;
}

int kt_encode_name(struct kt_spec *spec, const char *name, const struct kt_terms *given)
{
    struct kt_generic generic;
    uint64_t config;

    if (kt_generic_find(name, &generic))
        return kt_encode_generic(spec, &generic, "cpu");
    if (kt_name_is_raw(name, &config))
        return kt_encode_generic(
            spec, &(struct kt_generic){.type = PERF_TYPE_RAW, .config = config}, "cpu");
    if (kt_spec_load_pmus(spec))
        return -1;
    int found = encode_defined(spec, "cpu", name, given);
    if (!found)
        found = encode_defined(spec, "*", name, given);
    const struct kt_perf_entry *entry = find_entry(&spec->catalog->table, name, NULL);
    if (!found && entry)
        return kt_spec_fail(spec, name, "'%s' needs the PMU '%s', which this machine lacks", name,
                            entry->pmu);
    return found;
}

static int encode_inner_name(struct kt_spec *spec, const struct kt_pmu *first, const char *pattern,
                             const char *name, const struct kt_terms *given)
{
    struct kt_generic generic;
    const bool is_generic =
        kt_generic_find(name, &generic) && generic.kind == KT_EVENT_CORE &&
        (generic.type == PERF_TYPE_SOFTWARE ? first->type == generic.type : first->core);
    int found = encode_defined(spec, pattern, name, given);

    if (!found && is_generic)
        found = kt_encode_generic(spec, &generic, pattern);
    if (!found)
        found = kt_pfm_encode(spec, name, pattern);
    if (!found)
        return kt_spec_fail(spec, name,
                            "the PMU '%s' has no event or term '%s'; see 'ktally list %s', or add "
                            "--event-table",
                            pattern, name, first->family);
    return found;
}

int kt_encode_pmu(struct kt_spec *spec, const char *pattern, struct kt_terms *terms)
{
    const struct kt_pmu *first = NULL;
    const char *name = NULL;
    size_t kept = 0;

    if (kt_spec_load_pmus(spec))
        return -1;
    KT_VEC_EACH (pmu, &spec->catalog->pmus.all) {
        if (!kt_pmu_matches(pmu, pattern))
            continue;
        if (first && !same_kind(first, pmu))
            return kt_spec_fail(spec, pattern, "'%s' fits both %s and %s; name one of them",
                                pattern, first->family, pmu->family);
        first = first ? first : pmu;
    }
    if (!first)
        return KT_NOT_FOUND;
    for (size_t i = 0; i < terms->count; i++) {
        const struct kt_term term = terms->items[i];
        uint64_t config;
        /* perf also reads event=NAME as an event's name. */
        const bool by_value = term.value && !strcmp(term.name, "event") && *term.value >= 'A';
        if (!by_value && (term.value || kt_term_is_known(first, term.name) ||
                          kt_name_is_raw(term.name, &config)))
            terms->items[kept++] = term;
        else if (name)
            return kt_spec_fail(spec, term.name, "the PMU '%s' has no term '%s'", pattern,
                                term.name);
        else
            name = by_value ? term.value : term.name;
    }
    terms->count = kept;
    return name ? encode_inner_name(spec, first, pattern, name, terms)
                : kt_encode_on(spec, pattern, "");
}

/* Vendors have thousands of long names, and one of quite another length is no slip. */
static void offer_name(struct kt_nearest *nearest, const char *name)
{
    if (labs((long)strlen(name) - (long)strlen(nearest->wanted)) <= MAX_SLIP_IN_LENGTH)
        kt_nearest_offer(nearest, name);
}

static void offer(const struct kt_event_info *info, void *nearest)
{
    const char *inner = strchr(info->name, '/');
    char name[128];

    offer_name(nearest, info->name);
    if (info->alias)
        offer_name(nearest, info->alias);
    if (info->constant)
        offer_name(nearest, info->constant);
    if (inner) {
        snprintf(name, sizeof(name), "%.*s", (int)strcspn(inner + 1, "/"), inner + 1);
        offer_name(nearest, name);
    }
}

int kt_fail_unknown_name(struct kt_spec *spec, const char *name)
{
    struct kt_nearest nearest = {.wanted = name};

    KT_VEC_EACH (entry, &spec->catalog->table.likwid)
        if (!strcasecmp(entry->name, name))
            return kt_spec_fail(spec, name, "a LIKWID event needs a counter, as in %s:%.*s0", name,
                                (int)strcspn(entry->counters, "|0123456789"), entry->counters);
    if (kt_spec_load_pmus(spec))
        return -1;
    kt_catalog_each_name(spec->catalog, offer, &nearest);
    if (*nearest.best)
        return kt_spec_fail(spec, name, "unknown event '%s'; did you mean '%s'?", name,
                            nearest.best);
    return kt_spec_fail(spec, name,
                        "unknown event '%s'; 'ktally list' shows the known ones, and "
                        "--event-table adds a vendor's",
                        name);
}

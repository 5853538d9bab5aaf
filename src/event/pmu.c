#include "event/pmu.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/folder.h"
#include "base/infile.h"
#include "base/number.h"
#include "base/text.h"
#include "event/cpu_id.h"

static const struct kt_named_field x86_fields[] = {
    {"event", {0, 0xf000000ffULL}},
    {"umask", {0, 0xff00}},
    {"edge", {0, 1ULL << 18}},
    {"pc", {0, 1ULL << 19}},
    {"any", {0, 1ULL << 21}},
    {"inv", {0, 1ULL << 23}},
    {"cmask", {0, 0xffULL << 24}},
    {"in_tx", {0, 1ULL << 32}},
    {"in_tx_cp", {0, 1ULL << 33}},
    {"offcore_rsp", {1, UINT64_MAX}},
    {"ldlat", {1, 0xffff}},
    {"frontend", {1, 0xffffff}},
    {0},
};

static const struct kt_named_field arm_fields[] = {{"event", {0, 0xffff}}, {0}};

static void name_pmu(struct kt_pmu *pmu, const char *name)
{
    snprintf(pmu->name, sizeof(pmu->name), "%s", name);
    snprintf(pmu->family, sizeof(pmu->family), "%s", name);

    /* Arm's system PMUs end in an address, so a box number may be hexadecimal; amd_df is none. */
    char *suffix = strrchr(pmu->family, '_');
    if (suffix && !suffix[1 + strspn(suffix + 1, "0123456789abcdef")] && strpbrk(suffix, KT_DIGITS))
        *suffix = '\0';
}

static int add_pmu(struct kt_pmus *pmus, const char *name, const char *folder, struct kt_error *err)
{
    struct kt_pmu pmu = {0};
    char text[4 * KT_MAX_CPUS];

    if (!kt_read_value(text, sizeof(text), "%s/type", folder))
        return 0;
    name_pmu(&pmu, name);
    pmu.type = strtoul(text, NULL, 10);
    pmu.has_cpus = kt_read_value(text, sizeof(text), "%s/cpus", folder);
    pmu.core = pmu.has_cpus || !strcmp(name, "cpu");
    if (!pmu.core)
        pmu.uncore = pmu.has_cpus = kt_read_value(text, sizeof(text), "%s/cpumask", folder);
    if (pmu.has_cpus && kt_cpu_set_parse(&pmu.cpus, text, err))
        return kt_fail_within(err, "%s", folder);
    pmu.folder = strdup(folder);
    if (pmu.folder && kt_vec_push(&pmus->all, pmu))
        return 0;
    free(pmu.folder);
    return kt_fail_memory(err);
}

static int settle_core(struct kt_pmus *pmus, struct kt_error *err)
{
    struct kt_pmu *core = NULL;

    KT_VEC_EACH (pmu, &pmus->all) {
        if (pmu->core && core)
            return 0;
        core = pmu->core ? pmu : core;
    }
    if (core) {
        core->has_cpus = false; /* the only one also serves CPUs that come online later */
        return 0;
    }
    struct kt_pmu stand_in = {.type = PERF_TYPE_RAW, .core = true};
    name_pmu(&stand_in, "cpu");
    stand_in.stand_in_fields = kt_starts_with(kt_cpu_id().text, "0x") ? arm_fields : x86_fields;
    return kt_vec_push(&pmus->all, stand_in) ? 0 : kt_fail_memory(err);
}

int kt_pmus_load(struct kt_pmus *pmus, const char *sysfs, struct kt_error *err)
{
    if (pmus->all.count)
        return 0;

    KT_AUTO_FOLDER struct kt_folder devices;
    int result = 0;
    kt_folder_open(&devices, "%s/bus/event_source/devices", sysfs);
    for (const char *name; !result && (name = kt_folder_next(&devices));)
        result = add_pmu(pmus, name, devices.path, err);
    if (!result && !settle_core(pmus, err))
        return 0;
    kt_pmus_free(pmus);
    return -1;
}

void kt_pmus_free(struct kt_pmus *pmus)
{
    KT_VEC_EACH (pmu, &pmus->all)
        free(pmu->folder);
    kt_vec_free(&pmus->all);
}

const struct kt_pmu *kt_pmus_of(const struct kt_pmus *pmus, const struct perf_event_attr *attr)
{
    KT_VEC_EACH (pmu, &pmus->all)
        if (pmu->type == attr->type)
            return pmu;
    KT_VEC_EACH (pmu, &pmus->all)
        if (pmu->core && attr->type == PERF_TYPE_RAW)
            return pmu;
    return NULL;
}

static bool name_matches(const char *name, const char *pattern)
{
    return !fnmatch(pattern, name, 0) ||
           (kt_starts_with(name, "uncore_") && !fnmatch(pattern, name + strlen("uncore_"), 0));
}

bool kt_pmu_matches(const struct kt_pmu *pmu, const char *pattern)
{
    if (!strcmp(pattern, "cpu"))
        return pmu->core;
    return name_matches(pmu->name, pattern) || name_matches(pmu->family, pattern);
}

/* Reads a format file's text, such as "config1:0-7,32-35". */
static bool parse_field(char *text, struct kt_field *field)
{
    static const char *const words[] = {"config", "config1", "config2"};
    const char *word = strsep(&text, ":");

    *field = (struct kt_field){0};
    while (field->word < KT_COUNT_OF(words) && strcmp(word, words[field->word]) != 0)
        field->word++;
    for (char *range; (range = strsep(&text, ","));) {
        const unsigned long low = strtoul(range, &range, 10);
        const unsigned long high = *range == '-' ? strtoul(range + 1, NULL, 10) : low;
        if (low > high || high > 63)
            return false;
        field->mask |= UINT64_MAX >> (63 - high) & UINT64_MAX << low;
    }
    return field->mask && field->word < KT_COUNT_OF(words);
}

static bool is_file_name(const char *name)
{
    return *name && *name != '.' && !strchr(name, '/') && strlen(name) <= NAME_MAX;
}

bool kt_pmu_field(const struct kt_pmu *pmu, const char *name, struct kt_field *field)
{
    char text[128];

    for (const struct kt_named_field *known = pmu->stand_in_fields; known && known->name; known++) {
        if (!strcmp(name, known->name)) {
            *field = known->field;
            return true;
        }
    }
    return pmu->folder && is_file_name(name) &&
           kt_read_value(text, sizeof(text), "%s/format/%s", pmu->folder, name) &&
           parse_field(text, field);
}

/* An events folder also holds each event's scale, unit and flags. */
static bool is_alias_file(const char *name)
{
    return is_file_name(name) && !kt_ends_with(name, ".scale") && !kt_ends_with(name, ".unit") &&
           !kt_ends_with(name, ".per-pkg") && !kt_ends_with(name, ".snapshot");
}

static bool read_alias(const struct kt_pmu *pmu, const char *name, struct kt_pmu_alias *alias)
{
    char scale[128];

    *alias = (struct kt_pmu_alias){.scale = 1};
    if (!pmu->folder || !is_alias_file(name) ||
        !kt_read_value(alias->terms, sizeof(alias->terms), "%s/events/%s", pmu->folder, name))
        return false;
    if (kt_read_value(scale, sizeof(scale), "%s/events/%s.scale", pmu->folder, name))
        alias->scale = kt_strtod(scale, NULL);
    kt_read_value(alias->unit, sizeof(alias->unit), "%s/events/%s.unit", pmu->folder, name);
    return true;
}

bool kt_pmu_alias(const struct kt_pmu *pmu, const char *name, struct kt_pmu_alias *alias)
{
    char lower[NAME_MAX + 2] = "";

    for (size_t i = 0; name[i] && i < sizeof(lower) - 1; i++)
        lower[i] = (char)tolower((unsigned char)name[i]);
    return read_alias(pmu, name, alias) ||
           (strcmp(lower, name) != 0 && read_alias(pmu, lower, alias));
}

uint64_t kt_field_max(struct kt_field field)
{
    return field.mask ? UINT64_MAX >> (64 - __builtin_popcountll(field.mask)) : 0;
}

bool kt_field_is_set(struct kt_field field, const struct perf_event_attr *attr)
{
    const uint64_t words[] = {attr->config, attr->config1, attr->config2};

    return words[field.word] & field.mask;
}

bool kt_field_set(struct kt_field field, struct perf_event_attr *attr, uint64_t value)
{
    __u64 *const words[] = {&attr->config, &attr->config1, &attr->config2};

    if (value > kt_field_max(field))
        return false;
    *words[field.word] &= ~field.mask;
    for (uint64_t rest = field.mask; rest; rest &= rest - 1, value >>= 1)
        *words[field.word] |= value & 1 ? rest & -rest : 0;
    return true;
}

#include "event/likwid.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "base/text.h"
#include "base/util.h"
#include "event/names.h"
#include "event/pfm.h"

#define MAX_NAME 200

/* A family of counters. Its PMU differs between CPUs, so the first that exists is taken. */
static const struct unit {
    const char *prefix;
    struct {
        const char *pmu;
        const char *vendor_prefix; /* what Intel's names have in front of LIKWID's */
    } choices[3];
    const char *refusal;
} units[] = {
    {"PMC", {{"cpu", ""}}, NULL},
    {"FIXC", {{"cpu", ""}}, NULL},
    {"APERF", {{"msr", ""}}, NULL},
    {"MPERF", {{"msr", ""}}, NULL},
    {"PPERF", {{"msr", ""}}, NULL},
    {"PWR", {{"power", ""}}, NULL},
    {"CPMC", {{"amd_l3", ""}}, NULL},
    {"DFC", {{"amd_df", ""}}, NULL},
    {"UMC", {{"amd_umc", ""}}, NULL},
    {"UPMC", {{"amd_nb", ""}, {"uncore", ""}}, NULL},
    {"MBOX", {{"uncore_imc", "UNC_M_"}}, NULL},
    {"CBOX", {{"uncore_cha", "UNC_CHA_"}, {"uncore_cbox", "UNC_C_"}}, NULL},
    {"BBOX", {{"uncore_ha", "UNC_H_"}}, NULL},
    {"QBOX", {{"uncore_qpi", "UNC_Q_"}, {"uncore_upi", "UNC_UPI_"}}, NULL},
    {"SBOX",
     {{"uncore_sbox", "UNC_S_"}, {"uncore_upi", "UNC_UPI_"}, {"uncore_qpi", "UNC_Q_"}},
     NULL},
    {"RBOX", {{"uncore_r3qpi", "UNC_R3_"}, {"uncore_m3upi", "UNC_M3UPI_"}}, NULL},
    {"PBOX", {{"uncore_r2pcie", "UNC_R2_"}, {"uncore_m2pcie", "UNC_M2P_"}}, NULL},
    {"IBOX", {{"uncore_iio", "UNC_IIO_"}, {"uncore_irp", "UNC_I_"}}, NULL},
    {"WBOX", {{"uncore_pcu", "UNC_P_"}}, NULL},
    {"UBOX", {{"uncore_ubox", "UNC_U_"}}, NULL},
    {"EDBOX", {{"uncore_edc_eclk", "UNC_E_"}}, NULL},
    {"EUBOX", {{"uncore_edc_uclk", "UNC_E_"}}, NULL},
    {"M2M", {{"uncore_m2m", "UNC_M2M_"}}, NULL},
    {"UPI", {{"uncore_upi", "UNC_UPI_"}}, NULL},
    {"IRP", {{"uncore_irp", "UNC_I_"}}, NULL},
    {"HBM", {{"uncore_hbm", "UNC_HBM_"}}, NULL},
    {"TMA",
     {{0}},
     "the kernel gives slots, not fractions; use '{slots,topdown-retiring}' and the like"},
    {"MDEV", {{0}}, "use the events that 'ktally list free_running' shows"},
    {"TMP", {{0}}, "a temperature is not a count"},
    {"VTG", {{0}}, "a voltage is not a count"},
    {"GPU", {{0}}, "perf_event has no GPU counters"},
};

/* Events that mean the same on every CPU. */
static const struct fixed_event {
    const char *name, *counter;
    const char *generic; /* NULL, or the name to use while no option needs a raw event */
    const char *pmu, *terms;
} fixed_events[] = {
    {"INSTR_RETIRED_ANY", "", "instructions", "cpu", "event=0xc0"},
    {"CPU_CLK_UNHALTED_CORE", "", "cycles", "cpu", "event=0x3c"},
    {"CPU_CLK_UNHALTED_REF", "FIXC", "ref-cycles", "cpu", "umask=3"},
    {"TOPDOWN_SLOTS", "FIXC", NULL, "cpu", "config=0x400"},
    {"ACTUAL_CPU_CLOCK", "FIXC", NULL, "msr", "config=1"},
    {"MAX_CPU_CLOCK", "FIXC", NULL, "msr", "config=2"},
    {"APERF", "", NULL, "msr", "config=1"},
    {"MPERF", "", NULL, "msr", "config=2"},
    {"PPERF", "", NULL, "msr", "config=3"},
    {"PWR_PKG_ENERGY", "PWR", NULL, "power", "energy-pkg"},
    {"PWR_PP0_ENERGY", "PWR", NULL, "power", "energy-cores"},
    {"PWR_PP1_ENERGY", "PWR", NULL, "power", "energy-gpu"},
    {"PWR_DRAM_ENERGY", "PWR", NULL, "power", "energy-ram"},
    {"PWR_PLATFORM_ENERGY", "PWR", NULL, "power", "energy-psys"},
    {"RAPL_PKG_ENERGY", "PWR", NULL, "power", "energy-pkg"},
    {"RAPL_CORE_ENERGY", "PWR", NULL, "power_core", "energy-core"},
};

/* One event string, taken apart. */
struct request {
    const char *name, *counter;
    char *options;
    const struct unit *unit;
    char pmu[64];              /* the counter's PMU, as a pattern */
    const char *vendor_prefix; /* for that PMU */
    const char *presets;       /* the table's options for the event */
};

static bool starts_with(const char *text, const char *prefix)
{
    return !strncasecmp(text, prefix, strlen(prefix));
}

/* A counter is a unit's prefix, then a number, then perhaps C or FIX and another. */
static const struct unit *find_unit(const char *counter)
{
    for (size_t i = 0; i < KT_COUNT_OF(units); i++) {
        if (!starts_with(counter, units[i].prefix))
            continue;
        const char *suffix = counter + strlen(units[i].prefix);
        const char *at = suffix + strspn(suffix, KT_DIGITS);
        at += starts_with(at, "FIX") ? 3 : at > suffix && starts_with(at, "C");
        at += strspn(at, KT_DIGITS);
        if ((!*at || *at == ':') && (at > suffix || kt_ends_with(units[i].prefix, "PERF")))
            return &units[i];
    }
    return NULL;
}

bool kt_likwid_is_event(const char *item)
{
    const char *colon = strchr(item, ':');

    return colon && !strchr(item, '/') && find_unit(colon + 1);
}

static int fail_no_pmu(struct kt_spec *spec, const struct request *request, const char *pmu)
{
    return kt_spec_fail(spec, request->counter,
                        "%s:%s needs the PMU '%s', which this machine lacks", request->name,
                        request->counter, pmu);
}

/* In MBOX3C1 the 3 is the box; in DFC3 it is only a counter. */
static int choose_pmu(struct kt_spec *spec, struct request *request)
{
    const struct unit *unit = request->unit;
    char *after;
    const unsigned long box = strtoul(request->counter + strlen(unit->prefix), &after, 10);

    for (size_t i = 0; i < KT_COUNT_OF(unit->choices) && unit->choices[i].pmu; i++) {
        const char *family = unit->choices[i].pmu;
        char numbered[sizeof(request->pmu)];
        snprintf(numbered, sizeof(numbered), "%s_%lu", family, box);
        request->vendor_prefix = unit->choices[i].vendor_prefix;
        KT_VEC_EACH (pmu, &spec->catalog->pmus.all) {
            const bool single = !strcmp(pmu->name, family) && (!*after || !box);
            if (single || !strcmp(pmu->name, numbered) || (pmu->core && !strcmp(family, "cpu"))) {
                snprintf(request->pmu, sizeof(request->pmu), "%s",
                         single || pmu->core ? family : numbered);
                return 0;
            }
        }
    }
    snprintf(request->pmu, sizeof(request->pmu), *after ? "%s_%lu" : "%s", unit->choices[0].pmu,
             box);
    return fail_no_pmu(spec, request, request->pmu);
}

static int encode_fixed(struct kt_spec *spec, const struct request *request)
{
    const char *options = request->options;
    const bool plain = !options || !*options || !strcasecmp(options, "KERNEL");

    for (size_t i = 0; i < KT_COUNT_OF(fixed_events); i++) {
        const struct fixed_event *fixed = &fixed_events[i];
        if (strcasecmp(request->name, fixed->name) != 0 ||
            !starts_with(request->counter, fixed->counter))
            continue;
        if (fixed->generic && plain)
            return kt_encode_name(spec, fixed->generic, NULL);
        struct kt_terms alias = {.items = {{.name = fixed->terms}}, .count = 1};
        const int found = strchr(fixed->terms, '=') ? kt_encode_on(spec, fixed->pmu, fixed->terms)
                                                    : kt_encode_pmu(spec, fixed->pmu, &alias);
        return found ? found : fail_no_pmu(spec, request, fixed->pmu);
    }
    return KT_NOT_FOUND;
}

static bool allows_counter(const char *prefixes, const char *counter)
{
    for (const char *at = prefixes; *at; at += *at == '|') {
        const size_t length = strcspn(at, "|");
        /* The kernel picks the register, so PMC2 stands for every PMC. */
        const size_t letters = starts_with(at, "PMC") ? strlen("PMC") : length;
        if (length && !strncasecmp(counter, at, letters))
            return true;
        at += length;
    }
    return false;
}

/* What the two extra numbers of a UMASK_ line mean depends on the event. */
static int write_extras(struct kt_spec *spec, const struct request *request,
                        const struct kt_likwid_entry *entry, char *terms, size_t size)
{
    const uint64_t first = entry->extra[0], second = entry->extra[1];
    const bool core = !strcmp(request->pmu, "cpu");
    const bool offcore = core && (entry->code == 0xb7 || entry->code == 0xbb ||
                                  entry->code == 0x2a || entry->code == 0x2b);

    if (offcore && first == 0xff && second == 0xff)
        return request->options && strcasestr(request->options, "MATCH")
                   ? 0
                   : kt_spec_fail(spec, NULL, "%s needs the options MATCH0 and MATCH1",
                                  entry->name);
    if (offcore && first < 64 && second < 64)
        snprintf(terms, size, ",offcore_rsp=%#llx", 1ULL << first | 1ULL << second);
    else if (core && entry->code == 0xc6 && !first)
        snprintf(terms, size, ",frontend=%#" PRIx64, second);
    else
        return kt_spec_fail(spec, NULL,
                            "the table gives %s extra numbers that have no perf_event form; write "
                            "them as DEFAULT_OPTIONS_",
                            entry->name);
    return 0;
}

static int encode_from_likwid_table(struct kt_spec *spec, struct request *request)
{
    KT_VEC_EACH (entry, &spec->catalog->table.likwid) {
        if (strcasecmp(entry->name, request->name) != 0 ||
            !allows_counter(entry->counters, request->counter))
            continue;
        char terms[128];
        size_t used = snprintf(terms, sizeof(terms), "event=%#" PRIx64, entry->code);
        if (entry->umask)
            used += snprintf(terms + used, sizeof(terms) - used, ",umask=%#" PRIx64, entry->umask);
        if ((entry->extra[0] || entry->extra[1]) &&
            write_extras(spec, request, entry, terms + used, sizeof(terms) - used))
            return -1;
        request->presets = entry->presets;
        if (strcmp(entry->name, request->name) != 0)
            kt_notice(&spec->catalog->notices, "took %s as the table's %s", request->name,
                      entry->name);
        return kt_encode_on(spec, request->pmu, terms);
    }
    return KT_NOT_FOUND;
}

/* LIKWID writes '_' where perf's tables have '.'. */
static bool same_words(const char *a, const char *b)
{
    for (; *a && *b; a++, b++)
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b) && !(*a == '.' && *b == '_'))
            return false;
    return *a == *b;
}

/* LIKWID's formulas expect raw counts, so the entry's ScaleUnit is left out. */
static int encode_from_perf_table(struct kt_spec *spec, const struct request *request,
                                  const char *name)
{
    const char *taken = NULL;

    KT_VEC_EACH (pmu, &spec->catalog->pmus.all) {
        if (!kt_pmu_matches(pmu, request->pmu))
            continue;
        KT_VEC_EACH (entry, &spec->catalog->table.perf) {
            if (!same_words(entry->name, name) || !kt_pmu_matches(pmu, entry->pmu))
                continue;
            if (kt_terms_encode(spec, pmu, entry->terms, NULL))
                return -1;
            taken = entry->name;
            break;
        }
    }
    if (taken && strcasecmp(taken, request->name) != 0)
        kt_notice(&spec->catalog->notices, "took %s as the table's %s", request->name, taken);
    return taken ? KT_FOUND : KT_NOT_FOUND;
}

/* Tries the name as it is, then each '_' from the right as the colon before a unit mask. */
static int encode_from_pfm(struct kt_spec *spec, const struct request *request, char *name)
{
    int found = kt_pfm_encode(spec, name, request->pmu);

    for (char *at = name + strlen(name); !found && at-- > name;) {
        if (*at != '_')
            continue;
        *at = ':';
        found = kt_pfm_encode(spec, name, request->pmu);
        *at = found ? ':' : '_';
    }
    if (found > 0 && strcasecmp(name, request->name) != 0)
        kt_notice(&spec->catalog->notices, "took %s as libpfm4's %s", request->name, name);
    return found;
}

/* On Arm, LIKWID's names are the architecture's, which the kernel lists in sysfs. */
static int encode_from_sysfs(struct kt_spec *spec, const struct request *request)
{
    struct kt_pmu_alias alias;
    int found = KT_NOT_FOUND;

    KT_VEC_EACH (pmu, &spec->catalog->pmus.all)
        if (found >= 0 && kt_pmu_matches(pmu, request->pmu) &&
            kt_pmu_alias(pmu, request->name, &alias))
            found = kt_terms_encode(spec, pmu, alias.terms, NULL) ? -1 : KT_FOUND;
    return found;
}

static int fail_unknown(struct kt_spec *spec, const struct request *request)
{
    struct kt_nearest nearest = {.wanted = request->name};

    for (size_t i = 0; i < KT_COUNT_OF(fixed_events); i++)
        kt_nearest_offer(&nearest, fixed_events[i].name);
    KT_VEC_EACH (entry, &spec->catalog->table.likwid)
        kt_nearest_offer(&nearest, entry->name);
    if (!strcasecmp(nearest.best, request->name))
        return kt_spec_fail(spec, request->counter, "%s cannot be counted on %s", request->name,
                            request->counter);
    return kt_spec_fail(spec, request->name,
                        "unknown LIKWID event '%s'; %s%s%sgive this CPU's perfmon_ARCH_events.txt "
                        "from LIKWID's source with --event-table",
                        request->name, *nearest.best ? "did you mean " : "", nearest.best,
                        *nearest.best ? "? If not, " : "");
}

static int encode_programmable(struct kt_spec *spec, struct request *request)
{
    char vendor_name[MAX_NAME + 16];

    if (choose_pmu(spec, request))
        return -1;
    if (!strcasecmp(request->name, "GENERIC_EVENT")) {
        if (!request->options || !strcasestr(request->options, "CONFIG="))
            return kt_spec_fail(spec, NULL, "GENERIC_EVENT needs the option CONFIG=CODE");
        return kt_encode_on(spec, request->pmu, "");
    }
    /* A box's fixed counter counts its clock, under a code that the kernel made up. */
    if (strcasestr(request->counter + 1, "FIX") && strcasestr(request->name, "CLOCK"))
        return kt_encode_on(spec, request->pmu, "config=0xff");
    snprintf(vendor_name, sizeof(vendor_name), "%s%s", request->vendor_prefix, request->name);
    int found = encode_from_likwid_table(spec, request);
    if (!found)
        found = encode_from_perf_table(spec, request, vendor_name);
    if (!found)
        found = encode_from_sysfs(spec, request);
    if (!found)
        found = encode_from_pfm(spec, request, vendor_name);
    return found ? found : fail_unknown(spec, request);
}

static void count_user_mode_only(struct kt_spec *spec)
{
    KT_VEC_EACH (instance, &kt_spec_event(spec)->instances) {
        const struct kt_pmu *pmu = kt_pmus_of(&spec->catalog->pmus, &instance->attr);
        if (!pmu || pmu->core)
            instance->attr.exclude_kernel = instance->attr.exclude_hv = 1;
    }
}

int kt_likwid_parse_event(struct kt_spec *spec, char *item)
{
    const size_t length = strlen(item);
    struct request request = {.options = item, .presets = ""};

    request.name = strsep(&request.options, ":");
    request.counter = strsep(&request.options, ":");
    request.unit = find_unit(request.counter);
    if (!strcasecmp(request.name, "MERGE"))
        return 0;
    if (strlen(request.name) > MAX_NAME)
        return kt_spec_fail(spec, item, "an event's name is longer than %d characters", MAX_NAME);
    if (request.unit->refusal)
        return kt_spec_fail(spec, request.counter, "the counter %s is not supported: %s",
                            request.counter, request.unit->refusal);
    if (kt_spec_begin(spec, item, length) || kt_spec_load_pmus(spec))
        return -1;
    int found = encode_fixed(spec, &request);
    if (!found)
        found = encode_programmable(spec, &request);
    if (found < 0)
        return -1;
    count_user_mode_only(spec);
    KT_AUTO_FREE char *presets = strdup(request.presets);
    if (!presets)
        return kt_fail_memory(spec->err);
    if (kt_likwid_apply_options(spec, presets, ",|"))
        return -1;
    return kt_likwid_apply_options(spec, request.options, ":");
}

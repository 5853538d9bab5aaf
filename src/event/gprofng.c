/* gprofng's -h lists: [+|-]NAME[~ATTRIBUTE=VALUE]...[/REGISTER], each followed by its interval. */
#include <ctype.h>
#include <errno.h>
#include <strings.h>

#include "base/text.h"
#include "base/util.h"
#include "event/names.h"
#include "event/pfm.h"

#define BLANKS " \t"
#define MAX_COUNTERS 20

static const struct alias {
    const char *name, *event;
    double cycles_each; /* for counters that are also shown as time */
    bool kernel_only;
} aliases[] = {
    {"cycles", "cycles", 1, false},
    {"cpu-cycles", "cycles", 1, false},
    {"usr_time", "cycles", 1, false},
    {"sys_time", "cycles", 1, true},
    {"stalled-cycles-frontend", "stalled-cycles-frontend", 1, false},
    {"stalled-cycles-backend", "stalled-cycles-backend", 1, false},
    {"ref-cycles", "ref-cycles", 1, false},
    {"insts", "instructions", 0, false},
    {"br_ins", "branches", 0, false},
    {"br_msp", "branch-misses", 0, false},
    {"dcm", "L1-dcache-load-misses", 0, false},
    {"icm", "L1-icache-load-misses", 0, false},
    {"llm", "LLC-load-misses", 0, false},
    {"dtlbm", "dTLB-load-misses", 0, false},
    {"itlbm", "iTLB-load-misses", 0, false},
    {"dch", "mem_load_retired.l1_hit", 0, false},
    {"l2h", "mem_load_retired.l2_hit", 0, false},
    {"l3h", "mem_load_retired.l3_hit", 0, false},
    {"l2m", "mem_load_retired.l2_miss", 0, false},
    {"l3m", "mem_load_retired.l3_miss", 0, false},
    {"l2m_stall", "cycle_activity.stalls_l2_miss", 1, false},
    {"l3m_stall", "cycle_activity.stalls_l3_miss", 1, false},
    {"dtlbm_stall", "dtlb_load_misses.walk_active", 1, false},
    {"l2m_latency", "mem_trans_retired.load_latency_gt_64", 65, false},
    {"PAPI_tot_cyc", "cycles", 1, false},
    {"PAPI_tot_ins", "instructions", 0, false},
    {"PAPI_br_ins", "branches", 0, false},
    {"PAPI_br_msp", "branch-misses", 0, false},
    {"PAPI_l1_dcm", "L1-dcache-load-misses", 0, false},
    {"PAPI_l1_icm", "L1-icache-load-misses", 0, false},
    {"PAPI_tlb_dm", "dTLB-load-misses", 0, false},
    {"PAPI_tlb_im", "iTLB-load-misses", 0, false},
};

/* gprofng adjusts the period toward a gap of 10, 1 or 100 ms; frequency mode does the same. */
static const struct interval {
    const char *name;
    uint64_t hertz;
    bool yields;
} intervals[] = {
    {"", 100, true},     {"auto", 100, true},   {"on", 100, false}, {"h", 1000, false},
    {"hi", 1000, false}, {"high", 1000, false}, {"lo", 10, false},  {"low", 10, false},
};

static const char *const attributes[] = {"user", "system", "umask", "edge",
                                         "pc",   "inv",    "cmask", "any"};

enum {
    USER,
    SYSTEM,
};

static const struct interval *find_interval(const char *name)
{
    for (size_t i = 0; i < KT_COUNT_OF(intervals); i++)
        if (!strcasecmp(name, intervals[i].name))
            return &intervals[i];
    return NULL;
}

/* A number with C's prefixes. */
static bool read_number(const char *text, uint64_t *value)
{
    char *end;

    errno = 0;
    *value = strtoull(text, &end, 0);
    return isdigit((unsigned char)*text) && !*end && !errno;
}

static int fail_unknown(struct kt_spec *spec, const char *name)
{
    struct kt_nearest nearest = {.wanted = name};

    for (size_t i = 0; i < KT_COUNT_OF(aliases); i++)
        kt_nearest_offer(&nearest, aliases[i].name);
    if (*nearest.best)
        return kt_spec_fail(spec, name, "unknown counter '%s'; did you mean '%s'?", name,
                            nearest.best);
    return kt_fail_unknown_name(spec, name);
}

static int encode_counter(struct kt_spec *spec, const char *name)
{
    struct kt_generic generic = {.type = PERF_TYPE_RAW};
    struct alias alias = {.event = name};

    for (size_t i = 0; i < KT_COUNT_OF(aliases); i++)
        if (!strcasecmp(name, aliases[i].name))
            alias = aliases[i];
    int found = read_number(name, &generic.config) ? kt_encode_generic(spec, &generic, "cpu")
                                                   : kt_encode_name(spec, alias.event, NULL);
    if (!found)
        found = kt_pfm_encode(spec, alias.event, NULL);
    if (!found && alias.name)
        return kt_spec_fail(spec, name,
                            "'%s' stands for Intel's %s, which this CPU lacks; try dcm or llm, or "
                            "add --event-table",
                            name, alias.event);
    if (found <= 0)
        return found ? -1 : fail_unknown(spec, name);

    struct kt_event *event = kt_spec_event(spec);
    event->cycles_each = alias.cycles_each;
    for (size_t i = 0; event->kind == KT_EVENT_CORE && i < event->instances.count; i++) {
        struct perf_event_attr *attr = &event->instances.items[i].attr;
        attr->exclude_user = alias.kernel_only;
        attr->exclude_kernel = !alias.kernel_only;
        attr->exclude_hv = 1;
    }
    return 0;
}

static int apply_attribute(struct kt_spec *spec, char *text, unsigned *seen)
{
    const char *name = strsep(&text, "=");
    size_t index = 0;
    uint64_t value;

    while (index < KT_COUNT_OF(attributes) && strcasecmp(name, attributes[index]) != 0)
        index++;
    if (index == KT_COUNT_OF(attributes))
        return kt_spec_fail(
            spec, name,
            "unknown attribute '%s'; use user, system, umask, edge, pc, inv, cmask or any", name);
    if (*seen >> index & 1)
        return kt_spec_fail(spec, name, "the attribute '%s' is repeated", name);
    *seen |= 1U << index;
    if (!text || !read_number(text, &value) || (index <= SYSTEM && value > 1))
        return kt_spec_fail(spec, text ? text : name, "the attribute '%s' needs %s, as in ~%s=1",
                            name, index <= SYSTEM ? "0 or 1" : "a number", name);
    KT_VEC_EACH (instance, &kt_spec_event(spec)->instances) {
        if (index == USER)
            instance->attr.exclude_user = !value;
        else if (index == SYSTEM)
            instance->attr.exclude_kernel = !value;
        else if (kt_term_set(spec, &instance->attr, attributes[index], value, name))
            return -1;
    }
    return 0;
}

static int apply_interval(struct kt_spec *spec, const char *text)
{
    const struct interval *named = find_interval(text);
    struct kt_event *event = kt_spec_event(spec);
    uint64_t period = 0;

    if (!named && (!read_number(text, &period) || !period || period > INT32_MAX))
        return kt_spec_fail(
            spec, text,
            "'%s' is not an interval; each counter is followed by on, hi, lo, auto, "
            "a number from 1 to %d or nothing, as in cycles,,insts",
            text, INT32_MAX);
    event->rate_yields = named && named->yields;
    KT_VEC_EACH (instance, &event->instances) {
        instance->attr.freq = named != NULL;
        instance->attr.sample_period = named ? named->hertz : period;
    }
    return 0;
}

/* A PMU gives a data address only with a precise sample. */
static void ask_for_data_address(struct kt_event *event)
{
    event->wants_data_address = true;
    KT_VEC_EACH (instance, &event->instances) {
        if (kt_event_attr_is_hardware(&instance->attr)) {
            event->highest_precision = true;
            instance->attr.precise_ip = 3;
        }
    }
}

static int parse_counter(struct kt_spec *spec, char *counter, const char *interval)
{
    char *reg = counter + (*counter == '+' || *counter == '-'), *rest = strsep(&reg, "/");
    unsigned seen = 0;
    uint64_t number;

    spec->item = counter;
    if (!*rest || *rest == '~')
        return kt_spec_fail(spec, rest, "expected a counter");
    if (reg && (!read_number(reg, &number) || number >= MAX_COUNTERS))
        return kt_spec_fail(spec, reg, "a register is a number below %d", MAX_COUNTERS);
    if (kt_spec_begin(spec, rest, strlen(rest)) || encode_counter(spec, strsep(&rest, "~")))
        return -1;
    while (rest)
        if (apply_attribute(spec, strsep(&rest, "~"), &seen))
            return -1;
    if (*counter == '+')
        ask_for_data_address(kt_spec_event(spec));
    return apply_interval(spec, interval);
}

/* A word ends at a comma or at blanks; blanks round a comma are part of it. */
static char *next_word(char **at)
{
    char *word = *at, *end = word + strcspn(word, "," BLANKS);

    *at = end + strspn(end, BLANKS);
    *at += **at == ',';
    *at += strspn(*at, BLANKS);
    *end = '\0';
    return word;
}

static int add_default(struct kt_spec *spec, const char *name, const char *interval)
{
    if (kt_spec_begin(spec, spec->text, 0) || kt_spec_rename(spec, name) ||
        encode_counter(spec, name))
        return -1;
    return apply_interval(spec, interval);
}

static int parse_list(struct kt_spec *spec)
{
    char *at = kt_trim(spec->text);

    if (!strcasecmp(at, "off"))
        return 0;
    if (*at && find_interval(at))
        return add_default(spec, "insts", at) ? -1 : add_default(spec, "cycles", at);
    for (int count = 0; !count || *at; count++) {
        if (count == MAX_COUNTERS)
            return kt_spec_fail(spec, at, "more than %d counters", MAX_COUNTERS);
        char *counter = next_word(&at);
        if (parse_counter(spec, counter, next_word(&at)))
            return -1;
    }
    return 0;
}

int kt_event_list_parse_hwc(struct kt_event_list *list, struct kt_event_catalog *catalog,
                            const char *text, struct kt_error *err)
{
    return kt_spec_run(list, catalog, text, parse_list, err);
}

#include "event/generic.h"

#include <string.h>
#include <strings.h>

#include "base/util.h"

#define HARDWARE(id)                                                                               \
    "PERF_COUNT_HW_" #id,                                                                          \
    {                                                                                              \
        PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id, KT_EVENT_CORE                                      \
    }
#define SOFTWARE(id)                                                                               \
    "PERF_COUNT_SW_" #id,                                                                          \
    {                                                                                              \
        PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id, KT_EVENT_CORE                                      \
    }
#define TIMER(id)                                                                                  \
    NULL,                                                                                          \
    {                                                                                              \
        .kind = KT_EVENT_##id                                                                      \
    }

static const struct named_event {
    const char *name, *alias, *constant;
    struct kt_generic encoding;
    const char *description;
} named_events[] = {
    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES), "Core clock cycles while not halted"},
    {"instructions", NULL, HARDWARE(INSTRUCTIONS), "Instructions retired"},
    {"cache-references", NULL, HARDWARE(CACHE_REFERENCES), "Cache accesses, usually last level"},
    {"cache-misses", NULL, HARDWARE(CACHE_MISSES), "Cache misses, usually last level"},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS), "Branches retired"},
    {"branch-misses", NULL, HARDWARE(BRANCH_MISSES), "Mispredicted branches"},
    {"bus-cycles", NULL, HARDWARE(BUS_CYCLES), "Bus clock cycles"},
    {"stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND),
     "Cycles spent waiting for instructions"},
    {"stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND),
     "Cycles spent waiting for data or execution units"},
    {"ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES), "Cycles at the nominal frequency"},
    {"cpu-clock", NULL, SOFTWARE(CPU_CLOCK), "Time on a CPU, by a high-resolution timer"},
    {"task-clock", NULL, SOFTWARE(TASK_CLOCK), "Time on a CPU, by the task's clock"},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS), "Page faults"},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES), "Switches away from a task"},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS), "Moves of a task to another CPU"},
    {"minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN), "Page faults served from memory"},
    {"major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ), "Page faults that waited for storage"},
    {"alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS), "Unaligned accesses the kernel fixed"},
    {"emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS), "Instructions the kernel emulated"},
    {"dummy", NULL, SOFTWARE(DUMMY), "Counts nothing"},
    {"bpf-output", NULL, SOFTWARE(BPF_OUTPUT), "A channel for BPF programs; counts nothing"},
    {"cgroup-switches", NULL, SOFTWARE(CGROUP_SWITCHES), "Switches to a task of another cgroup"},
    {"duration_time", NULL, TIMER(DURATION_TIME), "Wall-clock time"},
    {"user_time", NULL, TIMER(USER_TIME), "CPU time in user mode"},
    {"system_time", NULL, TIMER(SYSTEM_TIME), "CPU time in the kernel"},
};

/* One part of a cache event's name. Its index in its table is the kernel's number for it. */
struct cache_word {
    const char *constant;
    const char *spellings[6];
    const char *description;
    unsigned operations; /* of a cache: a bit for each operation that it has */
};

enum {
    READS = 1 << PERF_COUNT_HW_CACHE_OP_READ,
    PREFETCHES = 1 << PERF_COUNT_HW_CACHE_OP_PREFETCH,
    ALL = (1 << PERF_COUNT_HW_CACHE_OP_MAX) - 1,
};

static const struct cache_word caches[] = {
    {"L1D", {"L1-dcache", "l1-d", "l1d", "L1-data"}, "Level 1 data cache", ALL},
    {"L1I",
     {"L1-icache", "l1-i", "l1i", "L1-instruction"},
     "Level 1 instruction cache",
     READS | PREFETCHES},
    {"LL", {"LLC", "L2"}, "Last-level cache", ALL},
    {"DTLB", {"dTLB", "d-tlb", "Data-TLB"}, "Data TLB", ALL},
    {"ITLB", {"iTLB", "i-tlb", "Instruction-TLB"}, "Instruction TLB", READS},
    {"BPU", {"branch", "branches", "bpu", "btb", "bpc"}, "Branch predictor", READS},
    {"NODE", {"node"}, "Local NUMA node", ALL},
};

static const struct cache_word operations[] = {
    {.constant = "READ", .spellings = {"load", "loads", "read"}},
    {.constant = "WRITE", .spellings = {"store", "stores", "write"}},
    {.constant = "PREFETCH",
     .spellings = {"prefetch", "prefetches", "speculative-read", "speculative-load"}},
};

static const struct cache_word results[] = {
    {.constant = "ACCESS", .spellings = {"refs", "Reference", "ops", "access"}},
    {.constant = "MISS", .spellings = {"misses", "miss"}},
};

/* How one of the two spellings joins its words. */
struct cache_style {
    bool constants;
    const char *separator;
};

/* Steps over `word` if it is next and whole. */
static bool take_word(const char **at, const char *word, const char *separator)
{
    const size_t length = word ? strlen(word) : 0;

    if (!length || strncasecmp(*at, word, length) != 0 ||
        ((*at)[length] && (*at)[length] != *separator))
        return false;
    *at += length;
    return true;
}

static int take_cache_word(const char **at, const struct cache_word *words, size_t count,
                           struct cache_style style)
{
    for (size_t i = 0; i < count; i++) {
        if (style.constants && take_word(at, words[i].constant, style.separator))
            return (int)i;
        for (size_t j = 0; !style.constants && j < KT_COUNT_OF(words[i].spellings); j++)
            if (take_word(at, words[i].spellings[j], style.separator))
                return (int)i;
    }
    return -1;
}

/* Reads CACHE, then an operation and a result in either order. Returns the end, or NULL. */
static const char *read_cache(const char *at, struct cache_style style, struct kt_generic *found)
{
    const int cache = take_cache_word(&at, caches, KT_COUNT_OF(caches), style);
    int operation = -1, result = -1;

    if (cache < 0)
        return NULL;
    while (*at) {
        const char *next = at + 1;
        if (operation < 0)
            operation = take_cache_word(&next, operations, KT_COUNT_OF(operations), style);
        if (result < 0 && next == at + 1)
            result = take_cache_word(&next, results, KT_COUNT_OF(results), style);
        if (next == at + 1)
            break;
        at = next;
    }
    operation = KT_MAX(operation, 0);
    if (!(caches[cache].operations >> operation & 1))
        return NULL;
    *found = (struct kt_generic){.type = PERF_TYPE_HW_CACHE,
                                 .config = cache | operation << 8 | KT_MAX(result, 0) << 16};
    return at;
}

bool kt_generic_find(const char *name, struct kt_generic *found)
{
    for (size_t i = 0; i < KT_COUNT_OF(named_events); i++) {
        const struct named_event *event = &named_events[i];
        if (!strcasecmp(name, event->name) || (event->alias && !strcasecmp(name, event->alias))) {
            *found = event->encoding;
            return true;
        }
    }
    const char *end = read_cache(name, (struct cache_style){.separator = "-"}, found);
    return end && !*end;
}

/* libpfm4 puts the generic events under a PMU of its own. */
static const char *without_scope(const char *text)
{
    static const char scope[] = "perf::";

    return strncasecmp(text, scope, strlen(scope)) ? text : text + strlen(scope);
}

size_t kt_generic_read_constant(const char *text, struct kt_generic *found)
{
    static const char cache[] = "PERF_COUNT_HW_CACHE_";
    const char *at = without_scope(text);

    for (size_t i = 0; i < KT_COUNT_OF(named_events); i++) {
        if (take_word(&at, named_events[i].constant, ":")) {
            *found = named_events[i].encoding;
            return at - text;
        }
    }
    if (strncasecmp(at, cache, strlen(cache)) != 0)
        return 0;
    at = read_cache(at + strlen(cache), (struct cache_style){true, ":"}, found);
    return at ? at - text : 0;
}

static void name_cache(const struct cache_word *cache, const struct cache_word *operation,
                       bool miss, char *name)
{
    snprintf(name, KT_GENERIC_NAME_SIZE, "%s-%s%s", cache->spellings[0],
             operation->spellings[!miss], miss ? "-misses" : "");
}

bool kt_generic_respell(const char *text, char name[static KT_GENERIC_NAME_SIZE])
{
    struct kt_generic found;
    const size_t length = kt_generic_read_constant(text, &found);

    if ((!length || text[length]) && !kt_generic_find(without_scope(text), &found))
        return false;
    for (size_t i = 0; i < KT_COUNT_OF(named_events); i++) {
        const struct kt_generic *known = &named_events[i].encoding;
        if (known->kind == found.kind && known->type == found.type &&
            known->config == found.config) {
            snprintf(name, KT_GENERIC_NAME_SIZE, "%s", named_events[i].name);
            return true;
        }
    }
    name_cache(&caches[found.config & 0xff], &operations[found.config >> 8 & 0xff],
               found.config >> 16, name);
    return true;
}

static void visit_cache(const struct cache_word *cache, const struct cache_word *operation,
                        kt_event_visitor *visit, void *context)
{
    for (int miss = 0; miss <= 1; miss++) {
        char name[KT_GENERIC_NAME_SIZE], description[96];
        const char *word = operation->spellings[!miss];
        name_cache(cache, operation, miss, name);
        snprintf(description, sizeof(description), "%s %s%s", cache->description, word,
                 miss ? " misses" : "");
        visit(&(struct kt_event_info){.name = name, .source = "cache", .description = description},
              context);
    }
}

void kt_generic_each(kt_event_visitor *visit, void *context)
{
    for (size_t i = 0; i < KT_COUNT_OF(named_events); i++) {
        const struct named_event *event = &named_events[i];
        const bool hardware = event->encoding.type == PERF_TYPE_HARDWARE;
        visit(&(struct kt_event_info){.name = event->name,
                                      .alias = event->alias,
                                      .constant = event->constant,
                                      .source = !event->constant ? "time"
                                                : hardware       ? "hardware"
                                                                 : "software",
                                      .description = event->description},
              context);
    }
    for (size_t i = 0; i < KT_COUNT_OF(caches); i++)
        for (size_t j = 0; j < KT_COUNT_OF(operations); j++)
            if (caches[i].operations >> j & 1)
                visit_cache(&caches[i], &operations[j], visit, context);
}

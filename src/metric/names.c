#include "metric/names.h"

#include <ctype.h>

#include "base/hash.h"
#include "base/text.h"
#include "base/util.h"
#include "event/generic.h"
#include "event/modifiers.h"

/* Vendors' names for generic events. */
static const struct {
    const char *alias, *name;
} aliases[] = {
    {"cpu_cycles", "cycles"},
    {"inst_retired_any", "instructions"},
    {"instr_retired_any", "instructions"},
    {"cpu_clk_unhalted_thread", "cycles"},
    {"cpu_clk_unhalted_core", "cycles"},
    {"cpu_clk_unhalted_ref", "ref_cycles"},
    {"cpu_clk_unhalted_ref_tsc", "ref_cycles"},
    {"topdown_slots", "slots"},
};

static void fold(char *to, size_t size, const char *from, size_t length)
{
    length = KT_MIN(length, size - 1);
    for (size_t i = 0; i < length; i++)
        to[i] = from[i] == '-' || from[i] == '.' ? '_' : (char)tolower((unsigned char)from[i]);
    to[length] = '\0';
}

static void read_base(struct kt_event_name *name, const char *text, size_t length)
{
    char typed[sizeof(name->base)], usual[KT_GENERIC_NAME_SIZE];

    length = KT_MIN(length, sizeof(typed) - 1);
    memcpy(typed, text, length);
    typed[length] = '\0';
    text = kt_generic_respell(typed, usual) ? usual : typed;
    fold(name->base, sizeof(name->base), text, strlen(text));
}

static unsigned excludes_of(const char *modifiers)
{
    unsigned excludes = strchr(modifiers, 'I') ? KT_EXCLUDE_IDLE : 0;

    if (strpbrk(modifiers, "ukh"))
        excludes |= (strchr(modifiers, 'u') ? 0 : KT_EXCLUDE_USER) |
                    (strchr(modifiers, 'k') ? 0 : KT_EXCLUDE_KERNEL) |
                    (strchr(modifiers, 'h') ? 0 : KT_EXCLUDE_HYPERVISOR);
    if (strchr(modifiers, 'G') && !strchr(modifiers, 'H'))
        excludes |= KT_EXCLUDE_HOST;
    return excludes;
}

/* A core counter, such as PMC0, with no option after it: which one is used changes no count. */
static bool is_likwid_core_counter(const char *text)
{
    const size_t letters = kt_starts_with(text, "PMC") ? 3 : kt_starts_with(text, "FIXC") ? 4 : 0;

    return letters && kt_is_digits(text + letters);
}

/* Whether the terms between two slashes only set a rate, as in page-faults/period=1/. */
static bool only_sets_rate(const char *first, const char *last)
{
    for (const char *term = first + 1; term < last; term += strcspn(term, ",/") + 1)
        if (!kt_starts_with(term, "period=") && !kt_starts_with(term, "freq="))
            return false;
    return true;
}

static void read_pmu_form(struct kt_event_name *name, const char *text, const char *first,
                          const char *last)
{
    const char *given = kt_starts_with(first, "/name=") ? first : strstr(first, ",name=");

    name->excludes = excludes_of(last + 1);
    if (given && given < last) {
        given += strlen(",name=");
        read_base(name, given, strcspn(given, ",/"));
        return;
    }
    if (only_sets_rate(first, last)) {
        read_base(name, text, (size_t)(first - text));
        return;
    }
    fold(name->pmu, sizeof(name->pmu), text, (size_t)(first - text));
    read_base(name, first + 1, (size_t)(last - first - 1));
    if (!strcmp(name->pmu, "cpu") || !strcmp(name->pmu, "software") || !strcmp(name->pmu, "tool"))
        *name->pmu = '\0';
}

void kt_event_name_read(struct kt_event_name *name, const char *text)
{
    const char *first = strchr(text, '/'), *last = strrchr(text, '/'), *colon = strrchr(text, ':');
    size_t length = strlen(text);

    *name = (struct kt_event_name){.spelling = kt_hash(text, length)};
    if (first != last) {
        read_pmu_form(name, text, first, last);
    } else {
        name->likwid = colon && is_likwid_core_counter(colon + 1);
        if (name->likwid || (colon && kt_modifiers_only(colon + 1))) {
            name->excludes = excludes_of(name->likwid ? "u" : colon + 1);
            length = (size_t)(colon - text);
        }
        read_base(name, text, length);
    }
    for (size_t i = 0; i < KT_COUNT_OF(aliases); i++)
        if (!strcmp(name->base, aliases[i].alias))
            snprintf(name->base, sizeof(name->base), "%s", aliases[i].name);
}

static bool share_one_mode(const struct kt_event_name *names, size_t count)
{
    const struct kt_event_name *first = NULL;

    for (size_t i = 0; i < count; i++) {
        if (kt_ends_with(names[i].base, "_time"))
            continue;
        if (first && first->excludes != names[i].excludes)
            return false;
        first = &names[i];
    }
    return true;
}

int kt_event_name_find(const struct kt_event_name *names, size_t count, const char *wanted)
{
    struct kt_event_name name;
    int other_mode = -1;

    kt_event_name_read(&name, wanted);
    for (size_t i = 0; i < count; i++)
        if (names[i].spelling == name.spelling)
            return (int)i;
    for (size_t i = 0; i < count; i++) {
        if (strcmp(names[i].base, name.base) != 0 || strcmp(names[i].pmu, name.pmu) != 0)
            continue;
        if (names[i].excludes == name.excludes)
            return (int)i;
        if (other_mode < 0)
            other_mode = (int)i;
    }
    const bool any_mode = name.likwid || !name.excludes;
    return other_mode >= 0 && any_mode && share_one_mode(names, count) ? other_mode : -1;
}

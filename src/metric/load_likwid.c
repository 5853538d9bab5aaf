/* LIKWID's performance group files. */
#include <ctype.h>

#include "base/text.h"
#include "base/util.h"
#include "metric/definition.h"

#define BLANKS " \t"
#define MAX_COUNTERS 1024

enum section {
    OUTSIDE,
    SHORT,
    REQUIRE_NOHT,
    EVENTSET,
    METRICS,
    LONG,
    LUA
};

static const char *const keywords[] = {[SHORT] = "SHORT",       [REQUIRE_NOHT] = "REQUIRE_NOHT",
                                       [EVENTSET] = "EVENTSET", [METRICS] = "METRICS",
                                       [LONG] = "LONG",         [LUA] = "LUA"};

struct line {
    char *text; /* trimmed */
    size_t number, column;
};

struct group {
    struct kt_metrics *metrics;
    const char *file;
    char name[128];
    const char *title;
    bool needs_smt_off, has_event_set;
    KT_VEC(struct kt_likwid_counter) counters;
    KT_VEC(struct line) formulas;
};

static void free_group(struct group *group)
{
    kt_vec_free(&group->counters);
    kt_vec_free(&group->formulas);
}

/* Only SHORT has text after it, so a metric such as "Long stalls PMC0" opens no section. */
static enum section keyword_of(const char *line, enum section current)
{
    const size_t length = strcspn(line, BLANKS);

    for (enum section each = SHORT; each <= LUA; each++) {
        if (strlen(keywords[each]) != length || strncasecmp(line, keywords[each], length) != 0)
            continue;
        if (!line[length] || (each == SHORT && current != METRICS) ||
            (current != METRICS && kt_starts_with(line, keywords[each])))
            return each;
    }
    return OUTSIDE;
}

static int add_counter(struct group *group, char *line, struct kt_error *err)
{
    const size_t length = strcspn(line, BLANKS);
    const char *event = line + length + strspn(line + length, BLANKS);
    char spec[512];

    if (!*event || event[strcspn(event, BLANKS)])
        return kt_fail(err, "expected a counter and an event, as in 'PMC0 L1D_REPLACEMENT'");
    if (group->counters.count == MAX_COUNTERS)
        return kt_fail(err, "more than %d counters", MAX_COUNTERS);
    line[length] = '\0';
    KT_VEC_EACH (counter, &group->counters)
        if (!strcasecmp(counter->name, line))
            return kt_fail(err, "the counter %s is given twice", line);
    if (snprintf(spec, sizeof(spec), "%s:%s", event, line) >= (int)sizeof(spec))
        return kt_fail(err, "the line is longer than %zu bytes", sizeof(spec) - 1);

    const struct kt_likwid_counter counter = {line, kt_metrics_keep(group->metrics, spec)};
    return counter.event && kt_vec_push(&group->counters, counter) ? 0 : kt_fail_memory(err);
}

static int read_lines(struct group *group, char *text, struct kt_error *err)
{
    enum section section = OUTSIDE;
    size_t number = 0;

    for (char *raw; (raw = strsep(&text, "\n"));) {
        char *line = kt_trim(raw);
        const enum section opened = keyword_of(line, section);
        number++;
        if (!*line || *line == '#')
            continue;
        if (opened == LONG)
            break;
        if (opened != OUTSIDE)
            section = opened;
        if (opened == SHORT)
            group->title = kt_trim(line + strlen("SHORT"));
        group->needs_smt_off |= opened == REQUIRE_NOHT;
        group->has_event_set |= opened == EVENTSET;
        if (opened != OUTSIDE)
            continue;
        if (section == EVENTSET && add_counter(group, line, err))
            return kt_fail_within(err, "%s line %zu", group->file, number);
        if (section == METRICS &&
            !kt_vec_push(&group->formulas, (struct line){line, number, (size_t)(line - raw) + 1}))
            return kt_fail_memory(err);
    }
    return 0;
}

static char *last_word(const char *start, char *end)
{
    while (end > start && !isspace((unsigned char)end[-1]))
        end--;
    return end;
}

/*
 * LIKWID takes the last word. Words joined by an operator are taken with it, because "PMC0 / PMC1"
 * would otherwise give a wrong number under the name "PMC0 /".
 */
static char *formula_of(char *line)
{
    char *formula = last_word(line, line + strlen(line));

    for (;;) {
        char *before = formula;
        while (before > line && isspace((unsigned char)before[-1]))
            before--;
        if (before == line || !(strchr("+-*/^(,", before[-1]) || strchr("+*/%^),", *formula) ||
                                (*formula == '-' && isspace((unsigned char)formula[1]))))
            return formula;
        formula = last_word(line, before);
    }
}

/* What a name's last brackets hold, as in "Clock [MHz]". */
static void unit_of(const char *name, char *unit, size_t size)
{
    const char *bracket = strrchr(name, '[');

    *unit = '\0';
    if (bracket && kt_ends_with(name, "]"))
        snprintf(unit, size, "%.*s", (int)strlen(bracket) - 2, bracket + 1);
}

static int add_metric(struct group *group, const struct line *line, struct kt_error *err)
{
    char *formula = formula_of(line->text);
    struct kt_error fault;
    char unit[64];
    struct kt_definition definition = {.about = {line->text, unit, group->title, group->name, NULL},
                                       .scale = 1,
                                       .needs_smt_off = group->needs_smt_off};

    if (formula == line->text
            ? kt_fail(&fault, "expected a name and then a formula")
            : kt_expr_parse_likwid(&definition.formula, formula,
                                   line->column + (size_t)(formula - line->text),
                                   group->counters.items, group->counters.count, &fault)) {
        kt_error_prefix(&fault, "%s line %zu", basename(group->file), line->number);
        definition.about.error = fault.message;
    }
    if (formula != line->text)
        *formula = '\0';
    unit_of(kt_trim(line->text), unit, sizeof(unit));
    definition.cohort = group->metrics->definitions.count + 1 - (line - group->formulas.items);
    return kt_metrics_add(group->metrics, &definition, err);
}

int kt_metrics_load_likwid(struct kt_metrics *metrics, const char *path, char *text,
                           struct kt_error *err)
{
    KT_CLEANUP(free_group) struct group group = {.metrics = metrics, .file = path};
    const char *name = basename(path), *dot = strrchr(name, '.');

    snprintf(group.name, sizeof(group.name), "%.*s", (int)(dot ? dot - name : INT16_MAX), name);
    if (read_lines(&group, text, err))
        return -1;
    if (!group.has_event_set)
        return kt_fail(err, "'%s' is neither perf's JSON nor a LIKWID group: it has no EVENTSET",
                       path);
    KT_VEC_EACH (line, &group.formulas)
        if (add_metric(&group, line, err))
            return -1;
    return 0;
}

/* Splits an -e argument into groups and events, and hands each event to its dialect. */
#include "base/text.h"
#include "event/likwid.h"
#include "event/modifiers.h"
#include "event/perf_syntax.h"

#define BLANKS " \t\r\n"

static char *skip_blanks(char *at)
{
    return at + strspn(at, BLANKS);
}

/* Parses the event at `*at`, and steps to the character that ends it. */
static int parse_event(struct kt_spec *spec, char **at)
{
    char *end = kt_perf_event_end(*at);

    spec->item = *at;
    if (!end)
        return kt_spec_fail(spec, strchr(*at, '/'), "this '/' is never closed");
    if (*end == '{')
        return kt_spec_fail(spec, end, "groups cannot be nested");
    if (end == *at)
        return kt_spec_fail(spec, end, "expected an event");

    const char ending = *end;
    *end = '\0';
    char *item = kt_trim(*at);
    const int result = kt_likwid_is_event(item) ? kt_likwid_parse_event(spec, item)
                                                : kt_perf_parse_event(spec, item);
    *end = ending;
    *at = end;
    return result;
}

/* What one member asks of its group holds for all, and the kernel pins only leaders. */
static void join_group(struct kt_event_list *list, size_t leader)
{
    struct kt_event *const events = list->events.items;
    bool weak = false, sample_reads = false;

    for (size_t i = leader; i < list->events.count; i++) {
        weak |= events[i].weak_group;
        sample_reads |= events[i].sample_reads;
    }
    for (size_t i = leader; i < list->events.count; i++) {
        events[i].leader = leader;
        events[i].weak_group = weak;
        events[i].sample_reads = sample_reads;
        KT_VEC_EACH (instance, &events[i].instances) {
            instance->attr.pinned &= i == leader;
            instance->attr.exclusive &= i == leader;
        }
    }
}

static int parse_group_modifiers(struct kt_spec *spec, char **at, size_t leader)
{
    char *letters = *at + 1, *end = letters + strcspn(letters, "," BLANKS);
    const char ending = *end;
    size_t fault;

    *end = '\0';
    for (size_t i = leader; i < spec->list->events.count; i++) {
        const char *reason = kt_modifiers_apply(&spec->list->events.items[i], letters, &fault);
        if (reason)
            return kt_spec_fail(spec, letters + fault, "%s", reason);
    }
    *end = ending;
    *at = end;
    return 0;
}

static int parse_group(struct kt_spec *spec, char **at)
{
    const size_t leader = spec->list->events.count;
    const char *brace = *at;

    do {
        *at = skip_blanks(*at + 1);
        if (parse_event(spec, at))
            return -1;
    } while (**at == ',');
    if (**at != '}')
        return kt_spec_fail(spec, brace, "this '{' is never closed");
    ++*at;
    if (**at == ':' && parse_group_modifiers(spec, at, leader))
        return -1;
    join_group(spec->list, leader);
    return 0;
}

static int parse_list(struct kt_spec *spec)
{
    for (char *at = spec->text;; at++) {
        at = skip_blanks(at);
        /* A group may have a name in front, which nothing uses. */
        char *brace = at + strcspn(at, "{},/:");
        const bool group = *brace == '{';
        if (group)
            at = brace;
        if (group ? parse_group(spec, &at) : parse_event(spec, &at))
            return -1;
        at = skip_blanks(at);
        if (!*at)
            return 0;
        if (*at != ',')
            return kt_spec_fail(spec, at, "expected ',' or the end, not '%c'", *at);
    }
}

int kt_event_list_parse(struct kt_event_list *list, struct kt_event_catalog *catalog,
                        const char *text, struct kt_error *err)
{
    return kt_spec_run(list, catalog, text, parse_list, err);
}

#include "event/spec.h"

#include <stdarg.h>
#include <string.h>

#include "base/number.h"
#include "base/util.h"

#define MAX_TEXT (128 << 10)
#define MAX_EVENTS 8192
#define SHOWN_TEXT 120

static int give_clocks_their_unit(struct kt_spec *spec, size_t first)
{
    for (size_t i = first; i < spec->list->events.count; i++) {
        struct kt_event *event = &spec->list->events.items[i];
        if (!kt_event_is_clock(event))
            continue;
        free(event->unit);
        event->unit = strdup("msec");
        event->scale = 1e-6;
        if (!event->unit)
            return kt_fail_memory(spec->err);
    }
    return 0;
}

int kt_spec_run(struct kt_event_list *list, struct kt_event_catalog *catalog, const char *text,
                int (*parse)(struct kt_spec *spec), struct kt_error *err)
{
    const size_t count = list->events.count;

    if (strlen(text) > MAX_TEXT)
        return kt_fail_usage(err, "an event list is longer than %d KiB", MAX_TEXT >> 10);
    KT_AUTO_FREE char *copy = strdup(text);
    struct kt_spec spec = {catalog, list, err, text, copy, copy};
    if (!copy)
        return kt_fail_memory(err);
    if (!parse(&spec) && !give_clocks_their_unit(&spec, count))
        return 0;
    kt_event_list_truncate(list, count);
    return -1;
}

void kt_spec_error(struct kt_spec *spec, const char *at, const char *format, ...)
{
    const size_t length = strlen(spec->typed);
    size_t offset = (uintptr_t)at - (uintptr_t)spec->text;
    char cause[800];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    if (offset > length)
        offset = spec->item - spec->text;
    kt_error_set(spec->err, true, 0, "%s (column %zu of '%.*s%s')", cause, offset + 1, SHOWN_TEXT,
                 spec->typed, length > SHOWN_TEXT ? "..." : "");
}

int kt_spec_load_pmus(struct kt_spec *spec)
{
    return kt_pmus_load(&spec->catalog->pmus, spec->catalog->sysfs, spec->err);
}

int kt_spec_begin(struct kt_spec *spec, const char *at, size_t length)
{
    const struct kt_event blank = {.scale = 1, .leader = spec->list->events.count};

    if (spec->list->events.count >= MAX_EVENTS)
        return kt_spec_fail(spec, at, "more than %d events", MAX_EVENTS);
    if (!kt_vec_push(&spec->list->events, blank))
        return kt_fail_memory(spec->err);
    struct kt_event *event = kt_spec_event(spec);
    event->name = strndup(spec->typed + (at - spec->text), length);
    event->unit = strdup("");
    return event->name && event->unit ? 0 : kt_fail_memory(spec->err);
}

struct perf_event_attr *kt_spec_encode(struct kt_spec *spec, const struct kt_pmu *pmu,
                                       uint32_t type, uint64_t config)
{
    struct kt_event *event = kt_spec_event(spec);
    const bool bound = pmu && pmu->has_cpus;
    const struct kt_event_instance instance = {
        .attr = {.size = sizeof(instance.attr), .type = type, .config = config},
        .cpus = bound ? malloc(sizeof(*instance.cpus)) : NULL,
    };

    if ((bound && !instance.cpus) || !kt_vec_push(&event->instances, instance)) {
        free(instance.cpus);
        (void)kt_fail_memory(spec->err);
        return NULL;
    }
    if (bound)
        *instance.cpus = pmu->cpus;
    if (pmu && pmu->uncore)
        event->kind = KT_EVENT_UNCORE;
    if (pmu && !strcmp(pmu->name, KT_IBS_OP_PMU))
        event->is_ibs_op = true;
    return &event->instances.items[event->instances.count - 1].attr;
}

static int replace_text(struct kt_spec *spec, char **owned, const char *text)
{
    char *copy = strdup(text);

    if (!copy)
        return kt_fail_memory(spec->err);
    free(*owned);
    *owned = copy;
    return 0;
}

int kt_spec_rename(struct kt_spec *spec, const char *name)
{
    return replace_text(spec, &kt_spec_event(spec)->name, name);
}

int kt_spec_set_unit(struct kt_spec *spec, const char *unit, double scale)
{
    kt_spec_event(spec)->scale = scale;
    return replace_text(spec, &kt_spec_event(spec)->unit, unit);
}

int kt_spec_number(struct kt_spec *spec, const char *text, uint64_t min, uint64_t max,
                   uint64_t *value)
{
    struct kt_error cause;

    return kt_parse_u64(text, min, max, value, &cause)
               ? kt_spec_fail(spec, text, "%s", cause.message)
               : 0;
}

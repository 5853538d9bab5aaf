/* Splits an -e argument into groups and events. */
#include "base/text.h"
#include "base/util.h"
#include "event/generic.h"
#include "event/modifiers.h"

struct kt_event_catalog {
    struct kt_notices notices;
};

int kt_event_catalog_open(const char *sysfs, const struct kt_notices *notices,
                          struct kt_event_catalog **catalog, struct kt_error *err)
{
    (void)sysfs;
    (void)notices;
    *catalog = calloc(1, sizeof(**catalog));
    return *catalog ? 0 : kt_fail_memory(err);
}

void kt_event_catalog_free(struct kt_event_catalog *catalog)
{
    free(catalog);
}

int kt_event_catalog_add_table(struct kt_event_catalog *catalog, const char *path,
                               struct kt_error *err)
{
    (void)catalog;
    return kt_fail(err, "%s: event tables are not supported", path);
}

int kt_event_list_parse_hwc(struct kt_event_list *list, struct kt_event_catalog *catalog,
                            const char *text, struct kt_error *err)
{
    (void)list;
    (void)catalog;
    return kt_fail(err, "%s: gprofng lists are not supported", text);
}

bool kt_event_catalog_has(struct kt_event_catalog *catalog, const char *text)
{
    struct kt_event_list list = {0};
    struct kt_error err;
    const bool found = !kt_event_list_parse(&list, catalog, text, &err);

    kt_event_list_free(&list);
    return found;
}

static void offer(const struct kt_event_info *info, void *nearest)
{
    kt_nearest_offer(nearest, info->name);
}

static int modify(struct kt_event *event, const char *letters, bool of_group, struct kt_error *err)
{
    size_t fault;
    const char *reason = kt_modifiers_apply(event, letters, of_group, &fault);

    return reason ? kt_fail_usage(err, "'%s': %s", event->name, reason) : 0;
}

static int add_event(struct kt_event_list *list, const char *text, size_t length, size_t leader,
                     struct kt_error *err)
{
    KT_AUTO_FREE char *name = strndup(text, length);
    struct kt_generic generic;

    if (!name || !kt_vec_push(&list->events, (struct kt_event){.leader = leader, .scale = 1}))
        return kt_fail_memory(err);
    struct kt_event *event = &list->events.items[list->events.count - 1];
    event->name = strdup(name);
    char *letters = strchr(name, ':');
    if (letters)
        *letters++ = '\0';
    if (!kt_generic_find(name, &generic) && !kt_generic_read_constant(name, &generic)) {
        struct kt_nearest nearest = {.wanted = name};
        kt_generic_each(offer, &nearest);
        if (*nearest.best)
            return kt_fail_usage(err, "unknown event '%s'; did you mean '%s'?", name, nearest.best);
        return kt_fail_usage(err, "unknown event '%s'; 'ktally list' shows the known ones", name);
    }
    event->kind = generic.kind;
    const struct kt_event_instance instance = {.attr = {.size = sizeof(instance.attr),
                                                        .type = generic.type,
                                                        .config = generic.config,
                                                        .exclude_guest = 1}};
    if (event->kind == KT_EVENT_CORE && !kt_vec_push(&event->instances, instance))
        return kt_fail_memory(err);
    event->unit = strdup(kt_event_is_clock(event) ? "msec" : event->kind ? "ns" : "");
    event->scale = kt_event_is_clock(event) ? 1e-6 : 1;
    if (!event->name || !event->unit)
        return kt_fail_memory(err);
    return letters ? modify(event, letters, false, err) : 0;
}

static int parse(struct kt_event_list *list, const char *at, struct kt_error *err)
{
    do {
        const size_t leader = list->events.count;
        const bool group = *at == '{';
        do {
            at += group;
            const size_t length = strcspn(at, ",}");
            if (add_event(list, at, length, leader, err))
                return -1;
            at += length;
        } while (group && *at == ',');
        if (group && *at++ != '}')
            return kt_fail_usage(err, "a group lacks its '}'");
        const size_t length = strcspn(at, ",");
        KT_AUTO_FREE char *letters = strndup(at, length);
        for (size_t i = leader; letters && *letters && i < list->events.count; i++)
            if (modify(&list->events.items[i], letters + 1, true, err))
                return -1;
        at += length;
    } while (*at++);
    return 0;
}

int kt_event_list_parse(struct kt_event_list *list, struct kt_event_catalog *catalog,
                        const char *text, struct kt_error *err)
{
    const size_t count = list->events.count;

    (void)catalog;
    if (!parse(list, text, err))
        return 0;
    kt_event_list_truncate(list, count);
    return -1;
}

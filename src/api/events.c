#include "api/api.h"

int ktally_events_new(struct ktally_events **events, struct ktally_error *error)
{
    KT_AUTO_FREE struct ktally_events *made = calloc(1, sizeof(*made));
    struct kt_error err;

    if (made ? kt_event_catalog_open("/sys", &(struct kt_notices){0}, &made->catalog, &err)
             : kt_fail_memory(&err))
        return kt_api_result(-1, &err, error);
    *events = KT_TAKE(made);
    return 0;
}

void ktally_events_free(struct ktally_events *events)
{
    if (!events)
        return;
    kt_event_list_free(&events->list);
    kt_event_catalog_free(events->catalog);
    free(events);
}

int ktally_events_load_table(struct ktally_events *events, const char *path,
                             struct ktally_error *error)
{
    struct kt_error err;

    return kt_api_result(kt_event_catalog_add_table(events->catalog, path, &err), &err, error);
}

int ktally_events_add(struct ktally_events *events, const char *spec, struct ktally_error *error)
{
    struct kt_error err;

    return kt_api_result(kt_event_list_parse(&events->list, events->catalog, spec, &err), &err,
                         error);
}

size_t ktally_events_count(const struct ktally_events *events)
{
    return events->list.events.count;
}

const char *ktally_events_name(const struct ktally_events *events, size_t event)
{
    return event < events->list.events.count ? events->list.events.items[event].name : NULL;
}

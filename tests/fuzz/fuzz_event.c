/* Event text in every dialect: the first line as -e and as --hwc, with the rest as a table. */
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"
#include "event/event.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void add_table(struct kt_event_catalog *catalog, const char *text)
{
    KT_AUTO_CLOSE int fd = memfd_create("table", MFD_CLOEXEC);
    struct kt_error err;
    char path[64];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (write(fd, text, strlen(text)) < 0)
        abort();
    kt_event_catalog_add_table(catalog, path, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KT_AUTO_FREE char *text = strndup((const char *)data, size);
    struct kt_event_catalog *catalog;
    struct kt_event_list list = {0};
    struct kt_error err;
    char *table = text;

    if (!text || kt_event_catalog_open("/sys", NULL, &catalog, &err))
        abort();
    strsep(&table, "\n");
    if (table)
        add_table(catalog, table);
    if (kt_event_list_parse(&list, catalog, text, &err) && list.events.count)
        abort();
    kt_event_list_parse_hwc(&list, catalog, text, &err);
    KT_VEC_EACH (event, &list.events) {
        const bool counted = event->kind == KT_EVENT_CORE || event->kind == KT_EVENT_UNCORE;
        if (counted != (event->instances.count > 0) || list.events.items + event->leader > event)
            abort();
    }
    kt_event_list_free(&list);
    kt_event_catalog_free(catalog);
    return 0;
}

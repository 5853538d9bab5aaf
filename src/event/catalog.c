#include "event/catalog.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/folder.h"
#include "base/infile.h"
#include "base/text.h"
#include "event/generic.h"
#include "event/pfm.h"
#include "event/tracepoint.h"

#define MAX_TABLE_SIZE (64 << 20)

int kt_event_catalog_open(const char *sysfs, const struct kt_notices *notices,
                          struct kt_event_catalog **catalog, struct kt_error *err)
{
    KT_AUTO_FREE struct kt_event_catalog *made = calloc(1, sizeof(*made));

    if (!made || !(made->sysfs = strdup(sysfs)))
        return kt_fail_memory(err);
    if (notices)
        made->notices = *notices;
    *catalog = KT_TAKE(made);
    return 0;
}

void kt_event_catalog_free(struct kt_event_catalog *catalog)
{
    if (!catalog)
        return;
    kt_pmus_free(&catalog->pmus);
    kt_vec_free(&catalog->table.perf);
    kt_vec_free(&catalog->table.likwid);
    kt_intern_free(&catalog->table.strings);
    free(catalog->sysfs);
    free(catalog);
}

static int read_table(struct kt_event_table *table, const char *path, struct kt_error *err)
{
    KT_AUTO_FREE char *text = NULL;
    struct stat status;

    /* A pipe can be read only once, and perf's reader opens its files itself. */
    const bool known = !stat(path, &status);
    if (kt_ends_with(path, ".json") || (known && S_ISDIR(status.st_mode)))
        return kt_table_read_perf(table, path, err);
    if (kt_read_text(path, MAX_TABLE_SIZE, &text, err))
        return -1;
    const char first = text[strspn(text, " \t\n")];
    if (first != '[' && first != '{')
        return kt_table_read_likwid(table, text, path, err);
    return known && S_ISREG(status.st_mode)
               ? kt_table_read_perf(table, path, err)
               : kt_fail(err, "%s: a JSON table cannot come from a pipe; save it to a file", path);
}

int kt_event_catalog_add_table(struct kt_event_catalog *catalog, const char *path,
                               struct kt_error *err)
{
    struct kt_event_table *table = &catalog->table;
    const size_t perf_count = table->perf.count, likwid_count = table->likwid.count;

    if (read_table(table, path, err)) {
        table->perf.count = perf_count;
        table->likwid.count = likwid_count;
        return -1;
    }
    if (table->perf.count == perf_count && table->likwid.count == likwid_count)
        return kt_fail(err,
                       "%s defines no event: expected perf's JSON with EventName and EventCode, or "
                       "LIKWID's EVENT_ and UMASK_ lines; metrics go to --metrics",
                       path);
    return 0;
}

bool kt_event_catalog_has(struct kt_event_catalog *catalog, const char *text)
{
    const struct kt_notices notices = catalog->notices;
    struct kt_event_list list = {0};
    struct kt_error err;

    catalog->notices = (struct kt_notices){0};
    const bool found = !kt_event_list_parse(&list, catalog, text, &err);
    catalog->notices = notices;
    kt_event_list_free(&list);
    return found;
}

static void each_alias(const struct kt_pmu *pmu, kt_event_visitor *visit, void *context)
{
    KT_AUTO_FOLDER struct kt_folder events;
    struct kt_pmu_alias alias;

    kt_folder_open(&events, "%s/events", pmu->folder);
    for (const char *file; (file = kt_folder_next(&events));) {
        char name[2 * NAME_MAX + 3], description[sizeof(alias) + 8];
        if (!kt_pmu_alias(pmu, file, &alias))
            continue;
        snprintf(name, sizeof(name), "%s/%s/", pmu->family, file);
        snprintf(description, sizeof(description), "%s%s%s", alias.terms,
                 *alias.unit ? ", in " : "", alias.unit);
        visit(&(struct kt_event_info){.name = name,
                                      .source = pmu->uncore ? "uncore" : "pmu",
                                      .description = description},
              context);
    }
}

static bool has_pmu(const struct kt_pmus *pmus, const char *pattern)
{
    KT_VEC_EACH (pmu, &pmus->all)
        if (pmu->folder && kt_pmu_matches(pmu, pattern))
            return true;
    return false;
}

void kt_catalog_each_name(const struct kt_event_catalog *catalog, kt_event_visitor *visit,
                          void *context)
{
    const char *family = "";

    kt_generic_each(visit, context);
    KT_VEC_EACH (pmu, &catalog->pmus.all) {
        if (pmu->folder && strcmp(family, pmu->family) != 0)
            each_alias(pmu, visit, context);
        family = pmu->family;
    }
    KT_VEC_EACH (entry, &catalog->table.perf)
        visit(&(struct kt_event_info){.name = entry->name,
                                      .source = "table",
                                      .description = entry->description,
                                      .absent = !has_pmu(&catalog->pmus, entry->pmu)},
              context);
    KT_VEC_EACH (entry, &catalog->table.likwid) {
        char description[128];
        snprintf(description, sizeof(description), "LIKWID event for %s", entry->counters);
        visit(&(struct kt_event_info){.name = entry->name,
                                      .source = "table",
                                      .description = description,
                                      .absent = !has_pmu(&catalog->pmus, "cpu")},
              context);
    }
    kt_pfm_each(false, visit, context);
}

/* Passes events on, marking those that the machine lacks. */
struct marker {
    kt_event_visitor *visit;
    void *context;
    bool has_core;
};

/* Asks the kernel, for this thread alone. Where that is not permitted, the event may exist. */
static bool kernel_lacks(const struct kt_generic *generic)
{
    const struct perf_event_attr attr = {.size = sizeof(attr),
                                         .type = generic->type,
                                         .config = generic->config,
                                         .disabled = 1,
                                         .exclude_kernel = 1,
                                         .exclude_guest = 1};
    KT_AUTO_CLOSE int fd =
        (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);

    return fd < 0 && kt_event_is_unsupported(errno);
}

static void mark(const struct kt_event_info *info, void *context)
{
    const struct marker *marker = context;
    struct kt_event_info marked = *info;
    struct kt_generic generic;

    if (!strcmp(info->source, "libpfm"))
        marked.absent = !marker->has_core;
    else if (kt_generic_find(info->name, &generic) && generic.kind == KT_EVENT_CORE &&
             generic.type != PERF_TYPE_SOFTWARE)
        marked.absent = !marker->has_core || kernel_lacks(&generic);
    marker->visit(&marked, marker->context);
}

int kt_event_catalog_each(struct kt_event_catalog *catalog, kt_event_visitor *visit, void *context,
                          struct kt_error *err)
{
    struct kt_tracepoints tracepoints;

    if (kt_pmus_load(&catalog->pmus, catalog->sysfs, err))
        return -1;
    kt_catalog_each_name(catalog, mark,
                         &(struct marker){visit, context, has_pmu(&catalog->pmus, "cpu")});
    kt_pfm_each(true, visit, context);
    visit(&(struct kt_event_info){.name = "mem:ADDRESS[/LENGTH][:rwx]",
                                  .source = "breakpoint",
                                  .description = "Accesses to an address",
                                  .absent = !has_pmu(&catalog->pmus, "breakpoint")},
          context);
    const int result = kt_tracepoints_find(catalog->sysfs, "*:*", &tracepoints, err);
    KT_VEC_EACH (tracepoint, &tracepoints.found)
        visit(&(struct kt_event_info){.name = tracepoint->name,
                                      .source = "tracepoint",
                                      .description = ""},
              context);
    kt_vec_free(&tracepoints.found);
    return result;
}

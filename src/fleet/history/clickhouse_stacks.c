#include "fleet/history/clickhouse_stacks.h"

#include <inttypes.h>

#include "fleet/sinks/clickhouse.h"

/* Frames recur so often that a direct-mapped cache in front of their table pays. */
struct recent_frame {
    uint64_t id;
    uint32_t dense; /* + 1 */
};

#define RECENT_FRAMES (1 << 16)

struct loader {
    struct kt_fleet_stacks *stacks;
    struct kt_query *query;
    const struct kt_filter *filter;
    struct kt_profile *profile;
    struct kt_intern frame_ids; /* numbers the server's ids densely */
    struct recent_frame *recent;
    uint32_t *frames; /* the profile's id + 1 */
};

static void loader_free(struct loader *loader)
{
    kt_intern_free(&loader->frame_ids);
    free(loader->recent);
    free(loader->frames);
}

static void put_days(const struct loader *loader)
{
    const uint64_t day_ns = KT_NS_PER_SECOND * KT_SECONDS_PER_DAY;

    fprintf(loader->query->sql, " AND day >= toDate(%" PRIu64 ")",
            loader->filter->since_unix_ns / day_ns);
    if (loader->filter->until_unix_ns)
        fprintf(loader->query->sql, " AND day <= toDate(%" PRIu64 ")",
                KT_MIN(loader->filter->until_unix_ns / day_ns, UINT16_MAX - 1));
}

static bool number_frame(struct loader *loader, uint64_t id, uint32_t *dense)
{
    struct recent_frame *recent = &loader->recent[id % RECENT_FRAMES];

    if (recent->dense && recent->id == id) {
        *dense = recent->dense - 1;
        return true;
    }
    if (kt_intern_add(&loader->frame_ids, &id, sizeof(id), dense) < 0)
        return false;
    *recent = (struct recent_frame){id, *dense + 1};
    return true;
}

static int load_stacks(struct loader *loader, struct kt_error *err)
{
    struct kt_query *query = loader->query;

    fputs("SELECT id, frames FROM ktally_stacks_v1 PREWHERE id IN wanted", query->sql);
    put_days(loader);
    fputs(" LIMIT 1 BY id", query->sql);
    if (kt_query_run(query, &loader->stacks->ids, err))
        return -1;
    loader->stacks->by_id =
        calloc(kt_intern_count(&loader->stacks->ids), sizeof(struct kt_fleet_stack));
    loader->recent = calloc(RECENT_FRAMES, sizeof(*loader->recent));
    if (!loader->stacks->by_id || !loader->recent ||
        !kt_vec_reserve(&loader->stacks->links, query->rows.size / sizeof(uint64_t) + 1))
        return kt_fail_memory(err);
    while (kt_query_more(query)) {
        uint32_t index, *link = loader->stacks->links.items + loader->stacks->links.count;
        const bool wanted = kt_query_known_id(query, &loader->stacks->ids, &index);
        const size_t depth = kt_query_length(query);
        query->rows.failed |= !wanted || depth > kt_cursor_left(&query->rows) / sizeof(uint64_t);
        if (query->rows.failed)
            break;
        loader->stacks->by_id[index] =
            (struct kt_fleet_stack){loader->stacks->links.count, depth, true};
        loader->stacks->links.count += depth;
        for (size_t i = 0; i < depth; i++)
            if (!number_frame(loader, kt_query_u64(query), &link[i]))
                return kt_fail_memory(err);
    }
    return kt_query_check(query, err);
}

static const char *read_optional(struct kt_query *query)
{
    const char *text = kt_query_string(query);

    return *text ? text : NULL;
}

static int read_frame(struct loader *loader, struct kt_error *err)
{
    struct kt_query *query = loader->query;
    struct kt_frame frame = {0};
    uint32_t index, id;
    const bool wanted = kt_query_known_id(query, &loader->frame_ids, &index);

    frame.function = kt_query_string(query);
    frame.module_path = read_optional(query);
    frame.source_file = read_optional(query);
    frame.line = kt_cursor_unsigned(&query->rows, sizeof(frame.line));
    const char *kind = kt_query_string(query);
    for (size_t i = 0; i < KT_FRAME_KIND_COUNT; i++)
        if (!strcmp(kind, kt_frame_kinds[i].name))
            frame.kind = i;
    if (kt_query_check(query, err) || kt_profile_add_frame(loader->profile, &frame, &id, err))
        return -1;
    if (wanted)
        loader->frames[index] = id + 1;
    return 0;
}

static int load_frames(struct loader *loader, struct kt_error *err)
{
    struct kt_query *query = loader->query;

    if (!(loader->frames = calloc(kt_intern_count(&loader->frame_ids) + 1, sizeof(uint32_t))))
        return kt_fail_memory(err);
    if (!kt_intern_count(&loader->frame_ids))
        return 0;
    fputs("SELECT id, name, module, file, line, kind FROM ktally_frames_v1 PREWHERE id IN wanted",
          query->sql);
    put_days(loader);
    fputs(" LIMIT 1 BY id", query->sql);
    if (kt_query_run(query, &loader->frame_ids, err))
        return -1;
    while (kt_query_more(query))
        if (read_frame(loader, err))
            return -1;
    return 0;
}

static void link_stacks(struct loader *loader)
{
    for (size_t i = 0; i < kt_intern_count(&loader->stacks->ids); i++) {
        struct kt_fleet_stack *stack = &loader->stacks->by_id[i];
        uint32_t *links = loader->stacks->links.items + stack->first;
        for (size_t j = 0; j < stack->depth; j++) {
            stack->found &= loader->frames[links[j]] != 0;
            links[j] = loader->frames[links[j]] - 1;
        }
    }
}

int kt_fleet_stacks_load(struct kt_fleet_stacks *stacks, struct kt_query *query,
                         const struct kt_filter *filter, struct kt_profile *profile,
                         struct kt_error *err)
{
    KT_CLEANUP(loader_free) struct loader loader = {stacks, query, filter, .profile = profile};

    if (load_stacks(&loader, err) || load_frames(&loader, err))
        return -1;
    link_stacks(&loader);
    return 0;
}

void kt_fleet_stacks_free(struct kt_fleet_stacks *stacks)
{
    kt_intern_free(&stacks->ids);
    kt_vec_free(&stacks->links);
    free(stacks->by_id);
}

/* The list of sinks, and what they share. */
#include "fleet/sinks/sink.h"

#include "base/infile.h"
#include "format/pprof.h"

const struct kt_sink *const kt_sinks[KT_SINK_COUNT] = {&kt_clickhouse_sink, &kt_pyroscope_sink,
                                                       &kt_otlp_sink};
_Static_assert(KT_SINK_COUNT <= KT_MAX_QUEUES, "the store needs a queue for each sink");

bool kt_sinks_describe_queues(const struct kt_endpoint endpoints[KT_SINK_COUNT],
                              struct kt_store_options *store)
{
    bool any = false;

    for (int i = 0; i < KT_SINK_COUNT; i++) {
        store->queues[i] = (struct kt_queue_options){.name = kt_sinks[i]->url.name,
                                                     .in_use = endpoints[i].url,
                                                     .takes_usage = kt_sinks[i]->takes_usage};
        any |= store->queues[i].in_use;
    }
    return any;
}

struct kt_bookmark kt_batch_bookmark(const struct kt_batch *batch)
{
    const struct kt_bookmark bookmark = kt_store_bookmark(batch->store, batch->queue);
    const uint64_t sequence = batch->intervals->sequence;

    return bookmark.sequence == sequence ? bookmark : (struct kt_bookmark){.sequence = sequence};
}

int kt_batch_read_profile(const struct kt_batch *batch, size_t index, struct kt_profile *profile,
                          struct kt_error *err)
{
    char path[PATH_MAX];
    KT_AUTO_FREE char *bytes = NULL;
    size_t size;

    kt_interval_path(path, batch->folder, &batch->intervals[index], KT_PART_PROFILE);
    if (kt_read_unpacked(path, KT_PPROF_MAX_BYTES, &bytes, &size, err))
        return -1;
    if (!size)
        return kt_fail(err, "'%s' is empty", path);
    return kt_pprof_decode(bytes, size, profile, err) ? kt_fail_within(err, "'%s'", path) : 0;
}

enum kt_outcome kt_local_failure(const struct kt_error *err)
{
    return kt_error_is_shortage(err) ? KT_TRY_AGAIN : KT_REFUSED;
}

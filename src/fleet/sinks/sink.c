#include "fleet/sinks/sink.h"

#include <errno.h>

#include "base/infile.h"
#include "format/pprof.h"

int kt_batch_read_profile(const struct kt_batch *batch, size_t index, struct kt_profile *profile,
                          struct kt_error *err)
{
    char path[PATH_MAX];
    KT_AUTO_FREE char *bytes = NULL;
    size_t size;

    kt_interval_path(path, batch->folder, &batch->intervals[index], KT_PART_PROFILE);
    if (kt_read_file(path, KT_PPROF_MAX_BYTES, &bytes, &size, err))
        return -1;
    if (!size)
        return kt_fail(err, "'%s' is empty", path);
    return kt_pprof_decode(bytes, size, profile, err) ? kt_fail_within(err, "'%s'", path) : 0;
}

enum kt_outcome kt_local_failure(const struct kt_error *err)
{
    return kt_error_is_shortage(err) ? KT_TRY_AGAIN : KT_REFUSED;
}

#include "cli/stripped_notice.h"

#include <string.h>

#include "base/intern.h"
#include "base/text.h"
#include "cli/cli.h"

/* A file is worth a notice from this share of the samples, and from this many. */
#define HOT_SHARE 0.1
#define HOT_SAMPLES 10

/* The innermost frame of user code, if that is FILE+0xOFFSET of a file that could be read. */
static const struct kt_frame *unnamed_leaf(const struct kt_profile *profile,
                                           const struct kt_row *row)
{
    for (size_t i = row->depth; i--;) {
        const struct kt_frame *frame = kt_profile_frame(profile, row->frames[i]);
        if (frame->kind == KT_FRAME_KERNEL)
            continue;
        if (frame->kind != KT_FRAME_NATIVE || !frame->module_path || *frame->module_path != '/')
            return NULL;
        const char *file = strrchr(frame->module_path, '/') + 1;
        return kt_starts_with(frame->function, file) &&
                       kt_starts_with(frame->function + strlen(file), "+0x")
                   ? frame
                   : NULL;
    }
    return NULL;
}

void cli_say_if_stripped(const struct kt_profile *profile, bool debuginfod_was_asked)
{
    KT_CLEANUP(kt_intern_free) struct kt_intern paths = {0};
    KT_AUTO_VEC KT_VEC(double) samples = {0};
    const uint32_t column = kt_profile_event_count(profile)
                                ? kt_profile_event(profile, 0)->columns.samples
                                : KT_NO_COLUMN;
    const struct kt_frame *hottest = NULL;
    double most = 0;

    for (size_t i = 0; column != KT_NO_COLUMN && i < kt_profile_row_count(profile); i++) {
        const struct kt_row row = kt_profile_row(profile, i);
        const struct kt_frame *leaf = unnamed_leaf(profile, &row);
        uint32_t file;
        if (!leaf)
            continue;
        if (kt_intern_add(&paths, leaf->module_path, strlen(leaf->module_path), &file) < 0 ||
            (file >= samples.count && !kt_vec_push(&samples, 0)))
            return;
        samples.items[file] += row.values[column];
        if (samples.items[file] > most) {
            most = samples.items[file];
            hottest = leaf;
        }
    }
    if (!hottest || most < HOT_SAMPLES || most < HOT_SHARE * kt_profile_totals(profile)[column])
        return;
    const bool has_id = hottest->build_id && *hottest->build_id;
    cli_say("%.0f%% of the samples are in functions of '%s' that have no names; if it is stripped, "
            "install its debug package (NAME-dbgsym or NAME-debuginfo)%s",
            100 * most / kt_profile_totals(profile)[column], hottest->module_path,
            has_id && !debuginfod_was_asked ? ", or use --debuginfod"
                                            : ", or run a build with symbols");
}

#include "format/save.h"

#include "base/text.h"
#include "base/util.h"
#include "format/folded.h"
#include "format/pprof.h"

static int write_folded(FILE *out, const struct kt_profile *profile,
                        const struct kt_flame_options *options, struct kt_error *err)
{
    return kt_folded_write_diff(out, profile, options->view, options->diff, err);
}

static int write_pprof(FILE *out, const struct kt_profile *profile,
                       const struct kt_flame_options *options, struct kt_error *err)
{
    (void)options;
    return kt_pprof_write(out, profile, err);
}

kt_profile_writer *kt_profile_writer_for(const char *path, struct kt_error *err)
{
    static const struct {
        const char *ending;
        kt_profile_writer *write;
    } formats[] = {
        {".folded", write_folded},
        {".pb.gz", write_pprof},
        {".html", kt_flame_write_html},
        {".svg", kt_flame_write_svg},
    };

    for (size_t i = 0; i < KT_COUNT_OF(formats); i++)
        if (kt_ends_with(path, formats[i].ending))
            return formats[i].write;
    kt_error_set(err, true, 0,
                 "cannot tell the format of '%s'; end it in .folded, .pb.gz, .html or .svg", path);
    return NULL;
}

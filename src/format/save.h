/* Writing a profile in the format that a file's ending asks for. */
#ifndef KT_FORMAT_SAVE_H
#define KT_FORMAT_SAVE_H

#include "format/flame/flame.h"

/* Each format takes from `options` what it can show. The caller checks the stream. */
typedef int kt_profile_writer(FILE *out, const struct kt_profile *profile,
                              const struct kt_flame_options *options, struct kt_error *err);

/* NULL, with a usage error, for an ending that names no format. */
kt_profile_writer *kt_profile_writer_for(const char *path, struct kt_error *err);

#endif

/* Reading a profile from a file, whose content tells its format: pprof or folded, gzipped or not.
 */
#ifndef KT_FORMAT_LOAD_H
#define KT_FORMAT_LOAD_H

#include "profile/profile.h"

/* "-" is standard input. The caller frees `*profile`. Errors name the file. */
int kt_profile_load(const char *path, const struct kt_notices *notices, struct kt_profile **profile,
                    struct kt_error *err);

#endif

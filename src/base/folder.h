/* Walking a folder in order of name. */
#ifndef KT_BASE_FOLDER_H
#define KT_BASE_FOLDER_H

#include <dirent.h>
#include <limits.h>

#include "base/error.h"
#include "base/util.h"

/* For a folder that is read in the file system's own order, with readdir. */
KT_DEFINE_CLEANUP(DIR, closedir)
#define KT_AUTO_CLOSEDIR KT_CLEANUP(closedirp)

struct kt_folder {
    char path[PATH_MAX + NAME_MAX + 2]; /* of the current entry */
    size_t prefix_length;
    struct dirent **entries;
    int count, next;
};

#define KT_AUTO_FOLDER KT_CLEANUP(kt_folder_close)

/* False, with errno set, if it cannot be read; it then walks as an empty one. */
bool kt_folder_open(struct kt_folder *folder, const char *path_format, ...) KT_PRINTF(2, 3);

/* The next name that does not begin with a dot, or NULL. Numbers sort by value. */
const char *kt_folder_next(struct kt_folder *folder);
void kt_folder_close(struct kt_folder *folder);

#endif

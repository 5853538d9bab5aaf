#include "host/programs.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/text.h"

bool kt_find_program(const char *word, char path[PATH_MAX])
{
    const char *folders = strchr(word, '/') ? "" : getenv("PATH") ?: "";
    struct stat status;

    for (size_t length;; folders += length + 1) {
        length = strcspn(folders, ":");
        if (snprintf(path, PATH_MAX, "%.*s%s%s", (int)length, folders, length ? "/" : "", word) <
                PATH_MAX &&
            !stat(path, &status) && S_ISREG(status.st_mode))
            return true;
        if (!folders[length])
            return false;
    }
}

/* A line is "START-END PERMISSIONS OFFSET DEVICE INODE PATH". */
static bool read_mapping(struct kt_code_mappings *mappings)
{
    char *rest, *path = strchr(mappings->line, '/');

    if (!path)
        return false;
    *(strstr(path, " (deleted)\n") ?: strchrnul(path, '\n')) = '\0';
    mappings->path = path;
    mappings->start = strtoull(mappings->line, &rest, 16);
    mappings->end = strtoull(rest + 1, &rest, 16);
    if (!kt_starts_with(rest, " r-x"))
        return false;
    mappings->file = strchrnul(rest + strlen(" r-xp "), ' ');
    return true;
}

bool kt_code_mappings_next(struct kt_code_mappings *mappings)
{
    if (!mappings->maps) {
        char path[32];
        snprintf(path, sizeof(path), "/proc/%d/maps", mappings->pid);
        mappings->maps = fopen(path, "re");
    }
    while (mappings->maps && getline(&mappings->line, &mappings->line_size, mappings->maps) > 0)
        if (read_mapping(mappings))
            return true;
    return false;
}

void kt_code_mappings_close(struct kt_code_mappings *mappings)
{
    if (mappings->maps)
        fclose(mappings->maps);
    free(mappings->line);
}

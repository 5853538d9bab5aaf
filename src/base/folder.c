#include "base/folder.h"

#include <stdarg.h>
#include <string.h>

static int is_visible(const struct dirent *entry)
{
    return *entry->d_name != '.';
}

bool kt_folder_open(struct kt_folder *folder, const char *path_format, ...)
{
    va_list arguments;

    *folder = (struct kt_folder){0};
    va_start(arguments, path_format);
    vsnprintf(folder->path, PATH_MAX, path_format, arguments);
    va_end(arguments);
    folder->prefix_length = strlen(folder->path);
    while (folder->prefix_length && folder->path[folder->prefix_length - 1] == '/')
        folder->prefix_length--;
    folder->count = scandir(folder->path, &folder->entries, is_visible, versionsort);
    return folder->count >= 0;
}

const char *kt_folder_next(struct kt_folder *folder)
{
    if (folder->next >= folder->count)
        return NULL;
    const char *name = folder->entries[folder->next++]->d_name;
    snprintf(folder->path + folder->prefix_length, NAME_MAX + 2, "/%s", name);
    return name;
}

void kt_folder_close(struct kt_folder *folder)
{
    for (int i = 0; i < folder->count; i++)
        free(folder->entries[i]);
    free(folder->entries);
}

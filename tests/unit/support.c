#include "support.h"

#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>

static char folder[] = "/tmp/ktally-test-XXXXXX";

uint64_t test_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
    const uint64_t mixed = (*seed ^ *seed >> 32) * 0x9e3779b97f4a7c15ULL;
    return mixed ^ mixed >> 29;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *test_path(const char *name)
{
    static char paths[16][PATH_MAX];
    static size_t calls;

    if (!calls) {
        assert_non_null(mkdtemp(folder));
        atexit(remove_folder);
    }
    char *path = paths[calls++ % KT_COUNT_OF(paths)];
    snprintf(path, PATH_MAX, "%s/%s", folder, name);
    return path;
}

const char *test_write(const char *name, const void *bytes, size_t size)
{
    const char *path = test_path(name);

    for (const char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/'));) {
        KT_AUTO_FREE char *parent = strndup(path, (size_t)(slash - path));
        mkdir(parent, 0755);
    }
    KT_AUTO_FCLOSE FILE *file = fopen(path, "w");
    require(file, "cannot write %s", path);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    return path;
}

const char *test_write_text(const char *name, const char *text)
{
    return test_write(name, text, strlen(text));
}

#include "base/infile.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>

#include "base/input.h"
#include "base/util.h"
#include "base/vec.h"

int kt_read_file(const char *path, size_t limit, char **bytes, size_t *size, struct kt_error *err)
{
    KT_AUTO_CLOSE int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    KT_AUTO_VEC KT_VEC(char) content = {0};

    if (fd < 0)
        return kt_fail_errno(err, errno, "cannot read '%s'", path);
    for (ssize_t got = 1; got > 0; content.count += (size_t)got) {
        if (content.count > limit)
            return kt_fail(err, "'%s' is larger than the limit of %zu bytes", path, limit);
        if (!kt_vec_reserve(&content, content.count + 16384))
            return kt_fail_memory(err);
        got = TEMP_FAILURE_RETRY(
            read(fd, content.items + content.count, content.capacity - content.count - 1));
        if (got < 0)
            return kt_fail_errno(err, errno, "cannot read '%s'", path);
    }
    content.items[content.count] = '\0';
    *size = content.count;
    *bytes = KT_TAKE(content.items);
    return 0;
}

static int read_input(const char *path, bool is_text, size_t limit, char **bytes, size_t *size,
                      struct kt_error *err)
{
    KT_AUTO_INPUT struct kt_input input = {.is_text = is_text};

    if (kt_input_open(&input, path, err) || kt_input_gather(&input, limit, bytes, size, err))
        return kt_fail_within(err, "cannot read '%s'", path);
    return 0;
}

int kt_read_unpacked(const char *path, size_t limit, char **bytes, size_t *size,
                     struct kt_error *err)
{
    return read_input(path, false, limit, bytes, size, err);
}

int kt_read_text(const char *path, size_t limit, char **text, struct kt_error *err)
{
    size_t size;

    return read_input(path, true, limit, text, &size, err);
}

bool kt_read_value(char *value, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;

    va_start(arguments, path_format);
    vsnprintf(path, sizeof(path), path_format, arguments);
    va_end(arguments);

    KT_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    const ssize_t got = fd < 0 ? -1 : read(fd, value, size - 1);
    if (got < 0)
        return false;
    value[got - (got > 0 && value[got - 1] == '\n')] = '\0';
    return true;
}

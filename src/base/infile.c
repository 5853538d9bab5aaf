#include "base/infile.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>

#include "base/text.h"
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

int kt_read_text(const char *path, size_t limit, char **text, struct kt_error *err)
{
    KT_AUTO_FREE char *bytes = NULL;
    size_t size;

    if (kt_read_file(path, limit, &bytes, &size, err))
        return -1;
    if (strlen(bytes) != size)
        return kt_fail(err, "'%s' holds NUL bytes, as UTF-16 does; save it as UTF-8 text", path);

    char *to = bytes;
    for (const char *from = bytes + kt_bom_length(bytes); *from; from++) {
        if (*from != '\r')
            *to++ = *from;
        else if (from[1] != '\n')
            *to++ = '\n';
    }
    *to = '\0';
    *text = KT_TAKE(bytes);
    return 0;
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

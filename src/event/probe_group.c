#include "event/probe_group.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/mount.h>
#include <stdarg.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include "base/text.h"
#include "base/util.h"

#define PREFIX "ktally_heap_"

static int mount_tracefs(void)
{
    KT_AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

    if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
        return -1;
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
}

static FILE *open_to_read(int mount, const char *path)
{
    const int fd = openat(mount, path, O_RDONLY | O_CLOEXEC);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

    if (fd >= 0 && !file)
        close(fd);
    return file;
}

/* The kernel takes one whole line at a write. */
static KT_PRINTF(2, 3) bool command(int definitions, const char *format, ...)
{
    char line[160];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    return write(definitions, line, strlen(line)) > 0;
}

/* A line reads "p:GROUP/EVENT PATH:OFFSET". All are read first, since removing one moves the rest.
 */
static void remove_abandoned(const struct kt_probe_group *group)
{
    KT_AUTO_FCLOSE FILE *file = open_to_read(group->mount, "uprobe_events");
    KT_AUTO_FREE char *text = NULL;
    size_t size = 0;

    if (!file || getdelim(&text, &size, '\0', file) <= 0)
        return;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (*line && kt_starts_with(line + 1, ":" PREFIX))
            command(group->definitions, "-%.*s\n", (int)strcspn(line + 1, " "), line + 1);
}

bool kt_probe_group_open(struct kt_probe_group *group)
{
    KT_AUTO_CLOSE int mount = mount_tracefs();
    /* O_TRUNC would remove everyone's definitions. */
    const int definitions =
        mount < 0 ? -1 : openat(mount, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);

    if (definitions < 0)
        return false;
    *group =
        (struct kt_probe_group){.mount = kt_take_descriptor(&mount), .definitions = definitions};
    snprintf(group->name, sizeof(group->name), PREFIX "%08x%08x", arc4random(), arc4random());
    /* Each open group shares this lock, so whoever can have it alone knows that none is in use. */
    if (!flock(definitions, LOCK_EX | LOCK_NB))
        remove_abandoned(group);
    while (flock(definitions, LOCK_SH) && errno == EINTR)
        ;
    return true;
}

void kt_probe_group_close(struct kt_probe_group *group)
{
    if (!*group->name)
        return;
    for (uint32_t event = 0; event < group->event_count; event++)
        command(group->definitions, "-:%s/e%" PRIu32 "\n", group->name, event);
    close(group->definitions);
    close(group->mount);
    *group = (struct kt_probe_group){0};
}

int kt_probe_group_add(struct kt_probe_group *group, uint32_t event, bool at_return, int file,
                       uint64_t offset, struct kt_error *err)
{
    group->event_count = KT_MAX(group->event_count, event + 1);
    if (!command(group->definitions, "%c:%s/e%" PRIu32 " /proc/self/fd/%d:0x%" PRIx64 "\n",
                 at_return ? 'r' : 'p', group->name, event, file, offset))
        return kt_fail_errno(err, errno, "cannot define a uprobe");
    return 0;
}

uint64_t kt_probe_group_id(const struct kt_probe_group *group, uint32_t event)
{
    char path[96], text[24];

    snprintf(path, sizeof(path), "events/%s/e%" PRIu32 "/id", group->name, event);
    KT_AUTO_FCLOSE FILE *file = open_to_read(group->mount, path);
    return file && fgets(text, sizeof(text), file) ? strtoull(text, NULL, 10) : 0;
}

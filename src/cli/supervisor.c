/* The protocol of sd_notify(3): one datagram to the socket that NOTIFY_SOCKET names. */
#include "cli/supervisor.h"

#include <stddef.h>
#include <string.h>

#include "base/util.h"

#define NS_PER_US 1000

void cli_supervisor_find(struct cli_supervisor *supervisor)
{
    const char *name = getenv("NOTIFY_SOCKET");
    const char *period = getenv("WATCHDOG_USEC"), *watched = getenv("WATCHDOG_PID");

    *supervisor = (struct cli_supervisor){.address.sun_family = AF_UNIX};
    if (name && (*name == '/' || *name == '@') &&
        strlen(name) < sizeof(supervisor->address.sun_path)) {
        memcpy(supervisor->address.sun_path, name, strlen(name));
        if (*name == '@') /* the abstract namespace */
            *supervisor->address.sun_path = '\0';
        supervisor->address_size = offsetof(struct sockaddr_un, sun_path) + strlen(name);
        if (period && (!watched || strtol(watched, NULL, 10) == getpid()))
            supervisor->watchdog_ns = strtoull(period, NULL, 10) * NS_PER_US;
    }
    unsetenv("NOTIFY_SOCKET");
    unsetenv("WATCHDOG_USEC");
    unsetenv("WATCHDOG_PID");
}

/* A message that does not arrive shows as the supervisor's own timeout. */
void cli_supervisor_tell(const struct cli_supervisor *supervisor, const char *state)
{
    if (!supervisor->address_size)
        return;
    KT_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0)
        sendto(fd, state, strlen(state), MSG_DONTWAIT | MSG_NOSIGNAL,
               (const struct sockaddr *)&supervisor->address, supervisor->address_size);
}

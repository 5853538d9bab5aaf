/* Tells systemd, or whatever else speaks its notify protocol, how the agent is. */
#ifndef KT_CLI_SUPERVISOR_H
#define KT_CLI_SUPERVISOR_H

#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

struct cli_supervisor {
    struct sockaddr_un address;
    socklen_t address_size; /* 0 without a supervisor */
    uint64_t watchdog_ns;   /* how soon it wants each sign of life; 0 if it wants none */
};

/* Takes the supervisor's variables out of the environment, so that no child speaks for us. */
void cli_supervisor_find(struct cli_supervisor *supervisor);

/* Sends a line such as READY=1 or WATCHDOG=1. It never blocks. */
void cli_supervisor_tell(const struct cli_supervisor *supervisor, const char *state);

#endif

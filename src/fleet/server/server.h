/*
 * /metrics, /healthz and /livez, on a thread of their own. A page is made in memory before it is
 * sent, so no client ever holds up the agent.
 */
#ifndef KT_FLEET_SERVER_H
#define KT_FLEET_SERVER_H

#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

/* All are called on the server's thread. */
struct kt_pages {
    void (*metrics)(void *context, FILE *out);
    /* The large part of /metrics. It is made once for each edition, and all clients share it. */
    int (*cgroups)(void *context, FILE *out, struct kt_error *err);
    uint64_t (*edition)(void *context);
    bool (*health)(void *context, FILE *out); /* false if unwell */
    bool (*life)(void *context, FILE *out);   /* false if only a restart can help */
    void *context;
};

struct kt_server;

/* `address` is HOST:PORT or [IPV6]:PORT. An empty host is every address, and port 0 any port. */
int kt_server_start(const char *address, const struct kt_pages *pages, struct kt_server **server,
                    struct kt_error *err);
void kt_server_free(struct kt_server *server);

/* Where it listens, in the same form. */
const char *kt_server_address(const struct kt_server *server);

#endif

/*
 * The server's open connections. A full server never turns a newcomer away: it hangs up on one of
 * the others, so clients that are slow, or silent, cannot shut anyone out. All of this runs on the
 * server's thread.
 */
#ifndef KT_FLEET_CLIENTS_H
#define KT_FLEET_CLIENTS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#define KT_MAX_CLIENTS 64
/* A connection that was hung up on keeps its slot until the server notices. */
#define KT_CLIENT_SLOTS (2 * KT_MAX_CLIENTS)

struct kt_client {
    uint64_t number; /* counts up from 1; 0 for a free slot */
    int fd;          /* borrowed; -1 once it has been hung up on */
    struct in6_addr address;
    bool is_answered; /* it has sent a whole request, and is reading the answer */
    const void *page; /* the shared page that it is reading, or NULL */
};

/* A zeroed one is empty. */
struct kt_clients {
    struct kt_client slots[KT_CLIENT_SLOTS];
    uint64_t last_number;
};

/* Returns the new client's slot, which the caller zeroes when it closes; NULL if none is free. */
struct kt_client *kt_clients_add(struct kt_clients *clients, int fd, const struct sockaddr *peer);

/* Hangs up on all that are reading the page. */
void kt_clients_drop_readers(struct kt_clients *clients, const void *page);

#endif

/*
 * The reader's program, which the library carries inside itself and runs as its children. See
 * collect/read/protocol.h for what it is asked. Nothing in this folder is linked into the library.
 */
#ifndef KT_COLLECT_READER_SERVE_H
#define KT_COLLECT_READER_SERVE_H

#include "collect/read/protocol.h"

/* A request as it was received. Its descriptors are closed after it has been served. */
struct kt_received {
    struct kt_request request;
    uint64_t body[KT_PACKET_BYTES / 8]; /* followed by a NUL */
    size_t size;                        /* of the body */
    int fds[KT_PACKET_DESCRIPTORS];
};

/* Waits for the next request on standard input. False when the other side has gone. */
bool kt_serve_next(struct kt_received *received);

/* `fds` may be NULL. */
void kt_serve_reply(enum kt_reply_status status, const void *body, size_t size,
                    const int fds[KT_PACKET_DESCRIPTORS]);
void kt_serve_failure(const char *why);

/* Each serves requests until there are no more. `fds` came with the setup. */
void kt_serve_as_opener(const struct kt_reader_setup *setup, const int fds[KT_PACKET_DESCRIPTORS]);
void kt_serve_as_parser(const struct kt_reader_setup *given, const int fds[KT_PACKET_DESCRIPTORS]);

/* What the allocator has handed out, and whether it has failed since that was last cleared. */
extern volatile struct kt_heap {
    size_t bytes;
    bool failed;
} kt_heap;

/* Gives up the capabilities, and all system calls but those that work on open descriptors. */
bool kt_serve_confine(void);

#endif

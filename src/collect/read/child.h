/* Starts and ends readers. The program that they run is carried inside the library. */
#ifndef KT_COLLECT_READ_CHILD_H
#define KT_COLLECT_READ_CHILD_H

#include "base/error.h"
#include "collect/read/protocol.h"

/* A zeroed one is no process. */
struct kt_child {
    pid_t pid;
    int pidfd;
    int socket; /* ours; it never blocks */
    bool is_parser;
};

/*
 * Returns a descriptor of the program, or -1. Call it on the thread that starts the children, which
 * must outlive them: it lets that thread's children inherit the capabilities that open files.
 */
int kt_child_program(struct kt_error *err);

/* Starts a child, and sends it its first request. */
int kt_child_start(struct kt_child *child, int program, enum kt_request_kind kind,
                   const struct kt_reader_setup *setup, const int fds[KT_PACKET_DESCRIPTORS],
                   struct kt_error *err);

/* Lets the child have `bytes` of memory from now on, and `most` at any later time. */
void kt_child_limit(const struct kt_child *child, uint64_t bytes, uint64_t most);

/* Each is 0 for no process. */
uint64_t kt_child_cpu_ns(const struct kt_child *child);
uint64_t kt_child_bytes(const struct kt_child *child);

/* Whether it is on a CPU or waiting for one, rather than for anything else. */
bool kt_child_is_runnable(const struct kt_child *child);

/* Kills it, and takes its memory at once: it may be stuck in a file system, and unable to die. */
void kt_child_kill(struct kt_child *child);

/* After that: true, and the child is zeroed, once it has died. It waits at most `wait_ms`. */
bool kt_child_reap(struct kt_child *child, int wait_ms);

#endif

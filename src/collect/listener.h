/* A thread that reads a BPF ring buffer whenever a record asks for a wake-up. */
#ifndef KT_COLLECT_LISTENER_H
#define KT_COLLECT_LISTENER_H

#include "collect/loader.h"

struct kt_listener;

/* `take` is called for one record at a time, and must return 0. The map must outlive the thread. */
int kt_listener_open(const struct bpf_map *ring, ring_buffer_sample_fn take, void *context,
                     struct kt_listener **listener, struct kt_error *err);
void kt_listener_free(struct kt_listener *listener);

/* Takes all that is in the ring now, on the caller's thread. */
void kt_listener_catch_up(struct kt_listener *listener);

#endif

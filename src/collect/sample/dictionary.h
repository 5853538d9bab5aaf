/*
 * What the hashes in a row's key stand for: contexts and stacks, as the kernel announced them. Any
 * thread may add; only the one that drains may look up and sweep.
 */
#ifndef KT_COLLECT_SAMPLE_DICTIONARY_H
#define KT_COLLECT_SAMPLE_DICTIONARY_H

#include <pthread.h>

#include "base/map.h"
#include "sample_format.h"

struct kt_known_stack {
    uint32_t depth;
    enum kt_walk_end end;
    uint64_t frames[KT_MAX_FRAMES]; /* innermost first */
};

/* A zeroed one is empty. */
struct kt_dictionary {
    pthread_mutex_t lock;
    struct kt_map entries;
    size_t bytes;
    size_t limit;   /* of the bytes; 0 for none */
    bool failed;    /* it has lacked the memory for an entry */
    uint64_t epoch; /* the kernel's current one */
};

/* With no memory to keep them, these do nothing, and their rows are counted as lost. */
void kt_dictionary_add_context(struct kt_dictionary *dictionary, const struct kt_context *context);
void kt_dictionary_add_stack(struct kt_dictionary *dictionary, const struct kt_stack *stack);
/* For a whole stack whose id is no hash of its frames. */
void kt_dictionary_add_late_stack(struct kt_dictionary *dictionary, const struct kt_stack *stack);

/* Each is NULL if the id is unknown. A context lasts until the next sweep; a stack is copied. */
const struct kt_context *kt_dictionary_context(struct kt_dictionary *dictionary, uint64_t id);
const struct kt_known_stack *kt_dictionary_stack(struct kt_dictionary *dictionary, uint64_t id,
                                                 struct kt_known_stack *copy);

/* Keeps what a key refers to through the current epoch. */
void kt_dictionary_keep(struct kt_dictionary *dictionary, const struct kt_row_key *key);

bool kt_dictionary_has_failed(struct kt_dictionary *dictionary);
size_t kt_dictionary_bytes(struct kt_dictionary *dictionary);

/* Begins an epoch. The next sweep forgets all that has not been announced or kept since. */
uint64_t kt_dictionary_next_epoch(struct kt_dictionary *dictionary);
void kt_dictionary_sweep(struct kt_dictionary *dictionary);
void kt_dictionary_free(struct kt_dictionary *dictionary);

#endif

/*
 * A digest holds many intervals' profiles in a form that is quick to sum. Reading a day's 8,640
 * files takes many seconds, though they mostly repeat one another's stacks. So each distinct pair
 * of labels and stack gets a number, once, and an interval is just a list of numbers with their
 * values. Addresses and native lines are left out, as flame graphs and tables go by function.
 */
#ifndef KT_FLEET_EXPLORER_DIGEST_H
#define KT_FLEET_EXPLORER_DIGEST_H

#include "profile/merge.h"

/* Ids in `label_sets` and `stacks`. */
struct kt_digest_row {
    uint32_t labels, stack;
};

/* An event as far as it must be the same for values to add up. It has no padding. */
struct kt_digest_event {
    const char *name, *unit;
    uint64_t period;
    uint32_t total, samples, evidence, mixed_rates;
};

/* Declares `name`, an array that an intern table holds, and `name_count`. */
#define KT_DIGEST_LIST(type, name, table, id)                                                      \
    const type *const name = kt_intern_bytes(table, id);                                           \
    const size_t name##_count = kt_intern_size(table, id) / sizeof(type)

/* One interval. */
struct kt_digested {
    struct kt_span span;
    const char *host; /* the digest's own copy of its label; NULL if it has no rows */
    uint32_t events, multiplexing, losses, comments; /* ids in the digest's `lists` */
    struct kt_bytes rows; /* in LEB128: each row's number, then its values */
};

/* A zeroed one is empty. */
struct kt_digest {
    struct kt_profile *frames; /* it has no rows */
    struct kt_intern stacks, labels, label_sets, rows, lists;
    size_t bytes; /* about how much memory it takes, with its intervals */
};

void kt_digest_free(struct kt_digest *digest);

/* The caller frees `interval->rows.data`. */
int kt_digest_add(struct kt_digest *digest, const struct kt_profile *profile,
                  struct kt_digested *interval, struct kt_error *err);

/* Adds the key of each label that some row has. False when memory runs out. */
bool kt_digest_list_keys(const struct kt_digest *digest, struct kt_intern *keys);

#endif

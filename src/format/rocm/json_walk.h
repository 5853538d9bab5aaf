/*
 * Walks a JSON document too big to hold, and gives jansson one small value at a time. Each
 * callback must consume exactly one value, with one of these functions.
 */
#ifndef KT_FORMAT_ROCM_JSON_WALK_H
#define KT_FORMAT_ROCM_JSON_WALK_H

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"
#include "base/vec.h"

/* Set the first three fields and zero the rest; afterwards, free `text`. */
struct kt_json_walk {
    FILE *stream;
    struct kt_error *err;
    uint64_t line, column; /* how far it has read; errors do not include them */
    KT_VEC(char) text;
};

/* `key` is NULL for an array's element. */
typedef int kt_json_step(struct kt_json_walk *walk, const char *key, void *context);

int kt_json_walk_object(struct kt_json_walk *walk, kt_json_step *step, void *context);
int kt_json_walk_array(struct kt_json_walk *walk, kt_json_step *step, void *context);

/* Only checks that strings and brackets end. */
int kt_json_walk_skip(struct kt_json_walk *walk);

/* The caller frees the value. Whole numbers too wide for jansson become strings of digits. */
json_t *kt_json_walk_take(struct kt_json_walk *walk);

/* Fails if anything but white space is left. */
int kt_json_walk_end(struct kt_json_walk *walk);

#endif

/* The profile as JSON, for the page's profile.js and times.js. */
#ifndef KT_FORMAT_FLAME_DATA_H
#define KT_FORMAT_FLAME_DATA_H

#include "format/flame/stacks.h"

/* It holds no '<', so it can stand in a script element. */
int kt_flame_write_data(FILE *out, const struct kt_flame_stacks *stacks, struct kt_error *err);

#endif

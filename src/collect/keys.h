/* The names of the labels that a sampler can give. */
#ifndef KT_COLLECT_KEYS_H
#define KT_COLLECT_KEYS_H

#include "base/error.h"

/* Adds the named key to a set of enum kt_key. An unknown name is a usage error. */
int kt_keys_add(unsigned *keys, const char *name, struct kt_error *err);

#endif

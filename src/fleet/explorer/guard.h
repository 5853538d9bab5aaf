/*
 * Who may ask. The token keeps out other users of this machine. The check of the Host header keeps
 * out a web site that points its own name at this machine, to make a visitor's browser ask for it.
 */
#ifndef KT_FLEET_EXPLORER_GUARD_H
#define KT_FLEET_EXPLORER_GUARD_H

#include <stddef.h>

#include "base/error.h"

#define KT_TOKEN_SIZE 129

/* It borrows the names. */
struct kt_guard {
    char token[KT_TOKEN_SIZE];
    bool is_local;            /* the server listens on loopback alone */
    const char *const *names; /* further hosts that requests may name */
    size_t name_count;
};

/* Takes the token from a file, or makes a random one if `path` is NULL. */
int kt_guard_set_token(struct kt_guard *guard, const char *path, struct kt_error *err);

/* Both take NULL for a request that has none. */
bool kt_guard_admits_token(const struct kt_guard *guard, const char *token);
bool kt_guard_admits_host(const struct kt_guard *guard, const char *header);

/* Whether "HOST" or "HOST:PORT" is a loopback address, or localhost. */
bool kt_host_is_loopback(const char *header);

#endif

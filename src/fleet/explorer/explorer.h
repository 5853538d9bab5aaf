/* The explorer: a web server that shows recorded usage and profiles, and changes nothing. */
#ifndef KT_FLEET_EXPLORER_H
#define KT_FLEET_EXPLORER_H

#include <stdint.h>

#include "metric/price.h"

/* All pointers are borrowed for the explorer's life. */
struct kt_explorer_options {
    const char *const *stores;
    size_t store_count;
    const char *clickhouse; /* instead of stores */
    const struct kt_prices *prices;
    const char *listen;
    const char *token_file;   /* NULL for a random token */
    const char *const *hosts; /* names by which it may be asked for, beside its addresses */
    size_t host_count;
    uint64_t max_bytes;  /* of a query's process. A quarter of it may hold the stores' digest */
    uint64_t timeout_ns; /* of a query */
};

struct kt_explorer;

/* Listens, once it has found that the data can be read. The process must have no other thread. */
int kt_explorer_open(const struct kt_explorer_options *options, struct kt_explorer **explorer,
                     struct kt_error *err);
void kt_explorer_free(struct kt_explorer *explorer);

/* As ADDR:PORT. */
const char *kt_explorer_address(const struct kt_explorer *explorer);
const char *kt_explorer_token(const struct kt_explorer *explorer);
bool kt_explorer_is_local(const struct kt_explorer *explorer);

/* Serves, and returns only if it fails. It takes SIGCHLD for itself. */
int kt_explorer_run(struct kt_explorer *explorer, struct kt_error *err);

#endif

/* Asks for the level of memory at a drain, and makes it add up to what the cgroups really hold. */
#ifndef KT_COLLECT_SAMPLE_HOLDINGS_H
#define KT_COLLECT_SAMPLE_HOLDINGS_H

#include "collect/sample/heap.h"
#include "collect/sample/tally.h"

/* A zeroed one may be closed, and does nothing. */
struct kt_holdings {
    const struct kt_sample_plan *plan; /* NULL without --memory and --heap */
    const struct kt_sample_program *program;
    struct kt_scope *scope;
    struct kt_heap_probes heap;
    struct kt_map earlier; /* by cgroup id: the bytes that it had when the run began, plus one */
    bool has_level;        /* the drain at hand does */
    uint64_t skipped;      /* runs of the program on allocations, as last reported */
};

int kt_holdings_open(struct kt_holdings *holdings, const struct kt_sample_plan *plan,
                     const struct kt_sample_program *program, struct kt_scope *scope,
                     struct kt_error *err);
void kt_holdings_close(struct kt_holdings *holdings);

/* Before the rows are taken. One profile gets the level at its last drain; any other, at each. */
int kt_holdings_review(struct kt_holdings *holdings, bool last, struct kt_error *err);

/* After they have been added: adds what each cgroup holds beyond them. */
int kt_holdings_reconcile(struct kt_holdings *holdings, struct kt_tally *tally,
                          struct kt_error *err);

/* Keeps the stacks of the holdings through a sweep. */
int kt_holdings_keep(const struct kt_holdings *holdings, struct kt_tally *tally,
                     struct kt_error *err);

#endif

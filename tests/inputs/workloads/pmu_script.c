/*
 * Takes known numbers of page faults, which fake_pmu.c turns into the samples of a hardware event.
 * Before each it writes what the CPU would have recorded, for build/workloads/ktally_stand_in.
 *
 *   accesses [FACTOR]   loads and stores with known latencies; the far ones wait FACTOR times as
 * long branches            100 samples with the same known records flood               100 samples
 * of 64 records, all different nodes               300 pages from node 0, and 200 from node 1
 */
#include <err.h>
#include <linux/mempolicy.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pmu_script.h"

#define PAGE 4096L
#define APART __attribute__((noinline, used))
#define HIT(op, level) (PERF_MEM_S(OP, op) | PERF_MEM_S(LVL, HIT) | PERF_MEM_S(LVLNUM, level))

static volatile struct pmu_script *script;
static struct perf_branch_entry *records;
#define TABLE(name, pages) static volatile char name[(pages)*PAGE] __attribute__((aligned(PAGE)))
TABLE(near_table, 200);
TABLE(far_table, 100);
TABLE(written_table, 40);

/* Code is faulted in too, so the script holds only while the page is touched. */
static inline __attribute__((always_inline)) void touch(volatile char *page, struct pmu_script with)
{
    *script = with;
    *page = 1;
    *script = (struct pmu_script){0};
}

/* The upper parts are the instruction's latencies, which are no part of the wait for memory. */
static __u64 weight_of(long cycles)
{
    return (union perf_sample_weight){.var1_dw = cycles, .var2_w = 777, .var3_w = 888}.full;
}

APART static void near_loads(void)
{
    for (long i = 0; i < 200; i++)
        touch(near_table + i * PAGE, i < 150
                                         ? (struct pmu_script){weight_of(4), HIT(LOAD, L1), 0}
                                         : (struct pmu_script){weight_of(16), HIT(LOAD, L2), 0});
}

APART static void far_loads(long factor)
{
    const __u64 remote = HIT(LOAD, RAM) | PERF_MEM_S(REMOTE, REMOTE);
    const __u64 contended = HIT(LOAD, L3) | PERF_MEM_S(SNOOP, HITM);

    for (long i = 0; i < 100; i++)
        touch(far_table + i * PAGE,
              i < 60 ? (struct pmu_script){weight_of(400 * factor), remote, 0}
                     : (struct pmu_script){weight_of(150 * factor), contended, 0});
}

APART static void stores(void)
{
    for (long i = 0; i < 40; i++)
        touch(written_table + i * PAGE, (struct pmu_script){weight_of(0), HIT(STORE, L1), 0});
}

/* An address in the line that calls it. */
APART static __u64 here(void)
{
    __asm__ volatile("");
    return (__u64)__builtin_return_address(0) - 1;
}

static __u64 chooser(void), helper(void), target(void), nested(void);

APART static void branches(void)
{
    const struct perf_branch_entry known[] = {
        {chooser(), target(), .predicted = 1, .cycles = 9, .type = PERF_BR_COND},
        {chooser(), target(), .predicted = 1, .spec = PERF_BR_SPEC_CORRECT_PATH},
        {chooser(), target(), .predicted = 1, .spec = PERF_BR_NON_SPEC_CORRECT_PATH},
        {chooser(), target(), .mispred = 1},
        {chooser(), target(), .mispred = 1, .spec = PERF_BR_SPEC_WRONG_PATH},
        {target(), nested(), .mispred = 1},
        {target(), nested(), .mispred = 1},
        {nested(), (__u64)getppid, .cycles = 1},
        {-PAGE, chooser(), .predicted = 1},
        {helper(), PAGE, .predicted = 1},
    };

    memcpy(records, known, sizeof(known));
    for (long i = 0; i < 100; i++)
        touch(far_table + i * PAGE,
              (struct pmu_script){.branch_count = sizeof(known) / sizeof(*known)});
}

APART static void flood(void)
{
    for (long i = 0; i < 100; i++) {
        for (long j = 0; j < 64; j++)
            records[j] = (struct perf_branch_entry){(__u64)near_loads + i, (__u64)far_loads + j,
                                                    .mispred = j < 16, .predicted = j >= 16};
        touch(far_table + i * PAGE, (struct pmu_script){.branch_count = 64});
    }
}

static inline __attribute__((always_inline)) void fill_from(unsigned node, long pages)
{
    const unsigned long mask = 1UL << node;
    char *bytes =
        mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (bytes == MAP_FAILED || madvise(bytes, pages * PAGE, MADV_NOHUGEPAGE) ||
        syscall(SYS_mbind, bytes, pages * PAGE, MPOL_BIND, &mask, 8 * sizeof(mask), 0))
        err(1, "cannot take memory from node %u", node);
    for (long i = 0; i < pages; i++)
        touch(bytes + i * PAGE, (struct pmu_script){0});
}

APART static void on_first_node(void)
{
    fill_from(0, 300);
}

APART static void on_second_node(void)
{
    fill_from(1, 200);
}

int main(int argc, char **argv)
{
    const char *scene = argc > 1 ? argv[1] : "";

    script = mmap(PMU_SCRIPT, PAGE, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_POPULATE, -1, 0);
    if (script != PMU_SCRIPT)
        err(1, "cannot map the script");
    records = (struct perf_branch_entry *)(PMU_SCRIPT + 1);
    if (!strcmp(scene, "accesses")) {
        near_loads();
        far_loads(argc > 2 ? strtol(argv[2], NULL, 10) : 1);
        stores();
    } else if (!strcmp(scene, "branches")) {
        branches();
    } else if (!strcmp(scene, "flood")) {
        flood();
    } else if (!strcmp(scene, "nodes")) {
        on_first_node();
        on_second_node();
    } else {
        errx(2, "no scene is called '%s'", scene);
    }
    return 0;
}

/* The tests know these lines. */
// clang-format off
#line 1001
APART static __u64 chooser(void) { return here(); }
APART static __u64 target(void) { return here(); }
APART static __u64 helper(void) { return here(); }
static inline __attribute__((always_inline)) __u64 inner(void) { return here(); }
APART static __u64 nested(void) { return inner(); }

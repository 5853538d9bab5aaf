/*
 * The ranges must hold on every sound CPU, so each is as wide as vendors' definitions differ, and
 * no wider. Hardware events leave out the kernel where they can, and each trial needs one counter,
 * or two, so that an NMI watchdog's leaves room.
 */
#include "cli/doctor/trials.h"

#include "base/util.h"

#define WITHIN(percent, value)                                                                     \
    .low = (value) * (1 - (percent) / 100.0), .expected = (value),                                 \
    .high = (value) * (1 + (percent) / 100.0)

/* Under 3,000 samples a second, which the kernel seldom throttles. AMD's IBS counts in 16s. */
#define HARDWARE_PERIOD (16 * 125003ULL)
#define PRECISE "precise sampling (Intel's PEBS, AMD's IBS)"

const struct cli_trial cli_trials[] = {
    {"cpu-time", "nanoseconds that a bill charges, against the scheduler's", .workload = cli_spin,
     .size = 200, .basis = CLI_BASIS_CPU_TIME, WITHIN(1, 1)},
    {"task-clock", "nanoseconds, against CPU time", "the task clock", "task-clock", cli_spin, 200,
     .basis = CLI_BASIS_CLOCK, WITHIN(3, 1)},
    {"page-faults", "one for each new page", "software events", "page-faults", cli_touch_pages,
     4000, WITHIN(0.5, 1)},
    /* The child cannot count those of its own start and exit. */
    {"context-switches", "short sleeps, against the scheduler's count", "software events",
     "context-switches", cli_nap, 200, .basis = CLI_BASIS_SWITCHES, .low = 1, .expected = 1,
     .high = 1.05},
    {"watchpoint", "one for each write to a word", "watchpoints", "/8:w", cli_write_word, 2000,
     WITHIN(0, 1), .watches = true},
    {"sampled-clock", "nanoseconds in whole stacks, against CPU time", "the CPU clock", "cpu-clock",
     cli_spin, 400, .period = KT_NS_PER_MS, .basis = CLI_BASIS_CLOCK, WITHIN(5, 1)},
    {"sampled-faults", "whole stacks that end at the instruction that faults", "software events",
     "page-faults", cli_touch_pages, 400, .period = 1, .low = 1, .expected = 1, .high = 1.01,
     .at_spot = true},
    {"sampled-watchpoint", "a whole stack for each write to a word", "watchpoints", "/8:w",
     cli_write_word, 400, .period = 1, WITHIN(0, 1), .watches = true},

    /* x86 counts an interrupt as one more instruction, and one more branch. */
    {"instructions", "a loop of four instructions", "a counter of instructions", "instructions:u",
     cli_spin, 100, WITHIN(0.5, CLI_SPIN_INSTRUCTIONS), .hardware = true},
    /* No more than a floor is known: a small core, or a busy sibling thread, takes longer. */
    {"cycles", "that loop, which takes two cycles or more", "a counter of cycles", "cycles:u",
     cli_spin, 100, .low = 0.97 * CLI_SPIN_LEAST_CYCLES, .expected = CLI_SPIN_LEAST_CYCLES,
     .high = 8 * CLI_SPIN_LEAST_CYCLES, .hardware = true},
    {"branches", "that loop, which has one branch", "a counter of branches", "branches:u", cli_spin,
     100, WITHIN(1, 1), .hardware = true},
    /* Arm also counts the misses on a path that was itself a wrong guess. */
    {"branch-misses", "half of the branches that a coin decides", "a counter of missed branches",
     "branch-misses:u", cli_toss_coins, 5000000, .low = 0.4, .expected = 0.5, .high = 1.25,
     .hardware = true},
    {"branch-hits", "next to no misses in a steady loop", "a counter of missed branches",
     "branch-misses:u", cli_spin, 100, .high = 0.01, .hardware = true},
    /* A prefetcher may bring the line first, or its neighbour too; and the flush may count. */
    {"cache-misses", "one for each load of a flushed line", "a counter of cache misses",
     "cache-misses:u", cli_load_flushed, 200000, .low = 0.5, .expected = 1, .high = 3.5,
     .hardware = true},
    {"cache-hits", "next to no misses for a line that stays", "a counter of cache misses",
     "cache-misses:u", cli_load_cached, 20000000, .high = 0.01, .hardware = true},
    /* The loop's speed varies between turns, with the clock rate and a sibling thread. */
    {"multiplexing", "the mean of scaled counts of instructions that take turns",
     "a counter of instructions", "instructions:u", cli_spin, 1000,
     WITHIN(10, CLI_SPIN_INSTRUCTIONS), .hardware = true, .multiplexes = true},
    {"sampled-cycles", "cycles in whole stacks, against their count",
     "a counter of cycles that interrupts", "cycles:u", cli_spin, 500, HARDWARE_PERIOD,
     .basis = CLI_BASIS_COUNT, WITHIN(5, 1), .hardware = true},
    /* IBS cannot leave out the kernel, and gives no sample if the operation it chose is undone. */
    {"precise-cycles", "the same with precise samples", PRECISE, "cycles:pp", cli_spin, 500,
     HARDWARE_PERIOD, .basis = CLI_BASIS_COUNT, .low = 0.75, .expected = 1, .high = 1.1,
     .hardware = true, .precise = true},
    {"precise-branches", "whole stacks that end at the loop's branch",
     "precise sampling of branches (Intel's PEBS)", "branches:upp", cli_spin, 500, HARDWARE_PERIOD,
     WITHIN(10, 1), .hardware = true, .precise = true, .at_spot = true},
};

const size_t cli_trial_count = KT_COUNT_OF(cli_trials);

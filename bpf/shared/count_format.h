/* What the counter's kernel side and its loader share. */
#ifndef KT_SHARED_COUNT_FORMAT_H
#define KT_SHARED_COUNT_FORMAT_H

#ifndef __bpf__
#include <linux/types.h>
#endif

#define COUNT_MAX_SLOTS 512 /* a slot is one event that is read from a counter */
#define COUNT_VERDICTS 64
#define COUNT_SEATS 64
#define COUNT_AGAIN 1 /* a program that user space ran has interrupted another of these */

struct count_settings {
    __u32 slots;
    __u32 cpu_count; /* possible ones */
    __u32 seats;     /* COUNT_SEATS, or 0 */
    __u8 by_cgroup, by_pid, by_tid, by_comm, by_cpu;
    __u8 split_modes;  /* user_time or system_time is wanted */
    __u8 reads_timing; /* the kernel has bpf_perf_event_read_value */
    /* The census has the CPU times, and these programs only events that may be estimated. */
    __u8 only_estimates;
};

enum count_owner {
    COUNT_NOBODY, /* outside the scope */
    COUNT_TASKS,
    COUNT_IDLE,
};

union count_comm {
    char text[16];
    __u64 words[2];
};

/* What the settings do not ask for is zero. */
struct count_key {
    __u64 cgroup;
    __u64 started;
    union count_comm comm;
    __u32 pid, tid;
    __u32 cpu;
    __u32 owner;
};

struct count_times {
    __u64 run_ns;             /* by the scheduler's clock, which leaves out steal time */
    __u64 user_ns, system_ns; /* sampled at ticks, so only their proportion counts */
};

/* The two times are kept as shortfalls from the row's wall time, since those are usually zero. */
struct count_sum {
    __u64 value;
    __u64 off_ns;    /* enabled, but not on the PMU */
    __u64 absent_ns; /* on a CPU whose PMU has no such event */
};

struct count_row {
    __u64 wall_ns;
    __u64 switches;
    struct count_times times;
    struct count_sum sums[];
};

/*
 * Where rows differ only by cgroup, each CPU has some of its own in each generation, which it finds
 * without a hash map and adds to without atomics. The first owner to need a seat keeps it until the
 * drain. The seat's row follows this.
 */
struct count_seat {
    __u64 cgroup;
    __u64 owner; /* COUNT_NOBODY while it is free */
};

/* Rows that live outside the hash maps. */
enum count_spare {
    COUNT_SPARE_LOST = 0, /* plus the generation */
    COUNT_SPARE_ZERO = 2,
    COUNT_SPARES,
};

enum count_mode {
    COUNT_CLOSED, /* the CPU is new, and user space has not opened the event yet */
    COUNT_TIMED,
    COUNT_UNTIMED, /* it needs no hardware counter, so it always runs */
    COUNT_ABSENT,
    COUNT_UNSUPPORTED,
};

/* One slot on one CPU, as it was last read. */
struct count_baseline {
    __u64 value, enabled, running;
    __u32 mode;
    __u32 estimated; /* it is not read while the CPU rests */
};

enum count_turn {
    COUNT_ON,
    COUNT_RESTING,
    COUNT_WAKING, /* for one reading, which only moves the estimated slots' baselines */
};

/* What can be told about a task without a look-up. While it is the same, so is the key. */
struct count_likeness {
    __u64 cgroups;
    union count_comm comm;
    __u32 id, exec_count;
};

struct count_cpu {
    __u64 task; /* the running one, as an address; 0 until a program has seen this CPU */
    struct count_likeness likeness;
    struct count_times marks;   /* the running task's totals at the last look */
    struct count_times pending; /* not yet charged to the owner */
    __u64 switches;             /* likewise */
    struct count_key owner;
    __u64 settled_ns, flushed_ns;
    __s64 unclaimed_ns; /* wall time that no task was charged for */
    __u64 idle_ns;      /* what the last flush made of that */
    __u64 failed_reads;
    __u64 unseen;  /* with only_estimates: spans that were left out, as a switch went unseen */
    __u64 busy_ns; /* in count_switch, estimated by timing some of its runs */
    __u32 hotplugs, opened_at_hotplugs; /* the events are alive while these are equal */
    __u32 generation;
    __u8 untimed; /* runs since the last that was timed */
    __u8 turn;
    __u8 went_down;
    __u8 joined_running; /* the owner entered the scope in mid-run */
    volatile __u8 busy;
    __u8 stale; /* another CPU has moved or renamed the running task */
    __u64
        verdicts[COUNT_VERDICTS]; /* a cgroup's id, and in the lowest bit whether it is measured */
} __attribute__((aligned(64)));

#endif

/*
 * What the kernel side knows of each measured thread under --off-cpu, and how user space steers it.
 * sample/waits.h tells how it is used.
 */
#ifndef KT_SHARED_WAIT_FORMAT_H
#define KT_SHARED_WAIT_FORMAT_H

#include "row_format.h"

/* Where waits are sampled, their clock stands still between ticks that are this far apart. */
#define KT_WAIT_TICK_NS (1ULL << 22)
#define KT_WAIT_DEBTS 4096

/* The values of a row of waits, in nanoseconds. */
enum kt_wait_part {
    KT_WAIT_ASLEEP,
    KT_WAIT_QUEUED,
    KT_WAIT_THROTTLED,
    KT_WAIT_ON_CPU, /* only under KT_WAIT_RUNNING */
    KT_WAIT_PART_COUNT,
};

/* In the leaf of a row of waits that has neither half of a stack. */
enum kt_wait_marker {
    KT_WAIT_STARTING = 1, /* a new thread has not run yet */
    KT_WAIT_RUNNING,      /* a thread was on its CPU, but no sample ever fell there */
};

/* In place of a cgroup: the CPU had nothing to run. */
#define KT_BEHIND_IDLE (~0ULL)

enum kt_thread_state {
    KT_THREAD_RUNNING,
    KT_THREAD_ASLEEP,
    KT_THREAD_RUNNABLE,
};

struct kt_thread {
    __u64 since_ns;     /* its time is accounted for up to here */
    __u64 asleep_ns;    /* of a sleep that is over, until the thread runs */
    __u64 unsampled_ns; /* on a CPU, and not yet given to a sample */
    __u64 ran_ns;       /* its CPU time by the kernel's count, when it last left or arrived */
    __u64 queue;        /* the address of its cgroup's queue on `cpu` */
    __u64 throttled_ns; /* how long that queue had been throttled in all, at `since_ns` */
    __u64 tenant;
    __u32 cpu;
    __u16 returns; /* counts its arrivals */
    __u8 state;    /* enum kt_thread_state */
    __u8 on_disk;
    __u8 provisional; /* `wait` has only a kernel stack, and serves for one flush */
    /* Each has a context of 0 if it is not known. */
    struct kt_row_key wait;   /* where it left its CPU */
    struct kt_row_key waker;  /* who ended its sleep */
    struct kt_row_key sample; /* where it was last seen running */
};

/* A task whose user stack is wanted while it is off its CPU. The first three are kernel addresses.
 */
struct kt_blocked_task {
    __u64 task, mm, registers;
    __u64 thread_pointer;
    __u64 process;
    __u64 returns;
    __u32 tid;         /* as the kernel numbers it */
    __u32 visible_tid; /* as ktally's pid namespace does; 0 if that cannot see it */
};

/* Waits that are sampled at a pace of their own, so that idle pools leave room for the others. */
enum kt_wait_class {
    KT_WAIT_CLASS_RUNNABLE,
    KT_WAIT_CLASS_SHORT_SLEEP,
    KT_WAIT_CLASS_LONG_SLEEP,
    KT_WAIT_CLASS_COUNT,
};

struct kt_wait_control {
    __u64 following;
    __u64 until_ns;        /* no later time is charged; all ones until an exact run is over */
    __u64 clock_offset_ns; /* from the scheduler's clock to the monotonic one */
    __u64 least_age_ns;    /* of the waits that find_blocked is to list */
    __s64 most_listed;     /* it counts this down */
    __u64 gap_ns;          /* wanted between two sampled waits of one class */
    /* Sampled waits can be followed in turns, with no program at switches in between. */
    __u64 scale; /* of all that is charged: 1, or the length of a round over that of its turn */
    __u64 turn_begins, turn_ends; /* what the next run of find_blocked is for, if either */
    __u64 turn_ns;                /* when the latest turn began, or 0 */
    struct kt_wait_pace {
        __u64 quantum_ns; /* that one sampled wait stands for */
        __u64 adjusted_ns;
        __u64 heaviest_ns; /* the most that a sample has stood for; user space takes it */
    } paces[KT_WAIT_CLASS_COUNT];
};

#endif

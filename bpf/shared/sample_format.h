/*
 * What the sampler's kernel side and its loader share. Samples are summed in rows. A row's key
 * holds hashes, and what each hash stands for is announced once, through a ring buffer.
 */
#ifndef KT_SHARED_SAMPLE_FORMAT_H
#define KT_SHARED_SAMPLE_FORMAT_H

#include "access_format.h"
#include "branch_format.h"
#include "holding_format.h"
#include "wait_format.h"

#define KT_MAX_SAMPLED_EVENTS 32
/* Rows that no perf event feeds have these in place of an event's index. */
#define KT_OFF_CPU_EVENT KT_MAX_SAMPLED_EVENTS
#define KT_PAGES_EVENT (KT_OFF_CPU_EVENT + 1)
#define KT_HEAP_EVENT (KT_OFF_CPU_EVENT + 2)
#define KT_BRANCH_EVENT (KT_OFF_CPU_EVENT + 3)
#define KT_EVENT_KINDS (KT_OFF_CPU_EVENT + 4)
#define KT_MAX_GROUP_READS 14
#define KT_MAX_KERNEL_FRAMES 127
#define KT_MAX_LATE_MAPPINGS 48
#define KT_STACK_PAGE 4096
#define KT_PATH_BYTES 4096
#define KT_MAX_SLOTS_PER_CPU 6
#define KT_MAX_FOREIGN_RANGES 4096
/* A piece of the pool of unwind tables. It ends with a copy of the next one's first window. */
#define KT_CHUNK_WORDS (1U << 18)
#define KT_CHUNK_BYTES (4ULL * (KT_CHUNK_WORDS + KT_UNWIND_WINDOW_WORDS))
#define KT_KERNEL_NAME_BYTES 640
#define KT_SAMPLE_SETTINGS_SECTION ".rodata.sample"

/* Scratch slots for the programs that user space runs itself, after those of the CPUs. */
enum kt_spare_slot {
    KT_SLOT_IDENTIFY,
    KT_SLOT_BLOCKED,
    KT_SPARE_SLOT_COUNT,
};

enum kt_unwind_mode {
    KT_UNWIND_TABLES,
    KT_UNWIND_FRAME_POINTERS,
    KT_UNWIND_IN_KERNEL, /* frame pointers, followed by the kernel's own code */
};

struct kt_sampled_event {
    __u64 period;      /* for tracepoints, whose programs run at every hit, and for clocks */
    __u64 gain_ns;     /* by which a clock's timer comes sooner than that; see sample/beat.h */
    __u8 read_count;   /* the events after this one that are read at its samples */
    __u8 data_address; /* the event has one, and it is wanted */
    __u8 paced;        /* it has a frequency, so no program can make it come more often */
    __u8 precise;      /* it reports another instruction than the one that it interrupted */
    __u8 source;       /* it has a latency and a data source, and they are wanted */
    __u8 node;         /* the same for a physical address */
    __u8 branches;     /* and for branch records */
};

/* Which tasks of the scope are measured. Only the sampler's own object has it. */
struct kt_sample_filter {
    __u8 by_user, by_cpu;
    __u8 tid_count;
    __u32 uid;
    __u32 tids[32];
    __u64 cpus[64];
};

/* Constant once the programs are loaded. */
struct kt_sample_settings {
    __u64 seed; /* of functions' ids, so that no program can choose another's */
    __u32 unwind_mode;
    __u32 pool_words;
    __u32 seen_mask;
    __u32 key_words, value_words; /* that are in use, from the start of a row's key and values */
    __u32 row_words;              /* a hash of the key, or 0 if it is free; those; padding */
    __u32 row_slots, most_rows;   /* of a generation */
    __u32 bell_rows;              /* so many make user space take them early; 0 for never */
    __u32 event_count;
    __u32 read_count;               /* the most that any event has */
    __u32 wall_event;               /* with weighs_clock: the first CPU clock */
    __u32 page_period, heap_period; /* the bytes that a sample stands for; 0 if there are none */
    __u32 cpu_count;                /* possible CPUs */
    __u32 slots_per_cpu;            /* samples that can be under way on one CPU at once */
    __u32 late_ring_bytes; /* stack bytes are sent only while the ring is emptier than this */
    __u32 wake_ring_bytes;
    __u8 precise; /* some event is */
    __u8 by_tid, by_cpu, by_data, off_cpu;
    __u8 by_source, by_node; /* see sample/accesses.h */
    __u8 branches;           /* see sample/branches.h */
    __u8 timed;              /* rows are kept apart by their slices of time */
    __u8 samples_waits;      /* see sample/wait_sampled.h */
    __u8 no_wait_stacks;     /* sampled waits get no user frames */
    __u8 holds;              /* pages or heap blocks are sampled */
    __u8 keeps_exits;        /* what any process holds as it ends is kept, not only a killed one */
    __u8 weighs_clock;       /* see sample/waits.h */
    __u8 by_tenant;          /* each tenant is held to its share; see sample/shares.h */
    struct kt_sampled_event events[KT_MAX_SAMPLED_EVENTS];
};

/* A context's id ends in its event, so that a row's unit is known even if its context is not. */
#define KT_CONTEXT_EVENT_MASK 63ULL

WALK_INLINE __u64 kt_context_id(__u64 hash, __u64 event)
{
    return (walk_mix(hash, event) & ~KT_CONTEXT_EVENT_MASK) | event;
}

/*
 * A row holds the first settings.value_words of these, or those of waits, of memory or of branches.
 * Those of enum kt_access_value follow the settings.read_count reads.
 */
enum kt_row_value {
    KT_VALUE_SAMPLES,
    KT_VALUE_TOTAL,
    KT_VALUE_READS,
    KT_VALUE_COUNT = KT_VALUE_READS + KT_MAX_GROUP_READS,
};

/* Why a later walk of a blocked task may get further. */
enum kt_unsettled {
    KT_AWAITS_FILE = 1, /* one that the stack points into is not open, and may never be */
    KT_AWAITS_TABLE = 2,
};

/* Whole pages of a blocked task's memory. */
struct kt_foreign_range {
    __u64 start, end;
};

enum kt_drop {
    KT_DROP_ROWS_FULL,
    KT_DROP_RING_FULL,
    KT_DROP_WAITS_FULL,
    KT_DROP_FAILED_READ,
    KT_DROP_NESTED,
    KT_DROP_OVER_SHARE,
    KT_DROP_MISSED_SWITCH,
    KT_DROP_MISSED_ALLOCATION,
    KT_DROP_UNTRACKED_BYTES,
    KT_DROP_HEAP_UNFOLLOWED,
    KT_DROP_HEAP_UNSEEN,
    KT_DROP_BRANCH_ROWS_FULL,
    KT_DROP_BRANCH_RING_FULL,
    KT_DROP_WRONG_PATH,
    KT_DROP_NO_BRANCHES,
    KT_DROP_COUNT,
};

/* Entering or leaving one system call, as a number that is not 0 for any real call. */
#define KT_SYSCALL(number, leaving) (2 * ((number) + 1) + (leaving))
#define KT_SYSCALL_IS_LEAVING(call) ((call)&1)

#define KT_SHARE_SLOTS 1024

enum kt_share_part {
    KT_SHARE_ROWS,
    KT_SHARE_ANNOUNCEMENTS,
    KT_SHARE_PART_COUNT,
};

/* What the tenants have used, by a hash of each. User space clears `parts` at each drain. */
struct kt_share_counts {
    __u32 limits[KT_SHARE_PART_COUNT];
    __u32 salt;
    struct kt_share_use {
        __u32 total;
        __u32 by_slot[KT_SHARE_SLOTS];
    } parts[KT_SHARE_PART_COUNT];
    __s32 most_waits; /* threads that one tenant may have followed */
    __s32 waits[KT_SHARE_SLOTS];
};

/* Shared variables. The counts only grow. */
struct kt_sample_control {
    __u64 epochs[2];     /* for each generation; a new value has everything announced again */
    __u64 files_version; /* a new value empties the caches of mappings */
    __u64 flips;         /* of the gate */
    __u64 stopped;
    __u64 thinning; /* above 1, one sample is taken in so many, and stands for them all */
    __u64 began_ns; /* all ones until the run begins */
    struct kt_wait_control waits;
    struct kt_blocked_task blocked; /* the question for walk_blocked; then its answers */
    struct kt_foreign_range missed; /* pages that the walk needs, or zeros */
    __u64 unsettled;                /* a set of enum kt_unsettled */
    __u64 moved_pages;              /* the holdings that are anonymous and KT_HOLDING_MOVED */
    __u64 heap_following;           /* enum kt_heap_following */
    __u64 last_file_id;
    __u64 row_counts[2];
    __u32 syscalls[KT_MAX_SAMPLED_EVENTS]; /* the KT_SYSCALL that each event is, or 0 */
    __u64 drops[KT_DROP_COUNT];
    __u64 lost[KT_EVENT_KINDS][KT_VALUE_COUNT]; /* the rows that found no room */
    struct kt_share_counts shares;
};

/* One event's overflows on one CPU. */
struct kt_overflows {
    __u64 count, periods;        /* in scope or not */
    __u64 measured;              /* the amount that those in scope stand for */
    __u64 thinned;               /* those in scope that came while samples were thinned */
    __s64 gained_ns, skip_at_ns; /* of a clock: its lead, and the lead at which a tick is skipped */
};

struct kt_sample_cpu {
    __u64 owners[KT_MAX_SLOTS_PER_CPU]; /* of the scratch slots; 0 for a free one */
    __u64 samples;
    __u64 busy_ns;
    __u64 switches_busy_ns; /* in the scheduler's programs, which a sample can interrupt */
    __u64 switches_untimed;
    __u64 last_measured;            /* a hash of what put a task in scope, or 0 */
    __u64 switched_ns, running_tid; /* for --off-cpu: the last switch that was seen */
    struct kt_overflows overflows[KT_MAX_SAMPLED_EVENTS];
    __u64 baselines[KT_MAX_SAMPLED_EVENTS]; /* of group members: the count at the last read */
    __u64 owed[KT_MAX_SAMPLED_EVENTS];      /* counted in scope, and not yet given to a sample */
    __s64 page_position, heap_position;     /* the bytes so far; see samples_in */
    __u64 rest_of_cache_line[6];
    __u64 reading;
    __u64 arrived, left; /* the stays that the last switch began and ended; see sample/groups.h */
};

enum kt_record_type {
    KT_RECORD_CONTEXT,
    KT_RECORD_STACK, /* struct kt_stack */
    KT_RECORD_FILE,
    KT_RECORD_JIT,
    KT_RECORD_RUNTIME, /* struct kt_function_record */
    KT_RECORD_LATE_PAGE,
    KT_RECORD_LATE_MAPPINGS,
    KT_RECORD_LATE_LISTING,
    KT_RECORD_LATE_WALK, /* the last of a late sample's records */
};

enum kt_data_kind {
    KT_DATA_NONE,
    KT_DATA_UNMAPPED,
    KT_DATA_HEAP,
    KT_DATA_STACK,
    KT_DATA_ANONYMOUS,
    KT_DATA_FILE,
    KT_DATA_AFTER_FILE, /* anonymous, but where the file's zeroed variables would be */
    KT_DATA_KERNEL,
};

/* Who ran, and for which event. */
struct kt_context {
    __u32 type;
    __u16 event;
    __u16 data_kind;
    __u64 epoch;
    __u64 id;
    __u64 process; /* tells apart the users of a pid, and a process's programs */
    __u64 start_time;
    __u64 cgroup;
    __u64 tenant; /* 0 unless settings.by_tenant */
    __u64 data;   /* a file frame, whose offset counts from the start of the file's image */
    __u32 pid, tid, cpu;
    __u16 source, node; /* only for an event that has them; see access_format.h */
    __u64 comm[2];
};

/* Paths are lists of NUL-terminated names, the innermost first. */
struct kt_file_record {
    __u32 type;
    __u32 id;
    __u64 identity;
    __u64 tenant;
    __u64 start, end;
    __u32 pid, tid;
    __u32 device;     /* the kernel's dev_t of the file system */
    __u32 path_bytes; /* the path from the process's root; then that from the file system's */
    char names[KT_PATH_BYTES + 256];
};

struct kt_jit_record {
    __u32 type;
    __u32 pid;
    __u64 process;
    __u64 tenant;
};

/* A sample that user space is to finish comes in several records, from one scratch slot. */
struct kt_late_header {
    __u32 type;
    __u32 slot;
    __u64 id; /* its row names this stack already */
};

struct kt_late_page {
    struct kt_late_header header;
    __u64 address;
    __u64 words[KT_STACK_PAGE / 8];
};

struct kt_late_mappings {
    struct kt_late_header header;
    struct kt_mapping mappings[KT_MAX_LATE_MAPPINGS];
};

#endif

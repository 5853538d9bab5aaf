/*
 * The kernel keeps no reason with a sleeping task or a new page, but its stack shows one. The
 * patterns name system calls and functions that other files call, since those are never inlined
 * away.
 */
#include "collect/sample/clues.h"

#include <fnmatch.h>

enum clue {
    UNEXAMINED,
    NOTHING,
    SLEEP,
    LOCK,
    DISK,
    POLL,
    PAGE_CACHE,
    INTERRUPT,
    TIMER,
    NETWORK,
    BLOCK,
};

static const struct {
    const char *pattern;
    enum clue clue;
} kernel_clues[] = {
    {"*nanosleep*", SLEEP},
    {"*sys_pause", SLEEP},
    {"*sigsuspend*", SLEEP},
    {"*sigtimedwait*", SLEEP},

    {"*futex*", LOCK},
    {"*semtimedop*", LOCK},
    {"*sys_flock", LOCK},
    {"fcntl_setlk", LOCK},
    {"*mutex_lock*", LOCK},
    {"*rwsem_*", LOCK},

    {"*sys_*sync*", DISK},
    {"jbd2_*", DISK},
    {"xlog_*", DISK},
    {"balance_dirty_pages*", DISK},
    {"folio_wait_*", DISK},
    {"rpc_wait_bit*", DISK},
    {"*fuse_simple_request", DISK},

    {"*sys_*poll*", POLL},
    {"*sys_*select*", POLL},
    {"*sys_io_uring_enter", POLL},
    {"*sys_io_*getevents", POLL},
    {"*pipe_read", POLL},
    {"*pipe_write", POLL},
    {"fifo_open", POLL},
    {"*tty_read", POLL},
    {"eventfd_read", POLL},
    {"inotify_read", POLL},
    {"*_recvmsg", POLL},
    {"sk_stream_wait_*", POLL},
    {"sock_alloc_send_pskb", POLL},
    {"*sys_accept*", POLL},
    {"*sys_connect", POLL},

    {"*filemap_*", PAGE_CACHE},
    {"page_cache_*", PAGE_CACHE},
    {"*read_cache_*", PAGE_CACHE},
    {"shmem_*", PAGE_CACHE},

    {"asm_sysvec_*", INTERRUPT},
    {"asm_common_interrupt", INTERRUPT},
    {"fred_extint", INTERRUPT},
    {"*_hypervisor_callback", INTERRUPT},
    {"el[01][ht]_??_[if][ri]q", INTERRUPT},
    {"hrtimer_interrupt", TIMER},
    {"run_timer_softirq", TIMER},
    {"call_timer_fn", TIMER},
    {"net_rx_action", NETWORK},
    {"bio_endio", BLOCK},
    {"blk_update_request", BLOCK},
    {"blk_mq_end_request*", BLOCK},
};

static enum clue examine(const struct kt_frame *frame)
{
    /* A JVM sleeps on a futex, as it does for a lock. */
    if (frame->kind == KT_FRAME_JAVA && !fnmatch("java.lang.Thread.sleep*", frame->function, 0))
        return SLEEP;
    for (size_t i = 0; frame->kind == KT_FRAME_KERNEL && i < KT_COUNT_OF(kernel_clues); i++)
        if (!fnmatch(kernel_clues[i].pattern, frame->function, 0))
            return kernel_clues[i].clue;
    return NOTHING;
}

static enum clue clue_of(struct kt_clues *clues, const struct kt_profile *profile, uint32_t frame)
{
    if (clues->serial != kt_profile_serial(profile))
        clues->by_frame.count = 0;
    clues->serial = kt_profile_serial(profile);
    while (clues->by_frame.count <= frame)
        if (!kt_vec_push(&clues->by_frame, UNEXAMINED))
            return examine(kt_profile_frame(profile, frame));
    if (clues->by_frame.items[frame] == UNEXAMINED)
        clues->by_frame.items[frame] = examine(kt_profile_frame(profile, frame));
    return clues->by_frame.items[frame];
}

/* The outermost clue decides: a lock that fsync waits for is part of waiting for the disk. */
const char *kt_clues_reason(struct kt_clues *clues, const struct kt_profile *profile,
                            const uint32_t *frames, size_t depth, bool on_disk)
{
    static const char *const names[] = {
        [SLEEP] = "sleep", [LOCK] = "lock", [DISK] = "disk", [POLL] = "poll"};

    for (size_t i = 0; i < depth; i++) {
        const enum clue clue = clue_of(clues, profile, frames[i]);
        /* io_uring marks any wait for its requests as one for a disk. */
        if (clue >= SLEEP && clue <= POLL && (!on_disk || clue == POLL))
            return names[clue];
    }
    return on_disk ? names[DISK] : "other";
}

/*
 * Network work that a task does on its way out of a system call is its own, as when it has sent a
 * packet to the loopback device. So only what lies inside a hardware interrupt counts.
 */
const char *kt_clues_interrupt(struct kt_clues *clues, const struct kt_profile *profile,
                               const uint32_t *frames, size_t depth)
{
    /* Each is longer than a task's name can be. */
    static const char *const names[] = {[INTERRUPT] = "a hardware interrupt",
                                        [TIMER] = "a timer interrupt",
                                        [NETWORK] = "a network interrupt",
                                        [BLOCK] = "a disk interrupt"};
    const char *name = NULL;

    for (size_t i = 0; i < depth; i++) {
        const enum clue clue = clue_of(clues, profile, frames[i]);
        if (clue == INTERRUPT || (name && clue > INTERRUPT))
            name = names[clue];
    }
    return name;
}

bool kt_clues_show_page_cache(struct kt_clues *clues, const struct kt_profile *profile,
                              const uint32_t *frames, size_t depth)
{
    for (size_t i = 0; i < depth; i++)
        if (clue_of(clues, profile, frames[i]) == PAGE_CACHE)
            return true;
    return false;
}

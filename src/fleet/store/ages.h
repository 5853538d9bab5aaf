/*
 * How old the store's files are. Those that this agent wrote are timed by CLOCK_BOOTTIME, which no
 * one can step. Those that it found have only their dates, and a machine can boot with a clock that
 * is years ahead. So a jump in the dates is believed only after an hour has been stored beyond it,
 * and if the clock is set back meanwhile, the files are younger by as much.
 */
#ifndef KT_FLEET_STORE_AGES_H
#define KT_FLEET_STORE_AGES_H

#include "base/util.h"
#include "fleet/store/catalog.h"

/* One moment on both clocks, in seconds. */
struct kt_clocks {
    time_t since_boot, date;
};

struct kt_ages {
    struct kt_clocks opened;
    time_t doubted;       /* the size of the latest jump, or 0 */
    time_t doubted_until; /* since boot */
};

struct kt_clocks kt_clocks_now(void);

/* Sets the end_at_boot of all in a catalog that has just been read. */
struct kt_ages kt_ages_begin(struct kt_catalog *catalog, struct kt_clocks now);

time_t kt_ages_of(const struct kt_ages *ages, time_t end_at_boot, struct kt_clocks now);

#endif

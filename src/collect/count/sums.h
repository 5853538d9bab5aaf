/* What one row of the kernel's sums says about an event: its count, and how long it was counted. */
#ifndef KT_COLLECT_COUNT_SUMS_H
#define KT_COLLECT_COUNT_SUMS_H

#include "collect/count/events.h"
#include "count_format.h"
#include "metric/counts.h"

struct kt_count kt_count_of(const struct kt_count_event *state, const struct count_row *row);

/*
 * The two parts of an estimated event, where the census and the programs both run. A span is
 * `partial` if the programs missed some of it. The event was then enabled for the row's CPU time,
 * and ran for as much of that as the programs saw.
 */
struct kt_count kt_count_census_part(const struct count_row *row, bool partial);
struct kt_count kt_count_programs_part(const struct kt_count_event *state,
                                       const struct count_row *row, bool partial);

#endif

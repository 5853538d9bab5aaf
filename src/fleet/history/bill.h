/* What the store's bill and ClickHouse's share. */
#ifndef KT_FLEET_HISTORY_BILL_H
#define KT_FLEET_HISTORY_BILL_H

#include "fleet/history/history.h"
#include "fleet/store/summary.h"

/* Reads the bill's keys. Fails if it or the filter goes by a label that usage cannot have. */
int kt_past_bill_read_keys(const struct kt_past_bill *past, const struct kt_filter *filter,
                           struct kt_bill_keys *keys, struct kt_error *err);

/* The start of the step to which something that ended then belongs; 0 for a bill with no steps. */
uint64_t kt_past_bill_step(const struct kt_past_bill *past, uint64_t end_ns);

/* `labels` are the charge's, with the host's. They need to cover only the keys. */
int kt_past_bill_add(struct kt_past_bill *past, const struct kt_bill_keys *keys,
                     const struct kt_charge *charge, struct kt_labels labels,
                     const struct kt_efficiency *efficiency, struct kt_error *err);

#endif

/* What the store's bill and ClickHouse's share. */
#ifndef KT_FLEET_HISTORY_BILL_H
#define KT_FLEET_HISTORY_BILL_H

#include "fleet/history/history.h"
#include "fleet/store/summary.h"

/* Fails if the filter or the bill goes by a label that usage cannot have. */
int kt_past_bill_check_keys(const struct kt_past_bill *past, const struct kt_filter *filter,
                            struct kt_error *err);

/* `label` is the charge's value of the label that the bill goes by: NULL or empty for none. */
int kt_past_bill_add(struct kt_past_bill *past, const struct kt_charge *charge, const char *label,
                     struct kt_error *err);

#endif

/* doctor --self-test: compares ktally's figures with the known answers of small workloads. */
#ifndef KT_CLI_DOCTOR_SELF_TEST_H
#define KT_CLI_DOCTOR_SELF_TEST_H

#include "event/event.h"
#include "format/table.h"

/* Prints a row for each trial. `sound` becomes false if one disagreed, or could not be run. */
int cli_self_test(struct kt_event_catalog *catalog, enum kt_table_format format, bool *sound,
                  struct kt_error *err);

#endif

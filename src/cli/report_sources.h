/* Merging the sources of `report`: files, agents' store folders and ClickHouse. */
#ifndef KT_CLI_REPORT_SOURCES_H
#define KT_CLI_REPORT_SOURCES_H

#include "metric/efficiency.h"
#include "profile/merge.h"

/* A source that starts with http:// or https:// is ClickHouse. The caller frees `*profile`. */
int cli_report_load(const char *const *sources, size_t count, const struct kt_filter *filter,
                    struct kt_profile **profile, struct kt_error *err);

/* Adds what agents counted in each cgroup during `span`; nothing if a source is a plain file. */
int cli_report_load_counted(const char *const *sources, size_t count,
                            const struct kt_filter *filter, struct kt_span span,
                            struct kt_cgroup_efficiencies *counted, struct kt_error *err);

bool cli_report_is_url(const char *source);

#endif

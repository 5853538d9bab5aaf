/* The agent's options for back ends, which are made from the sinks' descriptors. */
#ifndef KT_CLI_SINK_OPTIONS_H
#define KT_CLI_SINK_OPTIONS_H

#include <argp.h>

#include "fleet/agent.h"

/* Lists the options, but has no parser. It is empty until cli_sinks_list_options has run. */
extern const struct argp cli_sinks_argp;

void cli_sinks_list_options(void);

/* Applies the option with this key. `agent` borrows the value. */
int cli_sinks_set(struct kt_agent_options *agent, int key, const char *value, struct kt_error *err);

#endif

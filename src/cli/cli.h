/* What every command shares: its entry in the command table, and how it speaks. */
#ifndef KT_CLI_CLI_H
#define KT_CLI_CLI_H

#include <argp.h>
#include <stdint.h>

#include "base/error.h"

#define CLI_EXIT_FAILURE 1
#define CLI_EXIT_USAGE 2

/* Each takes the arguments from its own name on, and returns the exit status. */
int cli_record(int argc, char **argv);
int cli_serve(int argc, char **argv);
int cli_stat(int argc, char **argv);
int cli_cost(int argc, char **argv);
int cli_top(int argc, char **argv);
int cli_report(int argc, char **argv);
int cli_import(int argc, char **argv);
int cli_agent(int argc, char **argv);
int cli_list(int argc, char **argv);
int cli_doctor(int argc, char **argv);

/* Prints notices to standard error. */
extern const struct kt_notices cli_notices;

/* Prints "ktally: MESSAGE" as one clean line on standard error. */
void cli_say(const char *format, ...) KT_PRINTF(1, 2);

/* Says how many reads of a counter failed, unless none did. */
void cli_say_failed_reads(uint64_t count);

/* Prints the error and returns its exit status. */
int cli_fail(const struct kt_error *err);

/* Flushes standard output, and fails if anything written to it was lost. */
int cli_flush(struct kt_error *err);

/* Whether `out` is a terminal whose user has not turned colour off. */
bool cli_wants_colour(FILE *out);

/* For option parsers: print one line and exit with the status for wrong usage. */
_Noreturn void cli_usage_error(const char *format, ...) KT_PRINTF(1, 2);

/* For option parsers: if `result` is a failure, print "OPTION: MESSAGE" and exit. */
void cli_check_option(int result, const char *option, struct kt_error *err);

/* Parses options in order, and exits on wrong usage or --help. */
void cli_parse(const struct argp *parser, int argc, char **argv, void *input);

#endif

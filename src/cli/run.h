/* The life of a measuring command: its target options, its child, its clock and its signals. */
#ifndef KT_CLI_RUN_H
#define KT_CLI_RUN_H

#include <argp.h>

#include "base/vec.h"
#include "collect/scope.h"

/* Filled by cli_target_argp: -a, -p, -G, -d, and the command after the options. */
struct cli_target {
    bool machine;
    KT_VEC(pid_t) pids;
    KT_VEC(const char *) cgroups;
    bool only_threads; /* of those processes, so their children are of no interest */
    char **command;
    uint64_t duration_ns;
};

extern const struct argp cli_target_argp;

/* Applies the option with this key, and leaves a failure to the caller. It cuts up `value`. */
int cli_target_set(struct cli_target *target, int key, char *value, struct kt_error *err);

/* Whether any target option was given. */
bool cli_target_given(const struct cli_target *target);

/* Says how to include the children that -p leaves out, if there are any. */
void cli_target_say_left_out(const struct cli_target *target);

/*
 * The path that results go to when there is no -o. A command's standard output is its own, so
 * beside one a table for people goes to standard error.
 */
const char *cli_target_usual_output(const struct cli_target *target, bool for_people);
void cli_target_free(struct cli_target *target);

struct cli_run;

/*
 * Takes over SIGINT, SIGTERM and SIGHUP, forks the command but holds it back, and opens the scope.
 * Call it before any thread is started. No target is a usage error.
 */
int cli_run_open(const struct cli_target *target, struct cli_run **run, struct kt_error *err);
struct kt_scope *cli_run_scope(const struct cli_run *run);

/* The process that is, or will become, the command; 0 if there is none. */
pid_t cli_run_child(const struct cli_run *run);

/* Once measuring has begun: lets the command go and starts the clock. */
int cli_run_start(struct cli_run *run, struct kt_error *err);

/*
 * Sleeps until the next multiple of `tick_ns` since the start. False when the run is over: the
 * duration has passed, the command or every -p process has ended, or a signal came.
 */
bool cli_run_wait(struct cli_run *run, uint64_t tick_ns);

enum cli_wake {
    CLI_WAKE_OVER,
    CLI_WAKE_TICK,
    CLI_WAKE_INPUT, /* the descriptor is readable, or a signal handler ran */
};

/* The same wait, which `fd` can cut short. The tick that was due stays due. */
enum cli_wake cli_run_poll(struct cli_run *run, uint64_t tick_ns, int fd);

/* Whether a signal ended the run, or has come since its end. */
bool cli_run_is_signalled(const struct cli_run *run);

/* The time since cli_run_start. */
uint64_t cli_run_elapsed_ns(const struct cli_run *run);

/* Whether it was SIGTERM that ended the run. */
bool cli_run_was_terminated(const struct cli_run *run);

/*
 * Frees the run, which may be NULL, and its scope. A command that still runs gets SIGTERM and is
 * waited for, until another signal comes. Returns the command's exit status, 128 plus the signal
 * that killed it, or 0 if that was our own SIGTERM or there is no command.
 */
int cli_run_close(struct cli_run *run);

#endif

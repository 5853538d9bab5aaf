/* The options -o, --by and --value, and writing a profile by them. */
#ifndef KT_CLI_OUTPUT_H
#define KT_CLI_OUTPUT_H

#include <argp.h>

#include "base/outfile.h"
#include "base/vec.h"
#include "metric/efficiency.h"
#include "profile/diff.h"
#include "profile/formula.h"

#define CLI_USUAL_PROFILE "ktally.pb.gz"

/* Filled by cli_output_argp. */
struct cli_output {
    KT_VEC(const char *) paths;
    KT_VEC(const char *) by; /* label keys, in the order given */
    bool by_given;           /* also by `--by none`, which leaves `by` empty */
    const char *by_help;     /* for a command whose keys are not the usual ones */
    const char *value;
    KT_VEC(struct kt_outfile) files;
    bool quiet;          /* print no table when there is no -o */
    bool beside_command; /* which owns standard output, so the table goes to standard error */
    /* For flame graphs; a command may set these before writing. All are borrowed. */
    const char *title;
    const struct kt_formula_list *asked_ratios; /* NULL for the built-in ones, not shown at first */
    const struct kt_diff *diff;
    const struct kt_cgroup_efficiencies *counted;
    const double *cpu_hour, *gib_hour;
};

extern const struct argp cli_output_argp;

/* Checks each ending and opens each file, before any work is done. */
int cli_output_open(struct cli_output *output, struct kt_error *err);

bool cli_output_is_standard(const char *path);

/* The view that --by and --value ask for. It brings the profile's value "wall" up to date. */
int cli_output_view(const struct cli_output *output, struct kt_profile *profile,
                    struct kt_view *view, struct kt_error *err);

bool cli_output_has_flame(const struct cli_output *output);

/* Says which events were multiplexed, and so have scaled totals. */
void cli_say_scaling(const struct kt_profile *profile);

/* Writes each file. With no -o, writes ktally.pb.gz and prints the hottest functions. */
int cli_output_write(struct cli_output *output, struct kt_profile *profile, struct kt_error *err);
void cli_output_free(struct cli_output *output);

#endif

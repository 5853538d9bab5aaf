/* The options -o, --by and --value, and writing a profile by them. */
#ifndef KT_CLI_OUTPUT_H
#define KT_CLI_OUTPUT_H

#include <argp.h>

#include "base/outfile.h"
#include "base/vec.h"
#include "profile/profile.h"

/* Filled by cli_output_argp. */
struct cli_output {
    KT_VEC(const char *) paths;
    KT_VEC(const char *) by; /* label keys, in the order given */
    const char *value;
    KT_VEC(struct kt_outfile) files;
};

extern const struct argp cli_output_argp;

/* Checks each ending and opens each file, before any work is done. */
int cli_output_open(struct cli_output *output, struct kt_error *err);

/* Writes each file. With no -o, writes ktally.pb.gz and prints the hottest functions. */
int cli_output_write(struct cli_output *output, const struct kt_profile *profile,
                     struct kt_error *err);
void cli_output_free(struct cli_output *output);

#endif

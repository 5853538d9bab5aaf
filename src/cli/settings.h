/*
 * Options from the command line and from an INI file whose keys are the long options' names. They
 * are gathered first and applied afterwards, so the command line wins whatever the order.
 */
#ifndef KT_CLI_SETTINGS_H
#define KT_CLI_SETTINGS_H

#include <argp.h>

#include "base/error.h"
#include "base/intern.h"

struct cli_setting {
    size_t group; /* the index of the argp that has the option */
    const struct argp_option *option;
    char *value;   /* NULL for a flag */
    unsigned line; /* in the file; 0 on the command line */
};

/* Set `groups` and zero the rest. It owns the values that came from the file. */
struct cli_settings {
    const struct argp_child *groups; /* ends with a zeroed one */
    KT_VEC(struct cli_setting) given, from_file;
    char **command; /* what followed the options */
    struct kt_intern strings;
};

/* Gathers the command line's options; exits on wrong usage or --help. */
void cli_settings_parse(struct cli_settings *settings, const char *arguments, const char *doc,
                        int argc, char **argv);

/* Gathers a file's. A line in the section [labels] stands for `label = KEY=VALUE`. */
int cli_settings_load(struct cli_settings *settings, const char *path, struct kt_error *err);

void cli_settings_free(struct cli_settings *settings);

#endif

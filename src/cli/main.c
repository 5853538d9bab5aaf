/* Picks the command. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "cli/cli.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"record", cli_record, "Sample stacks; write folded stacks, pprof or a flame graph"},
    {"stat", cli_stat, "Count events exactly and print derived ratios"},
    {"cost", cli_cost, "Price each cgroup's usage"},
    {"top", cli_top, "Live view of cgroups and their hot functions"},
    {"report", cli_report, "Read, merge, filter, compare and convert profiles"},
    {"import", cli_import, "Turn AMD GPU PC samples into a profile"},
    {"agent", cli_agent, "Run continuously on each host of a fleet"},
    {"serve", cli_serve, "Explore what agents recorded, in a browser"},
    {"list", cli_list, "Show events and metrics, and how a spec is encoded"},
    {"doctor", cli_doctor, "Say what this machine supports and how to get the rest"},
};

static void print_help(FILE *out)
{
    fputs("Usage: ktally COMMAND [OPTION...]\n"
          "Who used the machine, in which code, how efficiently, at what cost.\n\n",
          out);
    for (size_t i = 0; i < KT_COUNT_OF(commands); i++)
        fprintf(out, "  %-8s%s\n", commands[i].name, commands[i].summary);
    fputs("\n'ktally COMMAND --help' gives a command's options and examples.\n"
          "'ktally --version' gives the version.\n",
          out);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return CLI_EXIT_USAGE;
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_help(stdout);
        return 0;
    }
    if (!strcmp(argv[1], "--version")) {
        puts("ktally " KT_VERSION);
        return 0;
    }

    struct kt_nearest nearest = {.wanted = argv[1]};
    for (size_t i = 0; i < KT_COUNT_OF(commands); i++) {
        if (!strcmp(argv[1], commands[i].name))
            return commands[i].run(argc - 1, argv + 1);
        kt_nearest_offer(&nearest, commands[i].name);
    }
    if (*nearest.best)
        cli_usage_error("unknown command '%s'; did you mean '%s'?", argv[1], nearest.best);
    cli_usage_error("unknown command '%s'; 'ktally --help' lists them", argv[1]);
}

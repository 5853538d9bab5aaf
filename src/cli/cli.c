#include "cli/cli.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

KT_PRINTF(1, 0) static void say(const char *format, va_list arguments)
{
    char message[2048];

    vsnprintf(message, sizeof(message), format, arguments);
    kt_clean_text(message);
    fprintf(stderr, "ktally: %s\n", message);
}

void cli_say(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

static void say_notice(void *context, const char *message)
{
    (void)context;
    cli_say("%s", message);
}

const struct kt_notices cli_notices = {.say = say_notice};

void cli_say_failed_reads(uint64_t count)
{
    if (count)
        cli_say("%" PRIu64 " counter reads failed or were missed; a count that is scaled "
                "for this shows a running share under 100%%",
                count);
}

int cli_fail(const struct kt_error *err)
{
    cli_say("%s", err->message);
    return err->usage ? CLI_EXIT_USAGE : CLI_EXIT_FAILURE;
}

int cli_flush(struct kt_error *err)
{
    if (fflush(stdout) || ferror(stdout))
        return kt_fail_errno(err, errno, "cannot write to standard output");
    return 0;
}

bool cli_wants_colour(FILE *out)
{
    const char *no_colour = getenv("NO_COLOR"), *term = getenv("TERM");

    return isatty(fileno(out)) && !(no_colour && *no_colour) && !(term && !strcmp(term, "dumb"));
}

void cli_usage_error(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    exit(CLI_EXIT_USAGE);
}

void cli_check_option(int result, const char *option, struct kt_error *err)
{
    if (!result)
        return;
    kt_error_prefix(err, "%s", option);
    exit(cli_fail(err));
}

// NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the type
static error_t parse_help(int key, char *value, struct argp_state *state)
{
    (void)value;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = state->input;
    if (key == 'h')
        argp_state_help(state, stdout, ARGP_HELP_STD_HELP);
    return ARGP_ERR_UNKNOWN;
}

void cli_parse(const struct argp *parser, int argc, char **argv, void *input)
{
    static const struct argp_option help[] = {{.key = 'h', .flags = OPTION_HIDDEN}, {0}};
    static char name[64];
    const struct argp_child children[] = {{.argp = parser}, {0}};
    const struct argp whole = {.options = help, .parser = parse_help, .children = children};

    snprintf(name, sizeof(name), "ktally %s", argv[0]);
    argv[0] = name;
    argp_err_exit_status = CLI_EXIT_USAGE;
    if (argp_parse(&whole, argc, argv, ARGP_IN_ORDER, NULL, input))
        exit(CLI_EXIT_USAGE);
}

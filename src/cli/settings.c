#include "cli/settings.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <strings.h>

#include "base/infile.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/cli.h"

#define MAX_GROUPS 8
#define MAX_FILE_BYTES (1 << 20)
#define MAX_LINE_BYTES 4096

struct reader {
    struct cli_settings *settings;
    char *rest;
    unsigned line;
    bool failed;
    struct kt_error *err;
};

/* Finds the option with this name or, if that is NULL, with this key. */
static bool find_option(const struct cli_settings *settings, const char *name, int key,
                        struct cli_setting *setting, struct kt_nearest *nearest)
{
    for (setting->group = 0; settings->groups[setting->group].argp; setting->group++) {
        for (setting->option = settings->groups[setting->group].argp->options;
             setting->option->name || setting->option->doc; setting->option++) {
            if (!setting->option->name)
                continue;
            if (name ? !strcmp(name, setting->option->name) : key == setting->option->key)
                return true;
            if (nearest)
                kt_nearest_offer(nearest, setting->option->name);
        }
    }
    return false;
}

// NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature.
static error_t gather(int key, char *value, struct argp_state *state)
{
    struct cli_settings *settings = state->input;
    struct cli_setting setting = {.value = value};

    if (key == ARGP_KEY_ARG) {
        settings->command = &state->argv[state->next - 1];
        state->next = state->argc;
        return 0;
    }
    if (!find_option(settings, NULL, key, &setting, NULL))
        return ARGP_ERR_UNKNOWN;
    return kt_vec_push(&settings->given, setting) ? 0 : ENOMEM;
}

// NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature.
static error_t share_input(int key, char *value, struct argp_state *state)
{
    const struct cli_settings *settings = state->input;

    (void)value;
    for (size_t i = 0; key == ARGP_KEY_INIT && settings->groups[i].argp; i++)
        state->child_inputs[i] = state->input;
    return ARGP_ERR_UNKNOWN;
}

void cli_settings_parse(struct cli_settings *settings, const char *arguments, const char *doc,
                        int argc, char **argv)
{
    struct argp parsers[MAX_GROUPS];
    struct argp_child children[MAX_GROUPS + 1] = {0};
    const struct argp parser = {
        .parser = share_input, .args_doc = arguments, .doc = doc, .children = children};

    for (size_t i = 0; i < MAX_GROUPS && settings->groups[i].argp; i++) {
        parsers[i] = (struct argp){.options = settings->groups[i].argp->options, .parser = gather};
        children[i] = settings->groups[i];
        children[i].argp = &parsers[i];
    }
    cli_parse(&parser, argc, argv, settings);
}

static int read_flag(const char *name, const char *value, bool *set, struct kt_error *err)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};

    for (size_t i = 0; i < KT_COUNT_OF(words); i++) {
        *set = i % 2;
        if (!strcasecmp(value, words[i]))
            return 0;
    }
    return kt_fail_usage(err, "%s takes yes or no", name);
}

/* A value never appears in a message, since it may be a URL with a password. */
static int add_setting(struct reader *reader, const char *key, char *value, struct kt_error *err)
{
    struct cli_settings *settings = reader->settings;
    struct cli_setting setting = {.line = reader->line};
    char name[64];
    struct kt_nearest nearest = {.wanted = name};
    bool set = true;

    snprintf(name, sizeof(name), "%s", key + strspn(key, "-"));
    for (char *at = name; *at; at++)
        *at = *at == '_' ? '-' : (char)tolower((unsigned char)*at);
    if (!find_option(settings, name, 0, &setting, &nearest))
        return *nearest.best
                   ? kt_fail_usage(err, "unknown key '%s'; did you mean '%s'?", name, nearest.best)
                   : kt_fail_usage(err, "unknown key '%s'; keys are the long options of --help",
                                   name);
    if (!setting.option->arg && read_flag(name, value, &set, err))
        return -1;
    if (setting.option->arg) {
        /* With its line in the key, each value has a copy of its own for its parser to cut up. */
        KT_AUTO_FREE char *unique = NULL;
        if (asprintf(&unique, "%010u%s", reader->line, value) < 0 ||
            !(setting.value = (char *)kt_intern_string(&settings->strings, unique)))
            return kt_fail_memory(err);
        setting.value += strlen(unique) - strlen(value);
    }
    return !set || kt_vec_push(&settings->from_file, setting) ? 0 : kt_fail_memory(err);
}

static int take_pair(void *context, const char *section, const char *key, const char *value)
{
    struct reader *reader = context;
    const bool label = !strcasecmp(section, "labels");
    const size_t length = strlen(value);
    const int quoted = length >= 2 && strchr("\"'", *value) && value[length - 1] == *value;
    char text[2 * MAX_LINE_BYTES];

    snprintf(text, sizeof(text), "%s%s%.*s", label ? key : "", label ? "=" : "",
             (int)length - 2 * quoted, value + quoted);
    reader->failed = add_setting(reader, label ? "label" : key, text, reader->err);
    return 1;
}

/* Gives inih each line without its indent, which it would take for a continuation. */
static char *next_line(char *buffer, int size, void *context)
{
    struct reader *reader = context;

    if (reader->failed || !reader->rest)
        return NULL;
    char *line = strsep(&reader->rest, "\n");
    /* Text from a web page has no-break spaces. */
    for (char *at = line; (at = strstr(at, "\xc2\xa0"));)
        at[0] = at[1] = ' ';
    line = kt_trim(line);
    reader->line++;
    if (snprintf(buffer, size, "%s\n", line) >= size - 1)
        reader->failed = kt_fail_usage(reader->err, "the line is over %d bytes long", size - 3);
    return reader->failed ? NULL : buffer;
}

int cli_settings_load(struct cli_settings *settings, const char *path, struct kt_error *err)
{
    KT_AUTO_FREE char *text = NULL;

    if (kt_read_text(path, MAX_FILE_BYTES, &text, err))
        return -1;
    struct reader reader = {settings, text, .err = err};
    ini_max_line = MAX_LINE_BYTES;
    ini_inline_comment_prefixes = (char *)";#";
    const int bad_line = ini_parse_stream(next_line, &reader, take_pair, &reader);
    if (bad_line)
        return kt_fail_usage(err, "%s:%d: expected KEY = VALUE, [SECTION] or a # comment", path,
                             bad_line);
    return reader.failed ? kt_fail_within(err, "%s:%u", path, reader.line) : 0;
}

void cli_settings_free(struct cli_settings *settings)
{
    kt_vec_free(&settings->given);
    kt_vec_free(&settings->from_file);
    kt_intern_free(&settings->strings);
}

#include "cli/settings.h"

#include <errno.h>
#include <strings.h>

#include "base/inifile.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/cli.h"

#define MAX_GROUPS 8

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

/* With its line in the key, each value has a copy of its own for its parser to cut up. */
static char *keep_value(struct cli_settings *settings, const struct kt_ini_entry *entry, bool label)
{
    KT_AUTO_FREE char *unique = kt_format("%u:%s%s%s", entry->line_number, label ? entry->key : "",
                                          label ? "=" : "", entry->value);
    const char *kept = unique ? kt_intern_string(&settings->strings, unique) : NULL;

    return kept ? strchr(kept, ':') + 1 : NULL;
}

/* A value never appears in a message, since it may be a URL with a password. */
static int add_setting(void *context, const struct kt_ini_entry *entry, struct kt_error *err)
{
    struct cli_settings *settings = context;
    struct cli_setting setting = {.line = entry->line_number};
    const bool label = !strcasecmp(entry->section, "labels");
    const char *name = label ? "label" : entry->name;
    struct kt_nearest nearest = {.wanted = name};
    bool set = true;

    if (!find_option(settings, name, 0, &setting, &nearest))
        return *nearest.best
                   ? kt_fail_usage(err, "unknown key '%s'; did you mean '%s'?", name, nearest.best)
                   : kt_fail_usage(err, "unknown key '%s'; keys are the long options of --help",
                                   name);
    if (!setting.option->arg && read_flag(name, entry->value, &set, err))
        return -1;
    if (setting.option->arg && !(setting.value = keep_value(settings, entry, label)))
        return kt_fail_memory(err);
    return !set || kt_vec_push(&settings->from_file, setting) ? 0 : kt_fail_memory(err);
}

int cli_settings_load(struct cli_settings *settings, const char *path, struct kt_error *err)
{
    return kt_ini_read(path, add_setting, settings, err);
}

void cli_settings_free(struct cli_settings *settings)
{
    kt_vec_free(&settings->given);
    kt_vec_free(&settings->from_file);
    kt_intern_free(&settings->strings);
}

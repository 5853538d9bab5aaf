#include "cli/output.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "cli/cli.h"
#include "format/function_table.h"
#include "format/save.h"
#include "format/wait_table.h"
#include "profile/wall.h"

#define HOTTEST_COUNT 15

enum {
    OPTION_BY = 0x600,
    OPTION_VALUE
};

struct job {
    const struct cli_output *output;
    const struct kt_profile *profile;
    struct kt_view view;
    struct kt_formula_list builtin_ratios;
};

static void job_free(struct job *job)
{
    kt_formula_list_free(&job->builtin_ratios);
}

static struct kt_flame_options flame_options(const struct job *job)
{
    const struct kt_formula_list *asked = job->output->asked_ratios;

    return (struct kt_flame_options){.view = &job->view,
                                     .formulas = asked ? asked : &job->builtin_ratios,
                                     .colour_by_first_formula = asked != NULL,
                                     .diff = job->output->diff,
                                     .title = job->output->title,
                                     .counted = job->output->counted,
                                     .cpu_hour = job->output->cpu_hour,
                                     .gib_hour = job->output->gib_hour};
}

static kt_profile_writer *writer_for(const char *path, struct kt_error *err)
{
    const bool is_device = cli_output_is_standard(path) || !strcmp(path, "/dev/null");

    return kt_profile_writer_for(is_device ? ".folded" : path, err);
}

static void add_keys(struct cli_output *output, char *list)
{
    output->by_given = true;
    if (!strcmp(list, "none"))
        return;
    for (char *key; (key = strsep(&list, ","));) {
        key = kt_trim(key);
        if (!*key)
            cli_usage_error("--by: a key is empty; write a list like cgroup,comm");
        KT_VEC_EACH (known, &output->by)
            if (!strcmp(*known, key))
                cli_usage_error("--by: '%s' is given twice", key);
        if (!kt_vec_push(&output->by, key))
            cli_usage_error("out of memory");
    }
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct cli_output *output = state->input;

    switch (key) {
    case 'o':
        return kt_vec_push(&output->paths, text) ? 0 : ENOMEM;
    case OPTION_BY:
        add_keys(output, text);
        return 0;
    case OPTION_VALUE:
        output->value = text;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0,
     "Write FILE.folded, FILE.pb.gz, FILE.html or FILE.svg; '-' prints folded stacks. Repeatable",
     0},
    {"by", OPTION_BY, "KEY[,KEY]", 0,
     "Tell stacks apart by comm (the default), pid, tid, cgroup, cpu, data, wait, behind or "
     "memory; or "
     "'none'",
     0},
    {"value", OPTION_VALUE, "EVENT", 0,
     "Weigh stacks by this event's total, not by the first event's samples", 0},
    {0},
};

/* argp frees any text other than the one that it gave. */
static char *word_help(int key, const char *text, void *input)
{
    const struct cli_output *output = input;

    return key == OPTION_BY && output && output->by_help ? strdup(output->by_help) : (char *)text;
}

const struct argp cli_output_argp = {
    .options = options, .parser = parse_option, .help_filter = word_help};

static const char *path_at(const struct cli_output *output, size_t index)
{
    return output->paths.count ? output->paths.items[index] : CLI_USUAL_PROFILE;
}

int cli_output_open(struct cli_output *output, struct kt_error *err)
{
    const size_t count = KT_MAX(output->paths.count, 1);

    for (size_t i = 0; i < count; i++)
        if (!writer_for(path_at(output, i), err))
            return -1;
    if (!kt_vec_reserve(&output->files, count))
        return kt_fail_memory(err);
    for (; output->files.count < count; output->files.count++)
        if (kt_outfile_open(&output->files.items[output->files.count],
                            path_at(output, output->files.count), err))
            return -1;
    return 0;
}

int cli_output_view(const struct cli_output *output, struct kt_profile *profile,
                    struct kt_view *view, struct kt_error *err)
{
    static const char *const no_keys[1];
    const char *const *keys = output->by_given ? no_keys : NULL;

    if (kt_profile_derive_wall(profile, err))
        return -1;
    if (kt_view_init(view, profile, output->by.count ? output->by.items : keys, output->by.count,
                     output->value, err))
        return kt_fail_within(err, "--value");
    return 0;
}

bool cli_output_is_standard(const char *path)
{
    return !strcmp(path, "-") || !strcmp(path, "/dev/stdout");
}

void cli_say_scaling(const struct kt_profile *profile)
{
    for (size_t i = 0; i < kt_profile_event_count(profile); i++) {
        const struct kt_profile_event *event = kt_profile_event(profile, i);
        const double share = kt_counted_share(event);
        if (share <= 0)
            cli_say("'%s' never got a hardware counter; record fewer events at once", event->name);
        else if (share < 1)
            cli_say("'%s' was multiplexed and counted %.1f%% of the time; its total is scaled",
                    event->name, 100 * share);
    }
}

static int print_waits(const struct job *job, FILE *out, struct kt_error *err)
{
    const struct kt_wait_table table = {job->profile, &job->view, .limit = HOTTEST_COUNT};

    if (kt_wait_table_write(out, &table, err) || cli_flush(err))
        return -1;
    cli_say("wrote " CLI_USUAL_PROFILE "; 'ktally report " CLI_USUAL_PROFILE
            " --waits --ignore FUNCTION' leaves out an idle pool, and '--value wall -o wall.html' "
            "draws it all");
    return 0;
}

static int print_hottest(const struct job *job, struct kt_error *err)
{
    struct kt_function_table table = {.profile = job->profile,
                                      .view = job->view,
                                      .formulas = &job->builtin_ratios,
                                      .limit = HOTTEST_COUNT};
    FILE *out = job->output->beside_command ? stderr : stdout;

    if (kt_profile_has_waits(job->profile) && !job->output->value)
        return print_waits(job, out, err);
    if (!job->output->by_given)
        table.view.key_count = 0;
    table.order = kt_function_table_usual_order(&table);
    table.needs_self = table.order == KT_ORDER_SELF;
    if (kt_function_table_write(out, &table, err) || cli_flush(err))
        return -1;
    cli_say("wrote " CLI_USUAL_PROFILE "; 'ktally report " CLI_USUAL_PROFILE
            " -o flame.html' draws it");
    return 0;
}

bool cli_output_has_flame(const struct cli_output *output)
{
    KT_VEC_EACH (path, &output->paths) {
        kt_profile_writer *writer = writer_for(*path, &(struct kt_error){0});
        if (writer == kt_flame_write_html || writer == kt_flame_write_svg)
            return true;
    }
    return false;
}

int cli_output_write(struct cli_output *output, struct kt_profile *profile, struct kt_error *err)
{
    KT_CLEANUP(job_free) struct job job = {.output = output, .profile = profile};
    int result = 0;

    if (cli_output_view(output, profile, &job.view, err) ||
        kt_formula_list_add_builtin(&job.builtin_ratios, profile, err))
        return -1;
    const struct kt_flame_options flame = flame_options(&job);
    /* One file that fails must not cost the others, since a recording cannot be repeated. */
    for (size_t i = 0; i < output->files.count; i++) {
        struct kt_outfile *file = &output->files.items[i];
        struct kt_error failure;
        if (!writer_for(path_at(output, i), &failure)(file->stream, profile, &flame, &failure) &&
            !kt_outfile_commit(file, &failure))
            continue;
        if (result)
            cli_fail(err);
        *err = failure;
        result = -1;
    }
    return result || output->paths.count || output->quiet ? result : print_hottest(&job, err);
}

void cli_output_free(struct cli_output *output)
{
    KT_VEC_EACH (file, &output->files)
        kt_outfile_discard(file);
    kt_vec_free(&output->files);
    kt_vec_free(&output->paths);
    kt_vec_free(&output->by);
}

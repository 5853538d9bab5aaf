/* ktally stat: counts events exactly, or reads saved counts, and prints what follows from them. */
#include <errno.h>
#include <inttypes.h>

#include "base/infile.h"
#include "base/number.h"
#include "base/outfile.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/event_options.h"
#include "cli/metric_options.h"
#include "cli/run.h"
#include "collect/counter.h"
#include "event/probe.h"
#include "format/stat/stat.h"
#include "metric/repeats.h"

#define MAX_SAVED_SIZE (256 << 20)
#define MAX_RUNS 100000

enum {
    BY = 0x5700,
    FROM,
    LABELS
};

struct options {
    struct cli_target target;
    struct cli_events events;
    struct cli_metric_options metrics;
    unsigned by;
    uint64_t interval_ns, runs;
    const char *separator, *output, *from;
    bool json, labels;
};

struct session {
    struct options options;
    struct kt_metrics *metrics;
    struct kt_plan *plan;
    struct kt_outfile file;
    struct kt_stat_writer writer;
    char title[256];
    struct cli_run *run;
    struct kt_counter *counter;
    uint64_t elapsed_ns, failed_reads;
    int earlier_status; /* with -r: of the latest earlier run whose command failed */
};

static const struct argp_option option_list[] = {
    {"from", FROM, "FILE", 0, "Take the counts from saved perf stat output instead", 1},
    {"repeat", 'r', "N", 0, "Measure N times, and print each count's mean and its standard error",
     1},
    {NULL, 0, NULL, 0, "Output:", 4},
    {"by", BY, "KEY[,KEY]", 0, "A row for each cgroup, pid, comm, tid, cpu, core or socket", 0},
    {"interval", 'I', "INTERVAL", 0, "Print each interval's counts; a bare number is ms", 0},
    {"field-separator", 'x', "SEP", 0, "Print perf's CSV layout with this separator", 0},
    {"json", 'j', NULL, 0, "Print perf's JSON layout, one object a line", 0},
    {"labels", LABELS, NULL, 0, "With -x, end each line with its unit, container and pod", 0},
    {"output", 'o', "FILE", 0,
     "Write to FILE, or '-' for standard output. Beside a command, the table goes to standard "
     "error",
     0},
    {0},
};

static void check_options(const struct options *options)
{
    if (options->json && options->separator)
        cli_usage_error("-x and -j are two layouts; choose one");
    if (options->separator && (!*options->separator || strchr(options->separator, '\n')))
        cli_usage_error("-x needs a separator within a line, such as -x,");
    if (options->from && (cli_target_given(&options->target) || options->events.specs.count ||
                          options->by || options->interval_ns || options->runs))
        cli_usage_error("--from takes events, rows and intervals from the file, so it goes with no "
                        "target, -e, --by, -I or -r");
    if (options->runs > 1 && options->interval_ns)
        cli_usage_error("-r gives the means of whole runs, so it does not go with -I");
    if (options->runs > 1 && !options->target.command && !options->target.duration_ns)
        cli_usage_error("-r needs a run that ends; give -- COMMAND or -d");
    if (options->runs > 1 && options->by & (KT_BY_PID | KT_BY_TID) && !options->target.pids.count)
        cli_usage_error("each run of -r has other pids; use --by comm");
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct options *options = state->input;
    struct kt_error err;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->target;
        state->child_inputs[1] = &options->events;
        state->child_inputs[2] = &options->metrics;
        break;
    case BY:
        cli_check_option(kt_sheet_parse_by(value, &options->by, &err), "--by", &err);
        break;
    case 'I':
        cli_check_option(kt_parse_duration(value, KT_NS_PER_MS, &options->interval_ns, &err), "-I",
                         &err);
        break;
    case 'r':
        cli_check_option(kt_parse_u64(value, 1, MAX_RUNS, &options->runs, &err), "-r", &err);
        break;
    case 'x':
        options->separator = strcmp(value, "\\t") ? value : "\t";
        break;
    case 'j':
        options->json = true;
        break;
    case LABELS:
        options->labels = true;
        break;
    case 'o':
        options->output = value;
        break;
    case FROM:
        options->from = value;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp parser = {
    .options = option_list,
    .parser = parse_option,
    .args_doc = "[-- COMMAND [ARG...]]",
    .doc = "Count events exactly and print derived ratios. A cgroup's row includes its descendants."
           "\vExamples:\n"
           "  ktally stat -- make -j8\n"
           "  ktally stat -r 10 -- ./solver\n"
           "  ktally stat -G system.slice --by cgroup -M ipc,cache -d 10s\n"
           "  ktally stat -p 1234 --by tid -e task-clock,context-switches -I 1s -x,\n"
           "  ktally stat --metric 'cpi=cycles/instructions' -- ./solver\n"
           "  ktally stat --metrics perfgroups/skylakeX/L2.txt -- ./solver\n"
           "  ktally stat --from perf-stat.txt -M branch -j",
    .children = (const struct argp_child[]){{&cli_target_argp, 0, "Target:", 1},
                                            {&cli_events_argp, 0, "Events:", 2},
                                            {&cli_metric_argp, 0, "Metrics:", 3},
                                            {0}},
};

static void describe_target(const struct options *options, char *title, size_t size)
{
    const struct cli_target *target = &options->target;
    KT_AUTO_FCLOSE FILE *out = fmemopen(title, size - 1, "w");

    if (!out)
        return;
    fputs(target->pids.count ? "process id '" : target->cgroups.count ? "cgroup '" : "'", out);
    for (size_t i = 0; i < target->pids.count; i++)
        fprintf(out, "%s%d", i ? "," : "", target->pids.items[i]);
    for (size_t i = 0; i < target->cgroups.count; i++)
        fprintf(out, "%s%s", i ? "," : "", target->cgroups.items[i]);
    if (options->from || target->machine)
        fputs(options->from ? options->from : "system wide", out);
    else if (target->command && !target->pids.count && !target->cgroups.count)
        for (char **word = target->command; *word; word++)
            fprintf(out, "%s%s", word == target->command ? "" : " ", *word);
    fputc('\'', out);
}

static int open_output(struct session *session, struct kt_error *err)
{
    const struct options *options = &session->options;

    if (kt_outfile_open(&session->file, options->output, err))
        return -1;
    describe_target(options, session->title, sizeof(session->title));
    kt_clean_text(session->title);

    session->writer = (struct kt_stat_writer){.out = session->file.stream,
                                              .layout = options->json        ? KT_STAT_JSON
                                                        : options->separator ? KT_STAT_CSV
                                                                             : KT_STAT_TABLE,
                                              .separator = options->separator,
                                              .title = session->title,
                                              .metrics = session->metrics,
                                              .labels = options->labels,
                                              .colour = cli_wants_colour(session->file.stream),
                                              .group_digits = isatty(fileno(session->file.stream)),
                                              .notices = cli_notices};
    return 0;
}

static int print_sheet(struct session *session, const struct kt_sheet *sheet, struct kt_error *err)
{
    if (kt_stat_write(&session->writer, sheet, err))
        return -1;
    if (fflush(session->writer.out))
        return kt_fail_errno(err, errno, "cannot write '%s'", session->options.output);
    return 0;
}

static int print_saved(const struct kt_sheet *sheet, void *context, struct kt_error *err)
{
    struct session *session = context;
    char assumed[512];

    if (session->metrics && !session->writer.sheets) {
        kt_metrics_suggest_literal(
            session->metrics, KT_LITERAL_TARGET_CPU,
            kt_event_name_find(sheet->names.items, sheet->names.count, "task-clock") < 0);
        kt_metrics_assumptions(session->metrics, assumed, sizeof(assumed));
        if (*assumed)
            cli_say("assuming %s; for counts from another machine, set literals as in "
                    "--metric '#smt_on=1'",
                    assumed);
    }
    return print_sheet(session, sheet, err);
}

static int replay(struct session *session, struct kt_error *err)
{
    KT_AUTO_FREE char *text = NULL;

    if (kt_read_text(session->options.from, MAX_SAVED_SIZE, &text, err))
        return -1;
    if (kt_stat_read(text, &cli_notices, print_saved, session, err))
        return session->writer.sheets ? -1 : kt_fail_within(err, "%s", session->options.from);
    return 0;
}

/* perf stat's own, which include the stall events only where they can be counted. */
static int add_default_events(struct options *options, struct kt_error *err)
{
    const char *const specs[] = {options->target.machine ? "cpu-clock" : "task-clock",
                                 "context-switches,cpu-migrations,page-faults,cycles",
                                 "stalled-cycles-frontend", "stalled-cycles-backend",
                                 "instructions,branches,branch-misses"};
    struct cli_events *events = &options->events;

    for (size_t i = 0; i < KT_COUNT_OF(specs); i++) {
        if (kt_starts_with(specs[i], "stalled") &&
            !kt_events_can_be_counted(events->catalog, specs[i]))
            continue;
        if (kt_event_list_parse(&events->list, events->catalog, specs[i], err))
            return -1;
    }
    return 0;
}

static int choose_events(struct session *session, struct kt_error *err)
{
    struct options *options = &session->options;

    if (cli_events_resolve(&options->events, NULL, err))
        return -1;
    if (!kt_metrics_count(session->metrics))
        return options->events.specs.count ? 0 : add_default_events(options, err);
    kt_plan_note_target(session->metrics, options->target.machine, options->by);
    return kt_plan_make(session->metrics, options->events.catalog, &options->events.list,
                        &session->plan, err);
}

static void tell_of_uncore(const struct options *options)
{
    KT_VEC_EACH (event, &options->events.list.events)
        if (event->kind == KT_EVENT_UNCORE && !options->target.machine) {
            cli_say("uncore events such as '%s' count whole sockets, not just the target",
                    event->name);
            break;
        }
}

static int start_counting(struct session *session, struct kt_error *err)
{
    const struct options *options = &session->options;
    const struct kt_counter_options counting = {
        .events = &options->events.list, .by = options->by, .notices = cli_notices};

    if (cli_run_open(&options->target, &session->run, err) ||
        kt_counter_open(cli_run_scope(session->run), &counting, &session->counter, err))
        return -1;
    return cli_run_start(session->run, err);
}

static int fill_sheet(const struct session *session, const struct kt_counts *counts,
                      struct kt_sheet *sheet, struct kt_error *err)
{
    const struct kt_sheet_source source = {&session->options.events.list, counts,
                                           kt_scope_target_cgroup, cli_run_scope(session->run)};

    sheet->plan = session->plan;
    return kt_sheet_fill(sheet, &source, err);
}

static int print_counts(struct session *session, const struct kt_counts *counts,
                        struct kt_error *err)
{
    KT_CLEANUP(kt_sheet_free) struct kt_sheet sheet = {0};

    session->elapsed_ns += counts->elapsed_ns;
    session->failed_reads += counts->failed_reads;
    if (session->options.interval_ns)
        snprintf(sheet.stamp, sizeof(sheet.stamp), "%.9f", (double)session->elapsed_ns / 1e9);
    return fill_sheet(session, counts, &sheet, err) ? -1 : print_sheet(session, &sheet, err);
}

/* Prints each interval but the last, which is left in `counts`. */
static int count_a_run(struct session *session, struct kt_counts *counts, struct kt_error *err)
{
    const uint64_t interval_ns = session->options.interval_ns;
    /* Drains are at most a second apart, and one of them ends each interval. */
    const uint64_t steps = (interval_ns + KT_NS_PER_SECOND - 1) / KT_NS_PER_SECOND;
    const uint64_t step_ns = steps ? interval_ns / steps : KT_NS_PER_SECOND;
    uint64_t printed = 0;

    kt_counts_init(counts, session->options.by, session->options.events.list.events.count);
    if (start_counting(session, err))
        return -1;
    for (bool running = true; running;) {
        running = cli_run_wait(session->run, step_ns);

        const uint64_t ended = steps ? cli_run_elapsed_ns(session->run) / (step_ns * steps) : 0;
        if (kt_counter_drain(session->counter, counts, err))
            return -1;
        kt_scope_tidy(cli_run_scope(session->run));
        if (!running || ended == printed)
            continue;
        if (print_counts(session, counts, err))
            return -1;
        kt_counts_free(counts);
        printed = ended;
    }
    return 0;
}

static int measure_once(struct session *session, struct kt_error *err)
{
    KT_CLEANUP(kt_counts_free) struct kt_counts counts = {0};

    return count_a_run(session, &counts, err) ? -1 : print_counts(session, &counts, err);
}

/* A signal ends the series. The run that it cut short is left out, unless there is no other. */
static int measure_repeatedly(struct session *session, struct kt_error *err)
{
    KT_CLEANUP(kt_repeats_free) struct kt_repeats repeats = {0};
    KT_CLEANUP(kt_counts_free) struct kt_counts total;
    KT_CLEANUP(kt_sheet_free) struct kt_sheet means = {0};
    bool signalled = false;

    kt_counts_init(&total, session->options.by, session->options.events.list.events.count);
    for (uint64_t run = 0; run < session->options.runs && !signalled; run++) {
        KT_CLEANUP(kt_counts_free) struct kt_counts counts = {0};
        KT_CLEANUP(kt_sheet_free) struct kt_sheet sheet = {0};
        kt_counter_free(KT_TAKE(session->counter));

        const int status = cli_run_close(KT_TAKE(session->run));
        session->earlier_status = status ? status : session->earlier_status;
        if (count_a_run(session, &counts, err))
            return -1;
        signalled = cli_run_is_signalled(session->run);
        if ((!signalled || !run) &&
            (fill_sheet(session, &counts, &sheet, err) || kt_repeats_add(&repeats, &sheet, err) ||
             kt_counts_add(&total, &counts, err)))
            return -1;
    }
    session->failed_reads = total.failed_reads;
    if (fill_sheet(session, &total, &means, err) || kt_repeats_average(&repeats, &means, err))
        return -1;
    return print_sheet(session, &means, err);
}

static int measure(struct session *session, struct kt_error *err)
{
    if (choose_events(session, err))
        return -1;
    tell_of_uncore(&session->options);
    if (session->options.runs > 1 ? measure_repeatedly(session, err) : measure_once(session, err))
        return -1;
    cli_say_failed_reads(session->failed_reads);
    return 0;
}

/* Returns the command's exit status. */
static int close_session(struct session *session)
{
    kt_counter_free(session->counter);
    kt_outfile_discard(&session->file);
    kt_stat_writer_free(&session->writer);
    kt_plan_free(session->plan);
    kt_metrics_free(session->metrics);

    const int status = cli_run_close(session->run);
    cli_metric_options_free(&session->options.metrics);
    cli_events_free(&session->options.events);
    cli_target_free(&session->options.target);
    return status ? status : session->earlier_status;
}

int cli_stat(int argc, char **argv)
{
    struct session session = {0};
    struct kt_error err;

    cli_parse(&parser, argc, argv, &session.options);
    check_options(&session.options);
    if (!session.options.output)
        session.options.output = cli_target_usual_output(
            &session.options.target, !session.options.json && !session.options.separator);

    const bool failed = cli_metrics_open(&session.options.metrics, &session.metrics, &err) ||
                        open_output(&session, &err) ||
                        (session.options.from ? replay(&session, &err) : measure(&session, &err)) ||
                        kt_outfile_commit(&session.file, &err);
    const int status = close_session(&session);
    return failed ? cli_fail(&err) : status;
}

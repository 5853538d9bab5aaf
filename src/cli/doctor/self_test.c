#include "cli/doctor/self_test.h"

#include <inttypes.h>
#include <math.h>
#include <sched.h>
#include <stdarg.h>

#include "base/util.h"
#include "cli/cli.h"
#include "cli/doctor/measure.h"
#include "host/kernel.h"

/* Arm allows 31 counters, beside those for cycles and instructions. */
#define MULTIPLEXED_COPIES 40
/* Below this share of its time, a count that should have been exact is only an estimate. */
#define WHOLE_SHARE 0.99

#ifdef __aarch64__
/* Arm's PMU takes the modifier p and ignores it, so opening an event proves nothing. */
#define CAN_BE_PRECISE false
#else
#define CAN_BE_PRECISE true
#endif

enum verdict {
    AGREES,
    DISAGREES,
    LACKING, /* the machine does not have the feature */
    UNKNOWN, /* it has, but something else got in the way */
    FAILED,  /* ktally could not measure */
    VERDICT_COUNT,
};

static const char *const verdict_names[] = {"agrees", "disagrees", "lacking", "unknown", "failed"};

struct result {
    enum verdict verdict;
    double expected, low, high, measured; /* NaN where there is none */
    char detail[1200];
};

struct session {
    struct kt_event_catalog *catalog;
    struct kt_table table;
    size_t verdicts[VERDICT_COUNT];
};

KT_PRINTF(3, 4)
static void conclude(struct result *result, enum verdict verdict, const char *format, ...)
{
    va_list arguments;

    result->verdict = verdict;
    va_start(arguments, format);
    vsnprintf(result->detail, sizeof(result->detail), format, arguments);
    va_end(arguments);
}

static double basis_of(const struct cli_trial *trial, const struct cli_reading *reading)
{
    switch (trial->basis) {
    case CLI_BASIS_ROUNDS:
        return (double)reading->truth.work.rounds;
    case CLI_BASIS_SWITCHES:
        return (double)reading->truth.switches;
    case CLI_BASIS_COUNT:
        return reading->counted;
    default:
        return (double)reading->truth.cpu_ns;
    }
}

static void find_range(const struct cli_trial *trial, const struct cli_reading *reading,
                       struct result *result)
{
    const double basis = basis_of(trial, reading);
    const double most = trial->basis == CLI_BASIS_CLOCK ? (double)reading->truth.elapsed_ns : basis;
    /*
     * A CPU's period runs on through other tasks, so each stay on the CPU gains or loses a part of
     * one sample, with a standard deviation of a half at most. This allows for four of those.
     */
    const double chance =
        trial->period > 1 ? 2 * sqrt((double)reading->truth.switches + 1) * (double)trial->period
                          : 0;

    result->expected = trial->expected * basis;
    result->low = fmax(ceil(trial->low * basis - chance), 0);
    result->high = floor(trial->high * most + chance);
}

/* Whether the samples fall short only by what the kernel held back, which a profile shows too. */
static bool was_held_back(const struct cli_trial *trial, const struct cli_reading *reading,
                          const struct result *result)
{
    const double skipped = (double)reading->skipped_overflows * (double)trial->period;

    return trial->period > 1 && reading->sampled_right < result->low &&
           reading->sampled_right >= 0.9 * reading->sampled &&
           (reading->throttles || reading->sampled_right + skipped >= result->low);
}

static void judge(const struct cli_trial *trial, const struct cli_reading *reading,
                  struct result *result)
{
    const bool took_turns = reading->counted_share < WHOLE_SHARE;

    find_range(trial, reading, result);
    result->measured = trial->period ? reading->sampled_right : reading->counted;

    /* A PMU that counts nothing also samples nothing, and that is no agreement. */
    const bool in_range = result->measured >= result->low && result->measured <= result->high &&
                          (result->measured > 0 || !trial->expected);
    if (in_range && trial->multiplexes && !took_turns)
        conclude(result, UNKNOWN, "all %d events had a counter, so none was scaled",
                 MULTIPLEXED_COPIES);
    else if (in_range)
        conclude(result, AGREES, "%s", trial->about);
    else if (took_turns && isnan(reading->counted))
        conclude(result, UNKNOWN, "an event never got a counter; stop other users of the PMU");
    else if (took_turns && !trial->multiplexes)
        conclude(result, UNKNOWN,
                 "the event had a counter for only %.0f%% of the time; stop other users of the PMU",
                 100 * reading->counted_share);
    else if (was_held_back(trial, reading, result))
        conclude(result, UNKNOWN,
                 "the kernel skipped %" PRIu64 " overflows, and throttled %" PRIu64
                 " times; try again on a quieter machine",
                 reading->skipped_overflows, reading->throttles);
    else if (reading->sampled > reading->sampled_right)
        conclude(result, DISAGREES, "%s; another %.0f had other stacks", trial->about,
                 reading->sampled - reading->sampled_right);
    else
        conclude(result, DISAGREES, "%s", trial->about);
}

static int parse_events(struct kt_event_catalog *catalog, const struct cli_trial *trial,
                        struct kt_event_list *events, struct kt_error *err)
{
    char watchpoint[64];

    if (!trial->event)
        return 0;
    snprintf(watchpoint, sizeof(watchpoint), "mem:0x%" PRIxPTR "%s", (uintptr_t)&cli_watched_word,
             trial->event);
    for (int i = 0; i < (trial->multiplexes ? MULTIPLEXED_COPIES : 1); i++)
        if (kt_event_list_parse(events, catalog, trial->watches ? watchpoint : trial->event, err))
            return -1;
    return 0;
}

/* Opens the event as the trial will need it, on the trial's type of core. */
static int try_event(const struct cli_trial *trial, const struct kt_event *event, int cpu,
                     struct kt_error *err)
{
    const struct perf_event_attr *encoding = kt_event_attr_on(event, cpu);

    if (!encoding || (trial->precise && !CAN_BE_PRECISE))
        return kt_fail_code(err, EOPNOTSUPP, "CPU %d has no '%s'", cpu, event->name);

    struct perf_event_attr attr = *encoding;
    attr.disabled = 1;
    attr.sample_period = trial->period;
    KT_AUTO_CLOSE int fd = kt_event_open(event, &attr, cpu, -1, err);
    return fd < 0 ? -1 : 0;
}

static void run_trial(struct kt_event_catalog *catalog, const struct cli_trial *trial, int cpu,
                      struct result *result)
{
    KT_CLEANUP(kt_event_list_free) struct kt_event_list events = {0};
    struct cli_reading reading;
    struct kt_error err;

    if (parse_events(catalog, trial, &events, &err)) {
        conclude(result, FAILED, "%s", err.message);
        return;
    }
    if (trial->event && try_event(trial, events.events.items, cpu, &err)) {
        if (kt_event_is_unsupported(err.code))
            conclude(result, LACKING, "needs %s", trial->feature);
        else
            conclude(result, err.code == EBUSY || err.code == ENOSPC ? UNKNOWN : FAILED, "%s",
                     err.message);
    } else if (trial->period && !kt_kernel_user_reads_are_safe()) {
        conclude(result, LACKING, "needs a kernel on which BPF can safely read user stacks");
    } else if (cli_measure(trial, &events, cpu, &reading, &err)) {
        conclude(result, FAILED, "%s", err.message);
    } else {
        judge(trial, &reading, result);
    }
}

static void put_amount(struct kt_table *table, double amount)
{
    if (amount < 0x1p63)
        kt_table_integer(table, llround(amount));
    else
        kt_table_real(table, amount);
}

/* `cpu` is -1 for a type of core that this process may not run on. */
static void add_trial(struct session *session, const struct cli_trial *trial, int cpu)
{
    struct result result = {.expected = NAN, .low = NAN, .high = NAN, .measured = NAN};
    struct kt_table *table = &session->table;

    if (cpu < 0)
        conclude(&result, UNKNOWN, "this process may run on no core of one type");
    else
        run_trial(session->catalog, trial, cpu, &result);
    session->verdicts[result.verdict]++;
    kt_table_text(table, trial->name);
    put_amount(table, cpu < 0 ? NAN : (double)cpu);
    put_amount(table, result.expected);
    put_amount(table, result.low);
    put_amount(table, result.high);
    put_amount(table, result.measured);
    kt_table_text(table, verdict_names[result.verdict]);
    kt_table_text(table, result.detail);
}

/* The last of the allowed CPUs, since the first tends to take the interrupts. -1 if there is none.
 */
static int choose_cpu(const struct kt_cpu_set *allowed, const struct kt_cpu_set *of_type)
{
    int chosen = -1;

    for (int cpu = -1; (cpu = kt_cpu_set_next(allowed, cpu)) >= 0;)
        if (!of_type || kt_cpu_set_has(of_type, cpu))
            chosen = cpu;
    return chosen;
}

static int add_trials(struct session *session, struct kt_error *err)
{
    KT_CLEANUP(kt_event_list_free) struct kt_event_list cycles = {0};
    struct kt_cpu_set allowed = {0};

    if (sched_getaffinity(0, sizeof(allowed.words), (cpu_set_t *)allowed.words))
        return kt_fail_errno(err, errno, "cannot tell which CPUs this process may use");
    if (kt_event_list_parse(&cycles, session->catalog, "cycles", err))
        return -1;
    for (size_t i = 0; i < cli_trial_count; i++)
        if (!cli_trials[i].hardware)
            add_trial(session, &cli_trials[i], choose_cpu(&allowed, NULL));
    /* A generic event has one encoding for each type of core. */
    KT_VEC_EACH (type, &cycles.events.items->instances)
        for (size_t i = 0; i < cli_trial_count; i++)
            if (cli_trials[i].hardware)
                add_trial(session, &cli_trials[i], choose_cpu(&allowed, type->cpus));
    return 0;
}

int cli_self_test(struct kt_event_catalog *catalog, enum kt_table_format format, bool *sound,
                  struct kt_error *err)
{
    static const struct kt_column columns[] = {
        {"check", .heading = "CHECK"},       {"cpu", .heading = "CPU"},
        {"expected", .heading = "EXPECTED"}, {"low", .heading = "LOW"},
        {"high", .heading = "HIGH"},         {"measured", .heading = "MEASURED"},
        {"status", .heading = "STATUS"},     {"detail", .heading = "DETAIL"},
    };
    struct session session = {.catalog = catalog};
    const size_t *verdicts = session.verdicts;

    for (size_t i = 0; i < KT_COUNT_OF(columns); i++)
        kt_table_column(&session.table, columns[i]);

    const bool failed = add_trials(&session, err) ||
                        kt_table_write(&session.table, format, true, stdout, err) || cli_flush(err);
    kt_table_free(&session.table);
    if (failed)
        return -1;
    if (format == KT_TABLE_TEXT)
        cli_say("%zu agree, %zu disagree, %zu lacking, %zu unknown, %zu failed", verdicts[AGREES],
                verdicts[DISAGREES], verdicts[LACKING], verdicts[UNKNOWN], verdicts[FAILED]);
    *sound = !verdicts[DISAGREES] && !verdicts[FAILED];
    return 0;
}

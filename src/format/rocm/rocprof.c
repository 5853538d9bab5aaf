/* rocprofv3's sample CSV, and the kernel trace that names its dispatches. */
#include "format/rocm/rocprof.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "format/rocm/sheet.h"
#include "format/rocm/text.h"

/* A spreadsheet keeps 15 to 17 digits, so a mask of 18 or more then ends in zeros. */
#define WIDE_MASK 100000000000000000ULL

/* Both files begin their lists with the two ids. */
enum {
    DISPATCH_ID,
    CORRELATION_ID,
    ID_COUNT,
};

enum {
    KERNEL_NAME = ID_COUNT,
    AGENT_ID,
};

enum {
    EXEC_MASK = ID_COUNT,
    INSTRUCTION,
    COMMENT,
    ISSUED,
    STALL_REASON,
};

static const char *const trace_columns[] = {"Dispatch_Id", "Correlation_Id", "Kernel_Name",
                                            "Agent_Id"};
static const char *const sample_columns[] = {
    "Dispatch_Id",         "Correlation_Id",          "Exec_Mask",   "Instruction",
    "Instruction_Comment", "Wave_Issued_Instruction", "Stall_Reason"};

struct reader {
    struct kt_gpu_tally tally;
    struct kt_dispatches by[ID_COUNT];
    size_t join; /* the id to join on, or ID_COUNT without a trace */
    bool saw_exact_mask, saw_round_mask;
    struct kt_error round_mask; /* the error to give if no mask turns out exact */
};

static int check_trace_header(struct kt_sheet *sheet, void *context)
{
    struct reader *reader = context;

    for (size_t id = 0; id < ID_COUNT; id++)
        reader->by[id].given = kt_sheet_has(sheet, id);
    if (kt_sheet_require(sheet, KERNEL_NAME))
        return -1;
    return reader->by[CORRELATION_ID].given ? 0 : kt_sheet_require(sheet, DISPATCH_ID);
}

/* One call, such as a graph's launch, can start several kernels under one correlation id. */
static int add_dispatch(struct reader *reader, struct kt_sheet *sheet, size_t column,
                        struct kt_dispatch dispatch)
{
    struct kt_dispatches *dispatches = &reader->by[column];
    uint64_t id;
    uint32_t index;

    if (kt_sheet_number(sheet, column, &id))
        return -1;
    const int added = kt_intern_add(&dispatches->ids, &id, sizeof(id), &index);
    if (added)
        return added > 0 && kt_vec_push(&dispatches->all, dispatch)
                   ? 0
                   : kt_fail_memory(reader->tally.err);

    struct kt_dispatch *known = &dispatches->all.items[index];
    if (known->kernel == dispatch.kernel && known->device == dispatch.device)
        return 0;
    if (column == DISPATCH_ID)
        return kt_sheet_fail(sheet, column,
                             "%s is already another kernel's; give the trace of one process",
                             kt_sheet_text(sheet, column));
    known->device = known->device == dispatch.device ? known->device : 0;
    return known->kernel == dispatch.kernel
               ? 0
               : kt_gpu_tally_name(&reader->tally, "[several kernels]", &known->kernel);
}

/* Old traces give a bare number where later ones write "Agent 2". */
static int name_agent(struct reader *reader, const struct kt_sheet *sheet, uint32_t *name)
{
    const char *text = kt_sheet_text(sheet, AGENT_ID);
    uint64_t number;

    if (strspn(text, KT_DIGITS) && !kt_sheet_number(sheet, AGENT_ID, &number))
        return kt_gpu_tally_format_name(&reader->tally, name, "Agent %" PRIu64, number);
    return kt_gpu_tally_name(&reader->tally, text, name);
}

static int read_trace_row(struct kt_sheet *sheet, void *context)
{
    struct reader *reader = context;
    struct kt_dispatch dispatch;

    if (name_agent(reader, sheet, &dispatch.device) ||
        kt_gpu_tally_name(&reader->tally, kt_sheet_text(sheet, KERNEL_NAME), &dispatch.kernel))
        return -1;
    for (size_t id = 0; id < ID_COUNT; id++)
        if (kt_sheet_has(sheet, id) && add_dispatch(reader, sheet, id, dispatch))
            return -1;
    return 0;
}

static int check_sample_header(struct kt_sheet *sheet, void *context)
{
    struct reader *reader = context;

    if (kt_sheet_require(sheet, EXEC_MASK) || kt_sheet_require(sheet, INSTRUCTION) ||
        (kt_sheet_has(sheet, STALL_REASON) && kt_sheet_require(sheet, ISSUED)))
        return -1;
    if (reader->tally.place_mask)
        return kt_fail_usage(reader->tally.err,
                             "rocprofv3's CSV has no hardware ids to group by; import its JSON");
    for (reader->join = 0; reader->join < ID_COUNT; reader->join++)
        if (reader->by[reader->join].given && kt_sheet_has(sheet, reader->join))
            return 0;
    for (size_t id = 0; id < ID_COUNT; id++)
        if (reader->by[id].given)
            return kt_sheet_require(sheet, id);
    return 0;
}

/* A true mask may end in zeros by chance, but not every wide mask of a file. */
static int read_mask(struct reader *reader, struct kt_sheet *sheet, uint64_t *mask)
{
    if (kt_sheet_number(sheet, EXEC_MASK, mask))
        return -1;
    if (*mask < WIDE_MASK)
        return 0;
    reader->saw_exact_mask |= *mask % 1000 != 0;
    if (!reader->saw_exact_mask && !reader->saw_round_mask) {
        kt_sheet_error(
            sheet, EXEC_MASK,
            "is '%s', which a spreadsheet has rounded; import the file as rocprofv3 wrote it",
            kt_sheet_text(sheet, EXEC_MASK));
        reader->round_mask = *reader->tally.err;
        reader->saw_round_mask = true;
    }
    return 0;
}

static int read_state(struct kt_sheet *sheet, enum kt_wave_state *state)
{
    const char *text = kt_sheet_text(sheet, ISSUED);
    uint64_t issued = !strcasecmp(text, "true");

    *state = KT_WAVE_UNKNOWN;
    if (!kt_sheet_has(sheet, ISSUED))
        return 0;
    if ((!issued && strcasecmp(text, "false") != 0 && kt_sheet_number(sheet, ISSUED, &issued)) ||
        issued > 1)
        return kt_sheet_fail(sheet, ISSUED, "is '%.40s'; expected 0 or 1", text);
    *state = issued ? KT_WAVE_ISSUED : KT_WAVE_STALLED;
    return 0;
}

static int read_sample_row(struct kt_sheet *sheet, void *context)
{
    struct reader *reader = context;
    struct kt_gpu_tally *tally = &reader->tally;
    struct kt_gpu_site site = {0};
    enum kt_wave_state state;
    uint64_t mask, id;

    if (read_mask(reader, sheet, &mask) || read_state(sheet, &state) ||
        kt_gpu_tally_name(tally, kt_sheet_text(sheet, INSTRUCTION), &site.instruction) ||
        kt_gpu_tally_name(tally, kt_sheet_text(sheet, COMMENT), &site.line))
        return -1;
    /* Rows of issued waves hold a reason too, which means nothing. */
    if (state == KT_WAVE_STALLED &&
        kt_gpu_tally_reason(tally, kt_sheet_text(sheet, STALL_REASON), &site.reason))
        return -1;
    if (reader->join < ID_COUNT) {
        if (kt_sheet_number(sheet, reader->join, &id))
            return -1;
        const struct kt_dispatch *dispatch = kt_dispatches_find(&reader->by[reader->join], id);
        site.device = dispatch ? dispatch->device : 0;
        site.kernel = dispatch ? dispatch->kernel : tally->unmatched;
    }
    return kt_gpu_tally_add(tally, &site, kt_wave_sample(mask, state));
}

static const struct kt_sheet_layout trace_layout = {"a kernel trace", trace_columns,
                                                    KT_COUNT_OF(trace_columns), check_trace_header,
                                                    read_trace_row};
static const struct kt_sheet_layout sample_layout = {"a PC sampling file", sample_columns,
                                                     KT_COUNT_OF(sample_columns),
                                                     check_sample_header, read_sample_row};

/* Steps over white space, and returns the next byte without taking it. */
static int peek(FILE *stream, uint64_t *line)
{
    int byte;

    while ((byte = getc(stream)) == ' ' || byte == '\n')
        *line += byte == '\n';
    return ungetc(byte, stream);
}

static int read_trace(struct kt_rocm_input trace, void *context)
{
    struct reader *reader = context;

    return kt_sheet_read(trace, 1, &trace_layout, reader, reader->tally.err);
}

static int read_samples(struct kt_rocm_input samples, void *context)
{
    struct reader *reader = context;
    uint64_t line = 1;

    if (peek(samples.stream, &line) == '{')
        return kt_rocprof_read_json(samples, line, &reader->tally, &reader->by[DISPATCH_ID]);
    if (kt_sheet_read(samples, line, &sample_layout, reader, reader->tally.err))
        return -1;
    if (!reader->saw_round_mask || reader->saw_exact_mask)
        return 0;
    *reader->tally.err = reader->round_mask;
    return -1;
}

static void free_reader(struct reader *reader)
{
    kt_gpu_tally_free(&reader->tally);
    for (size_t id = 0; id < ID_COUNT; id++) {
        kt_intern_free(&reader->by[id].ids);
        kt_vec_free(&reader->by[id].all);
    }
}

int kt_rocm_read_rocprof(struct kt_rocm_input samples, const struct kt_rocm_input *trace,
                         const struct kt_rocm_options *options, struct kt_profile *profile,
                         struct kt_rocm_summary *summary, struct kt_error *err)
{
    KT_CLEANUP(free_reader) struct reader reader = {0};

    if (kt_gpu_tally_init(&reader.tally, options, err) ||
        (trace && kt_rocm_read_text(*trace, read_trace, &reader, err)) ||
        kt_rocm_read_text(samples, read_samples, &reader, err))
        return -1;
    return kt_gpu_tally_write(&reader.tally, profile, summary);
}

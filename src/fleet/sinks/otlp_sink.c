/*
 * Exports an interval by OTLP/HTTP, in one request unless it is large. A bookmark in the store says
 * how many of its requests have been answered, so that those are never made again.
 */
#include "base/gzip.h"
#include "base/text.h"
#include "fleet/sinks/otlp_request.h"
#include "otlp.pb-c.h"

/* Pyroscope takes 16,000 samples and 2 MB at once, and a Collector passes 4 MiB on by gRPC. */
#define MAX_ROWS 15000
#define MAX_REQUEST_BYTES (1 << 20)

/* What the sink remembers between tries. */
struct memory {
    struct kt_error refusal; /* the latest */
    bool has_warned;
};

struct exporter {
    struct memory *memory;
    const struct kt_batch *batch;
    struct kt_http *http;
    struct kt_bookmark bookmark;
};

/* A failure's body is a message that holds the text, which is never longer than the whole. */
static void unwrap_status(char *body, size_t size)
{
    Kt__Otlp__Status *status = kt__otlp__status__unpack(NULL, size, (const uint8_t *)body);

    if (status && *status->message)
        snprintf(body, size + 1, "%s", status->message);
    kt__otlp__status__free_unpacked(status, NULL);
}

static enum kt_outcome read_response(const struct exporter *exporter, const struct kt_bytes *body,
                                     struct kt_error *err)
{
    Kt__Otlp__Response *response = kt__otlp__response__unpack(NULL, body->size, body->data);

    if (!response) {
        kt_error_set(err, false, 0, "the server at --otlp does not answer as OTLP/HTTP does");
        return KT_TRY_AGAIN;
    }
    const Kt__Otlp__PartialSuccess *partial = response->partial_success;
    const long long rejected = partial ? partial->rejected_profiles : 0;
    char text[400];

    snprintf(text, sizeof(text), "%s", partial ? partial->message : "");
    kt__otlp__response__free_unpacked(response, NULL);
    kt_clean_text(text);
    if (rejected) {
        kt_error_set(err, false, 0, "the OTLP receiver rejected %lld of its profiles: %s", rejected,
                     *text ? text : "it gave no reason");
        return KT_REFUSED;
    }
    if (*text && !exporter->memory->has_warned)
        kt_notice(exporter->batch->notices, "the OTLP receiver warns: %s", text);
    exporter->memory->has_warned |= *text != '\0';
    return KT_DONE;
}

static enum kt_outcome post(const struct exporter *exporter, const struct kt_bytes *plain,
                            struct kt_error *err)
{
    struct kt_request request = {
        .path = "/v1development/profiles",
        .headers = {"Content-Type: application/x-protobuf", "Content-Encoding: gzip"},
        .unwrap = unwrap_status};
    KT_CLEANUP(kt_bytes_free) struct kt_bytes packed = {0};
    KT_CLEANUP(kt_reply_free) struct kt_reply reply = {0};

    if (kt_gzip(plain, &packed, err))
        return KT_TRY_AGAIN;
    request.body = packed;
    const enum kt_outcome outcome = kt_http_post(exporter->http, &request, &reply, err);
    if (outcome == KT_DONE)
        return read_response(exporter, &reply.body, err);
    /* After a 500 the receiver may have kept any part, and OTLP forbids another try. */
    if (reply.status == 500)
        ++*exporter->batch->unknown;
    return reply.status == 500 || kt_reply_is_series_limit(&reply) ? KT_REFUSED : outcome;
}

/* False if the request must be made again. */
static bool export(struct exporter *exporter, const struct kt_bytes *plain, struct kt_error *err)
{
    const enum kt_outcome outcome = post(exporter, plain, err);
    struct kt_error ignored;

    if (outcome == KT_TRY_AGAIN)
        return false;
    if (outcome == KT_REFUSED) {
        exporter->bookmark.refused = true;
        exporter->memory->refusal = *err;
    }
    exporter->bookmark.requests++;
    /* If the disk fails, the bookmark still holds for as long as this agent lives. */
    kt_store_set_bookmark(exporter->batch->store, exporter->batch->queue, &exporter->bookmark,
                          &ignored);
    return true;
}

static enum kt_outcome send_batch(void *state, struct kt_http *http, const struct kt_batch *batch,
                                  struct kt_error *err)
{
    struct exporter exporter = {state, batch, http, kt_batch_bookmark(batch)};
    KT_CLEANUP(kt_series_free) struct kt_series series = {0};
    uint64_t requests = 0;

    if (!batch->intervals->blocks[KT_PART_PROFILE])
        return KT_DONE;
    if (kt_series_read(batch, &series, err))
        return kt_local_failure(err);
    for (size_t first = 0, count = MAX_ROWS; first < series.rows.count;) {
        KT_CLEANUP(kt_bytes_free) struct kt_bytes plain = {0};
        count = KT_MIN(count, series.rows.count - first);
        if (kt_otlp_encode(&series, first, first + count, &plain, err))
            return kt_local_failure(err);
        if (plain.size > MAX_REQUEST_BYTES && count > 1)
            count /= 2;
        else if (requests++ >= exporter.bookmark.requests && !export(&exporter, &plain, err))
            return KT_TRY_AGAIN;
        else
            first += count;
    }
    if (!exporter.bookmark.refused)
        return KT_DONE;
    *err = exporter.memory->refusal;
    kt_error_prefix(err, "not all of it was taken");
    return KT_REFUSED;
}

const struct kt_sink kt_otlp_sink = {
    .url = {"otlp", "Export profiles by OTLP/HTTP to this base URL (schema 1.10 and 1.11, alpha)"},
    .auth_file = {"otlp-auth-file",
                  "Holds USER:PASSWORD, 'Bearer TOKEN' or 'Header NAME: VALUE'; or set "
                  "KTALLY_OTLP_AUTH"},
    .tenant = {"otlp-tenant", "Sent as X-Scope-OrgID"},
    .title = "the OTLP receiver",
    .auth_variable = "KTALLY_OTLP_AUTH",
    .auth_file_variable = "KTALLY_OTLP_AUTH_FILE",
    .max_batch = 1,
    .state_size = sizeof(struct memory),
    .send = send_batch,
};

/*
 * Pushes an interval to Pyroscope, as one series for each event and cgroup. The server adds up what
 * it gets, so nothing that it took may be sent again. It also takes or refuses each series of a
 * request alone, and its reply does not say which. So each request holds one series, and a bookmark
 * in the store, written before each is sent, says how many have been made.
 */
#include <resolv.h>
#include <string.h>

#include "base/gzip.h"
#include "base/text.h"
#include "fleet/sinks/copier.h"
#include "fleet/sinks/series.h"
#include "format/pprof.h"

/* The server's defaults are 16,000 samples, a burst of 2 MB uncompressed and labels of 2,048. */
#define MAX_SAMPLES 15000
#define MAX_REQUEST_BYTES (1 << 20)
#define MAX_VALUE_BYTES 2047
/* It allows 30 labels, among which it counts __name__ and a sample's wait and behind. */
#define MAX_LABELS 27

#define PUSH_PATH "/push.v1.PusherService/Push"

/* What the sink remembers between tries. */
struct memory {
    bool in_doubt; /* the last request's fate is unknown, so the server is asked before the next */
    struct kt_error refusal; /* the latest */
};

struct pusher {
    struct memory *memory;
    const struct kt_batch *batch;
    struct kt_bookmark bookmark;
    struct kt_http *http;
    struct kt_series series;
    const struct kt_profile_event *event;
    char type[KT_TYPE_NAME_SIZE];
    KT_VEC(size_t) entries; /* the rows of the cgroup at hand that have the event */
    uint64_t requests;      /* of this interval so far, whether made now or before */
    bool must_wait;         /* for the server, as opposed to a failure on this side */
};

static void pusher_free(struct pusher *pusher)
{
    kt_series_free(&pusher->series);
    kt_vec_free(&pusher->entries);
}

/* A push is answered with a JSON object, which tells Pyroscope from a server that takes anything.
 */
static enum kt_outcome post(struct kt_http *http, const char *body, struct kt_reply *reply,
                            struct kt_error *err)
{
    const struct kt_request request = {.path = PUSH_PATH,
                                       .headers = {"Content-Type: application/json"},
                                       .body = {(void *)body, strlen(body)},
                                       .only_once = true};
    const enum kt_outcome outcome = kt_http_post(http, &request, reply, err);

    if (outcome != KT_DONE)
        return outcome;
    json_auto_t *answer = json_loads(reply->body.data, 0, NULL);
    if (json_is_object(answer))
        return KT_DONE;
    kt_error_set(err, false, 0, "the server at --pyroscope does not answer as Pyroscope does");
    return KT_TRY_AGAIN;
}

/*
 * A timeout, a gateway's error or the server's own failure may come after the series was stored.
 * A 503 says that it was not, unless a proxy gives it for a connection that broke under it.
 */
static bool fate_is_unknown(const struct kt_reply *reply)
{
    if (reply->status == 503)
        return strstr(reply->body.data, "connection termination");
    return reply->was_sent && (!reply->status || reply->status == 408 || reply->status >= 499);
}

/* A push of nothing costs nothing if it is lost, so no series is risked while that fails. */
static bool server_is_back(const struct pusher *pusher, struct kt_error *err)
{
    KT_CLEANUP(kt_reply_free) struct kt_reply reply;

    return post(pusher->http, "{\"series\":[]}", &reply, err) != KT_TRY_AGAIN;
}

static int save_bookmark(const struct pusher *pusher, struct kt_error *err)
{
    return kt_store_set_bookmark(pusher->batch->store, pusher->batch->queue, &pusher->bookmark,
                                 err);
}

static int send_series(struct pusher *pusher, const char *body, struct kt_error *err)
{
    KT_CLEANUP(kt_reply_free) struct kt_reply reply = {0};
    struct kt_bookmark *bookmark = &pusher->bookmark;
    struct kt_error ignored;

    pusher->must_wait = pusher->memory->in_doubt && !server_is_back(pusher, err);
    if (pusher->must_wait)
        return -1;
    bookmark->requests++;
    bookmark->awaits_reply = true;
    /* If the disk fails, the bookmark still holds for as long as this agent lives. */
    save_bookmark(pusher, &ignored);

    const enum kt_outcome outcome = post(pusher->http, body, &reply, err);
    pusher->memory->in_doubt = fate_is_unknown(&reply);
    bookmark->awaits_reply = false;
    if (pusher->memory->in_doubt) {
        ++*pusher->batch->unknown;
        kt_error_prefix(err, "one series may or may not have arrived, and is not sent again");
        pusher->must_wait = true;
    } else if (outcome == KT_REFUSED || kt_reply_is_series_limit(&reply)) {
        bookmark->refused = true;
        pusher->memory->refusal = *err;
    } else if (outcome == KT_TRY_AGAIN) {
        bookmark->requests--;
        pusher->must_wait = true;
    }
    save_bookmark(pusher, &ignored);
    return pusher->must_wait ? -1 : 0;
}

static json_t *base64(const struct kt_bytes *bytes)
{
    const size_t room = bytes->size / 3 * 4 + 5;
    KT_AUTO_FREE char *text = malloc(room);
    const int length = text ? b64_ntop(bytes->data, bytes->size, text, room) : -1;

    return length < 0 ? NULL : json_stringn_nocheck(text, (size_t)length);
}

static int add_label(json_t *labels, const char *name, const char *value)
{
    char kept[MAX_VALUE_BYTES + 1];

    snprintf(kept, sizeof(kept), "%s", value);
    kt_clean_text(kept);
    return json_array_append_new(labels, json_pack("{ss ss}", "name", name, "value", kept));
}

static bool is_in_cgroup_path(const char *key)
{
    return !strcmp(key, "unit") || !strcmp(key, "pod") || !strcmp(key, "container");
}

/* If the labels are too many, those that the cgroup's path repeats give way. */
static json_t *labels_of(const struct pusher *pusher)
{
    json_auto_t *labels = json_array();
    char service[KT_SERVICE_NAME_SIZE];
    struct kt_label_set set;
    const char *name = kt_event_is_level(pusher->event) ? "memory" : pusher->type;
    int failed = add_label(labels, "__name__", strcmp(name, "cpu") != 0 ? name : "process_cpu");

    kt_series_labels(&pusher->series, pusher->entries.items[0], &set, service);
    for (size_t i = 0; i < set.count; i++)
        if (set.count <= MAX_LABELS || !is_in_cgroup_path(set.items[i].key))
            failed |= add_label(labels, set.items[i].key, set.items[i].value);
    return failed ? NULL : json_incref(labels);
}

/* The server makes a series of each set of these that a profile's samples have. */
static size_t labels_of_sample(const struct kt_row *row, struct kt_label *labels)
{
    size_t count = 0;

    for (size_t i = 0; i < row->label_count; i++)
        if (kt_label_varies_in_cgroup(row->labels[i].key) &&
            strcmp(row->labels[i].key, "comm") != 0)
            labels[count++] = row->labels[i];
    return count;
}

/* The command's name is the root frame: as a label it would multiply the series. */
static int encode(const struct pusher *pusher, size_t first, size_t count, struct kt_bytes *plain,
                  struct kt_error *err)
{
    const struct kt_profile_event *event = pusher->event;
    const struct kt_span span = pusher->series.usage.span;
    /* The server tells a level by its type's name, so it would add up a level's samples. */
    const bool sampled = event->columns.samples != KT_NO_COLUMN && !kt_event_is_level(event);
    KT_CLEANUP(kt_profile_freep) struct kt_profile *part = kt_profile_new();
    KT_CLEANUP(kt_copier_free) struct kt_copier copier = {part, .from = pusher->series.profile};
    struct kt_event_columns columns;
    uint8_t *bytes;

    if (!part)
        return kt_fail_memory(err);
    if (kt_profile_add_event(part, pusher->type, event->unit, sampled, event->period, &columns,
                             err))
        return -1;
    /* A series' parts in different requests get different times, so none looks like a repeat. */
    if (kt_profile_cover(
            part, (struct kt_span){span.start_unix_ns + first * 1000, span.duration_ns}, err))
        return -1;
    for (size_t i = first; i < first + count; i++) {
        const struct kt_row row = kt_series_row(&pusher->series, pusher->entries.items[i]);
        struct kt_label labels[KT_PROFILE_MAX_LABELS];
        const struct kt_value values[] = {
            {columns.total, row.values[event->columns.total]},
            {columns.samples, sampled ? row.values[event->columns.samples] : 0}};
        const struct kt_sample sample = {
            row.frames, row.depth, labels, labels_of_sample(&row, labels), values, 1 + sampled};
        if (kt_copier_add(&copier, kt_row_label(&row, "comm"), &sample, err))
            return -1;
    }
    if (kt_pprof_encode(part, &bytes, &plain->size, err))
        return -1;
    plain->data = bytes;
    return 0;
}

static int add_series(struct pusher *pusher, const struct kt_bytes *plain, struct kt_error *err)
{
    KT_CLEANUP(kt_bytes_free) struct kt_bytes packed = {0};

    if (pusher->requests++ < pusher->bookmark.requests)
        return 0;
    if (kt_gzip(plain, &packed, err))
        return -1;
    json_auto_t *document = json_pack("{s[{so s[{so}]}]}", "series", "labels", labels_of(pusher),
                                      "samples", "raw_profile", base64(&packed));
    KT_AUTO_FREE char *body = json_dumps(document, JSON_COMPACT);
    return body ? send_series(pusher, body, err) : kt_fail_memory(err);
}

/* Takes as many of one cgroup's entries at a time as fit. */
static int push_cgroup(struct pusher *pusher, struct kt_error *err)
{
    const size_t end = pusher->entries.count;

    for (size_t first = 0, count = MAX_SAMPLES; first < end;) {
        KT_CLEANUP(kt_bytes_free) struct kt_bytes plain = {0};
        count = KT_MIN(count, end - first);
        if (encode(pusher, first, count, &plain, err))
            return -1;
        if (plain.size > MAX_REQUEST_BYTES && count > 1)
            count /= 2;
        else if (add_series(pusher, &plain, err))
            return -1;
        else
            first += count;
    }
    return 0;
}

static int push_event(struct pusher *pusher, struct kt_error *err)
{
    const struct kt_series *series = &pusher->series;

    kt_series_type(pusher->event, pusher->type);
    for (size_t at = 0; at < series->rows.count;) {
        pusher->entries.count = 0;
        for (const size_t end = kt_series_end(series, at); at < end; at++)
            if (kt_series_row(series, at).values[pusher->event->columns.total] > 0 &&
                !kt_vec_push(&pusher->entries, at))
                return kt_fail_memory(err);
        if (push_cgroup(pusher, err))
            return -1;
    }
    return 0;
}

static int push(struct pusher *pusher, struct kt_error *err)
{
    if (kt_series_read(pusher->batch, &pusher->series, err))
        return -1;
    for (size_t i = 0; i < kt_profile_event_count(pusher->series.profile); i++) {
        pusher->event = kt_profile_event(pusher->series.profile, i);
        if (push_event(pusher, err))
            return -1;
    }
    return 0;
}

static enum kt_outcome send_batch(void *state, struct kt_http *http, const struct kt_batch *batch,
                                  struct kt_error *err)
{
    KT_CLEANUP(pusher_free)
    struct pusher pusher = {state, batch, kt_batch_bookmark(batch), .http = http};

    if (!batch->intervals->blocks[KT_PART_PROFILE])
        return KT_DONE;
    /* The last agent was killed while it waited. */
    if (pusher.bookmark.awaits_reply) {
        ++*batch->unknown;
        pusher.bookmark.awaits_reply = false;
        save_bookmark(&pusher, err);
    }
    if (push(&pusher, err))
        return pusher.must_wait ? KT_TRY_AGAIN : kt_local_failure(err);
    if (!pusher.bookmark.refused)
        return KT_DONE;
    *err = pusher.memory->refusal;
    kt_error_prefix(err, "not all of its series were taken");
    return KT_REFUSED;
}

const struct kt_sink kt_pyroscope_sink = {
    .url = {"pyroscope", "Push profiles to Pyroscope"},
    .auth_file = {"pyroscope-auth-file",
                  "Holds USER:PASSWORD or 'Bearer TOKEN'; or set KTALLY_PYROSCOPE_AUTH"},
    .tenant = {"pyroscope-tenant", "Sent as X-Scope-OrgID"},
    .title = "Pyroscope",
    .auth_variable = "KTALLY_PYROSCOPE_AUTH",
    .auth_file_variable = "KTALLY_PYROSCOPE_AUTH_FILE",
    .max_batch = 1,
    .state_size = sizeof(struct memory),
    .send = send_batch,
};

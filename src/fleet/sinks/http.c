/* Posts with libcurl, and sorts each reply into done, to be tried again, or refused for good. */
#include "fleet/sinks/http.h"

#include <curl/curl.h>
#include <stdatomic.h>
#include <strings.h>

#include "base/infile.h"
#include "base/text.h"
#include "fleet/sinks/sink.h"

#define MAX_SECRET_BYTES 16384
#define MAX_ERROR_BYTES 65536
#define MAX_ANSWER_BYTES ((size_t)4 << 30)
#define CONNECT_SECONDS 10L
#define SEND_SECONDS 60L
#define QUERY_SECONDS 900L
#define MAX_RETRY_AFTER_SECONDS 3600

struct kt_http {
    const struct kt_sink *sink;
    struct kt_endpoint endpoint;
    char name[320]; /* for messages */
    CURL *curl;
    CURLU *url;
    uint64_t retry_after_ns;
    _Atomic uint64_t deadline_ns, bytes_sent;
};

/* All that one post holds. */
struct transfer {
    CURLU *url;
    struct curl_slist *headers;
    curl_mime *form;
    char *secret;
    KT_VEC(char) reply;
    size_t reply_limit;
    bool reply_cut, only_once, was_sent;
    char problem[CURL_ERROR_SIZE];
};

KT_DEFINE_CLEANUP(char, curl_free)

static void transfer_free(struct transfer *transfer)
{
    curl_url_cleanup(transfer->url);
    curl_slist_free_all(transfer->headers);
    curl_mime_free(transfer->form);
    free(transfer->secret);
    kt_vec_free(&transfer->reply);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static bool has_controls(const char *text)
{
    while ((unsigned char)*text >= ' ')
        text++;
    return *text;
}

/* Read for each post, so that a secret can be changed under a running agent. NULL for none. */
static int read_secret(const struct kt_http *http, char **secret, struct kt_error *err)
{
    const char *path = http->endpoint.auth_file, *name = http->sink->auth_variable;
    const char *given = variable(name);
    KT_AUTO_FREE char *text = NULL;

    if (!path && !given)
        return 0;
    if (path && kt_read_text(path, MAX_SECRET_BYTES, &text, err))
        return -1;
    if (!(text || (given && (text = strdup(given)))) || !(*secret = strdup(kt_trim(text))))
        return kt_fail_memory(err);
    if (!**secret || has_controls(*secret))
        return kt_fail(err, "'%s' must hold one line: USER:PASSWORD, or 'Bearer TOKEN'",
                       path ? path : name);
    return 0;
}

static int parse_url(struct kt_http *http, struct kt_error *err)
{
    KT_CLEANUP(curl_freep) char *scheme = NULL, *host = NULL, *port = NULL;

    if (curl_url_set(http->url, CURLUPART_URL, http->endpoint.url, 0) ||
        curl_url_get(http->url, CURLUPART_SCHEME, &scheme, 0) ||
        curl_url_get(http->url, CURLUPART_HOST, &host, 0) ||
        curl_url_get(http->url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) ||
        (strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0))
        return kt_fail_usage(err, "--%s takes a URL such as http://HOST:PORT or https://HOST:PORT",
                             http->sink->url.name);
    snprintf(http->name, sizeof(http->name), "%s at %s:%s", http->sink->title, host, port);
    return 0;
}

int kt_http_open(const struct kt_sink *sink, const struct kt_endpoint *endpoint,
                 struct kt_http **http, struct kt_error *err)
{
    KT_CLEANUP(kt_http_freep) struct kt_http *made = calloc(1, sizeof(*made));
    KT_AUTO_FREE char *secret = NULL;

    if (!made || !(made->curl = curl_easy_init()) || !(made->url = curl_url()))
        return kt_fail_memory(err);
    made->sink = sink;
    made->endpoint = *endpoint;
    made->deadline_ns = UINT64_MAX;
    if (!endpoint->auth_file)
        made->endpoint.auth_file = variable(sink->auth_file_variable);
    if (!endpoint->ca_file)
        made->endpoint.ca_file = variable("SSL_CERT_FILE");
    if (parse_url(made, err) || read_secret(made, &secret, err))
        return -1;
    *http = KT_TAKE(made);
    return 0;
}

void kt_http_free(struct kt_http *http)
{
    if (!http)
        return;
    curl_easy_cleanup(http->curl);
    curl_url_cleanup(http->url);
    free(http);
}

static bool build_url(const struct kt_http *http, const struct kt_request *request,
                      struct transfer *transfer)
{
    KT_CLEANUP(curl_freep) char *base = NULL;
    KT_AUTO_FREE char *path = NULL;

    transfer->url = curl_url_dup(http->url);
    if (!transfer->url || curl_url_get(transfer->url, CURLUPART_PATH, &base, 0))
        return false;
    if (request->path && !kt_ends_with(base, request->path) &&
        (!(path = kt_format("%s%s", base, request->path + kt_ends_with(base, "/"))) ||
         curl_url_set(transfer->url, CURLUPART_PATH, path, 0)))
        return false;
    for (size_t i = 0; i < request->parameter_count; i++) {
        KT_AUTO_FREE char *pair =
            kt_format("%s=%s", request->parameters[i].key, request->parameters[i].value);
        if (!pair ||
            curl_url_set(transfer->url, CURLUPART_QUERY, pair, CURLU_APPENDQUERY | CURLU_URLENCODE))
            return false;
    }
    return !curl_easy_setopt(http->curl, CURLOPT_CURLU, transfer->url);
}

static bool add_header(struct transfer *transfer, const char *start, const char *value)
{
    if (!value)
        return true;
    KT_AUTO_FREE char *line = kt_format("%s%s", start, value);
    struct curl_slist *longer = line ? curl_slist_append(transfer->headers, line) : NULL;
    if (longer)
        transfer->headers = longer;
    return longer;
}

static bool add_credentials(CURL *curl, struct transfer *transfer)
{
    const char *secret = transfer->secret;

    if (secret && !strncasecmp(secret, "Header ", 7))
        return add_header(transfer, "", secret + 7);
    if (!secret || !strncasecmp(secret, "Bearer ", 7) || !strncasecmp(secret, "Basic ", 6))
        return add_header(transfer, "Authorization: ", secret);
    if (strchr(secret, ':'))
        return !curl_easy_setopt(curl, CURLOPT_USERPWD, secret);
    return add_header(transfer, "Authorization: Bearer ", secret);
}

static bool add_body(CURL *curl, const struct kt_request *request, struct transfer *transfer)
{
    const char *data = request->body.size ? request->body.data : "";

    if (!request->form_file)
        return !curl_easy_setopt(curl, CURLOPT_POSTFIELDS, data) &&
               !curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
    transfer->form = curl_mime_init(curl);
    curl_mimepart *part = curl_mime_addpart(transfer->form);
    return part && !curl_mime_name(part, request->form_file) &&
           !curl_mime_filename(part, request->form_file) &&
           !curl_mime_data(part, data, request->body.size) &&
           !curl_easy_setopt(curl, CURLOPT_MIMEPOST, transfer->form);
}

static size_t take_reply(const char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    const size_t kept = KT_MIN(size * count, transfer->reply_limit - transfer->reply.count);

    if (!kt_vec_reserve(&transfer->reply, transfer->reply.count + kept + 1))
        return 0;
    memcpy(transfer->reply.items + transfer->reply.count, data, kept);
    transfer->reply.count += kept;
    transfer->reply_cut |= kept < size * count;
    return size * count;
}

static int is_late(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                   curl_off_t sent)
{
    const struct kt_http *http = context;

    (void)to_get, (void)got, (void)to_send, (void)sent;
    return kt_clock_ns(CLOCK_MONOTONIC) >= http->deadline_ns;
}

/* When a reused connection breaks before the reply, libcurl sends the request again on a new one.
 */
// NOLINTNEXTLINE(readability-non-const-parameter): libcurl fixes the signature.
static int before_sending(void *context, char *peer, char *own, int peer_port, int own_port)
{
    struct transfer *transfer = context;
    const bool repeats = transfer->was_sent;

    (void)peer, (void)own, (void)peer_port, (void)own_port;
    transfer->was_sent = true;
    return repeats && transfer->only_once ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static bool prepare(struct kt_http *http, const struct kt_request *request,
                    struct transfer *transfer)
{
    CURL *curl = http->curl;

    curl_easy_setopt(curl, CURLOPT_USERAGENT, "ktally/" KT_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, request->is_query ? QUERY_SECONDS : SEND_SECONDS);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->problem);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_late);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, http);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, before_sending);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, transfer);
    return kt_vec_reserve(&transfer->reply, 1) && build_url(http, request, transfer) &&
           (!http->endpoint.ca_file ||
            !curl_easy_setopt(curl, CURLOPT_CAINFO, http->endpoint.ca_file)) &&
           add_credentials(curl, transfer) && add_header(transfer, "Expect:", "") &&
           add_header(transfer, "X-Scope-OrgID: ", http->endpoint.tenant) &&
           add_header(transfer, "", request->headers[0]) &&
           add_header(transfer, "", request->headers[1]) &&
           !curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers) &&
           add_body(curl, request, transfer);
}

static void blot_out(char *text, const char *secret)
{
    for (char *at = text; secret && *secret && (at = strstr(at, secret)); at += strlen(secret))
        memset(at, '*', strlen(secret));
}

/* A proxy's error page may quote the request, credentials and all. */
static const char *without_secrets(const struct kt_http *http, struct transfer *transfer)
{
    static const CURLUPart parts[] = {CURLUPART_PASSWORD, CURLUPART_QUERY};
    char *text = transfer->reply.items;

    if (transfer->secret) {
        const char *colon = strchr(transfer->secret, ':'), *space = strrchr(transfer->secret, ' ');
        blot_out(text, colon ? colon + 1 : transfer->secret);
        blot_out(text, space ? space + 1 : NULL);
    }
    for (size_t i = 0; i < KT_COUNT_OF(parts); i++) {
        KT_CLEANUP(curl_freep) char *part = NULL;
        curl_url_get(http->url, parts[i], &part, 0);
        blot_out(text, part);
    }
    for (char *at = text; (at = strstr(at, "Basic "));)
        for (at += strlen("Basic "); *at > ' '; at++)
            *at = '*';
    kt_clean_text(text);
    return kt_trim(text);
}

/* Servers also answer 400 to whatever comes to a port that speaks another protocol. */
static const char *cure_for_wrong_port(const char *reply)
{
    static const char *const signs[][2] = {
        {"is for clickhouse-client", "give its HTTP port, usually 8123"},
        {"plain HTTP", "begin the URL with https://"},
        {"HTTP request to an HTTPS server", "begin the URL with https://"},
    };

    for (size_t i = 0; i < KT_COUNT_OF(signs); i++)
        if (strstr(reply, signs[i][0]))
            return signs[i][1];
    return NULL;
}

static enum kt_outcome judge(const struct kt_http *http, struct transfer *transfer, long status,
                             struct kt_error *err)
{
    if (status / 100 == 2)
        return KT_DONE;
    const char *cure = status == 400 ? cure_for_wrong_port(transfer->reply.items) : NULL;
    if (cure) {
        kt_error_set(err, false, 0, "%s takes no HTTP on that port; %s", http->name, cure);
        return KT_TRY_AGAIN;
    }
    if (status == 401 || status == 403)
        kt_error_set(err, false, 0, "%s denies access (HTTP %ld); check the credentials in %s",
                     http->name, status,
                     http->endpoint.auth_file ? http->endpoint.auth_file
                                              : http->sink->auth_variable);
    else
        kt_error_set(err, false, 0, "%s answered HTTP %ld: %.400s", http->name, status,
                     without_secrets(http, transfer));
    /* A wrong password or path is no fault of the data, which waits for the setting to change. */
    return status == 400 || status == 413 || status == 422 ? KT_REFUSED : KT_TRY_AGAIN;
}

static enum kt_outcome perform(struct kt_http *http, const struct kt_request *request,
                               struct transfer *transfer, struct kt_reply *reply,
                               struct kt_error *err)
{
    curl_off_t wait = 0, sent = 0;

    if (read_secret(http, &transfer->secret, err))
        return KT_TRY_AGAIN;
    const CURLcode code =
        prepare(http, request, transfer) ? curl_easy_perform(http->curl) : CURLE_OUT_OF_MEMORY;
    curl_easy_getinfo(http->curl, CURLINFO_SIZE_UPLOAD_T, &sent);
    http->bytes_sent += sent;
    reply->was_sent = transfer->was_sent;
    if (code || (transfer->reply_cut && request->is_query)) {
        kt_error_set(err, false, 0, "no answer from %s: %s", http->name,
                     is_late(http, 0, 0, 0, 0)           ? "the agent is stopping"
                     : code == CURLE_ABORTED_BY_CALLBACK ? "it closed the connection"
                     : !code                             ? "it is over 4 GiB; ask for less"
                     : *transfer->problem                ? transfer->problem
                                                         : curl_easy_strerror(code));
        return KT_TRY_AGAIN;
    }
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &reply->status);
    curl_easy_getinfo(http->curl, CURLINFO_RETRY_AFTER, &wait);
    http->retry_after_ns = wait > 0 ? KT_MIN(wait, MAX_RETRY_AFTER_SECONDS) * KT_NS_PER_SECOND : 0;
    transfer->reply.items[transfer->reply.count] = '\0';
    if (request->unwrap && reply->status / 100 != 2)
        request->unwrap(transfer->reply.items, transfer->reply.count);
    const enum kt_outcome outcome = judge(http, transfer, reply->status, err);
    reply->body = (struct kt_bytes){KT_TAKE(transfer->reply.items), transfer->reply.count};
    return outcome;
}

enum kt_outcome kt_http_post(struct kt_http *http, const struct kt_request *request,
                             struct kt_reply *reply, struct kt_error *err)
{
    KT_CLEANUP(transfer_free)
    struct transfer transfer = {.reply_limit =
                                    request->is_query ? MAX_ANSWER_BYTES : MAX_ERROR_BYTES,
                                .only_once = request->only_once};

    *reply = (struct kt_reply){0};
    http->retry_after_ns = 0;
    const enum kt_outcome outcome = perform(http, request, &transfer, reply, err);
    curl_easy_reset(http->curl);
    return outcome;
}

bool kt_http_reply_has_header(struct kt_http *http, const char *name)
{
    struct curl_header *header;

    return curl_easy_header(http->curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK;
}

uint64_t kt_http_retry_after_ns(const struct kt_http *http)
{
    return http->retry_after_ns;
}

void kt_http_set_deadline(struct kt_http *http, uint64_t deadline_ns)
{
    http->deadline_ns = deadline_ns;
}

uint64_t kt_http_bytes_sent(const struct kt_http *http)
{
    return http->bytes_sent;
}

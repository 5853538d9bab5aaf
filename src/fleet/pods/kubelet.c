/*
 * GET /pods, parsed as it arrives. The list holds every pod's environment, so it is never kept, and
 * no message quotes it. The token goes only over verified TLS, past any proxy, and to no redirect.
 */
#include "fleet/pods/kubelet.h"

#include <curl/curl.h>
#include <stdatomic.h>

#include "base/infile.h"
#include "base/lock.h"
#include "base/text.h"
#include "fleet/pods/watcher.h"

#define MAX_TOKEN_BYTES 16384
#define TIMEOUT_SECONDS 20L
#define STOP_CHECK_MS 100
/* Requests can change while a pod runs. */
#define PERIOD_NS (60 * KT_NS_PER_SECOND)
#define RETRY_NS (5 * KT_NS_PER_SECOND)
/* The pause after a reading is this many times its CPU time, and no less than the next. */
#define PAUSE_FACTOR 50
#define SHORTEST_PAUSE_NS (250 * KT_NS_PER_MS)

struct kt_kubelet {
    struct kt_kubelet_access access;
    struct kt_notices notices;
    CURLU *url;
    struct curl_slist *route; /* leads from the certificate's name to the URL's host */
    char place[320];          /* for messages */
    struct kt_watcher *watcher;
    uint64_t earliest_ns, latest_ns; /* of the next reading */
    bool is_out;
    atomic_bool is_wanted;
    pthread_mutex_t lock; /* guards `requests` */
    struct kt_map requests;
};

struct download {
    const struct kt_watcher *watcher;
    CURLM *multi;
    CURL *curl;
    KT_VEC(char) arrived;
    size_t taken;
    char problem[CURL_ERROR_SIZE];
};

KT_DEFINE_CLEANUP(char, curl_free)
KT_DEFINE_CLEANUP(struct kt_kubelet, kt_kubelet_free)

static void download_free(struct download *download)
{
    curl_multi_remove_handle(download->multi, download->curl);
    curl_easy_cleanup(download->curl);
    curl_multi_cleanup(download->multi);
    kt_vec_free(&download->arrived);
}

static size_t receive(const char *data, size_t size, size_t count, void *context)
{
    struct download *download = context;

    if (!kt_vec_reserve(&download->arrived, download->arrived.count + size * count + 1))
        return 0;
    memcpy(download->arrived.items + download->arrived.count, data, size * count);
    download->arrived.count += size * count;
    return size * count;
}

/* Lets libcurl work until it has brought something, or has finished. */
static ssize_t read_more(void *context, char *buffer, size_t size)
{
    struct download *download = context;

    for (int running = 1; download->taken == download->arrived.count;) {
        if (!running || kt_watcher_is_stopping(download->watcher))
            return 0;
        download->taken = download->arrived.count = 0;
        if (curl_multi_perform(download->multi, &running))
            return 0;
        if (running && !download->arrived.count)
            curl_multi_poll(download->multi, NULL, 0, STOP_CHECK_MS, NULL);
    }
    size = KT_MIN(size, download->arrived.count - download->taken);
    memcpy(buffer, download->arrived.items + download->taken, size);
    download->taken += size;
    return (ssize_t)size;
}

/* Read each time, since the kubelet replaces a pod's token every hour. NULL for none. */
static int read_token(const struct kt_kubelet *kubelet, char **token, struct kt_error *err)
{
    const char *path = kubelet->access.token_file;
    KT_AUTO_FREE char *text = NULL;

    if (!path)
        return 0;
    if (kt_read_text(path, MAX_TOKEN_BYTES, &text, err))
        return -1;
    if (!(*token = strdup(kt_trim(text))))
        return kt_fail_memory(err);
    return **token && !strpbrk(*token, " \n")
               ? 0
               : kt_fail(err, "'%s' must hold a token, and nothing else", path);
}

static bool prepare(const struct kt_kubelet *kubelet, const char *token, struct download *download)
{
    const char *ca_file = kubelet->access.ca_file;
    CURL *curl = download->curl = curl_easy_init();

    if (!curl || !(download->multi = curl_multi_init()))
        return false;
    curl_easy_setopt(curl, CURLOPT_CURLU, kubelet->url);
    curl_easy_setopt(curl, CURLOPT_CONNECT_TO, kubelet->route);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, download->problem);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, download);
    return !curl_easy_setopt(curl, CURLOPT_PROXY, "") &&
           !curl_easy_setopt(curl, CURLOPT_USERAGENT, "ktally/" KT_VERSION) &&
           !curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token) &&
           (!ca_file || !curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file)) &&
           !curl_multi_add_handle(download->multi, curl);
}

static int fetch(const struct kt_kubelet *kubelet, const struct kt_watcher *watcher,
                 struct kt_map *requests, struct kt_error *err)
{
    KT_CLEANUP(download_free) struct download download = {.watcher = watcher};
    KT_AUTO_FCLOSE FILE *stream =
        fopencookie(&download, "r", (cookie_io_functions_t){.read = read_more});
    KT_AUTO_FREE char *token = NULL;
    long status = 0;

    if (read_token(kubelet, &token, err))
        return -1;
    if (!stream || !prepare(kubelet, token, &download))
        return kt_fail_memory(err);

    const int result = kt_requests_read(stream, requests, err);
    curl_easy_getinfo(download.curl, CURLINFO_RESPONSE_CODE, &status);
    if (status == 401)
        return kt_fail(err, "it does not know the token (HTTP 401); check --kubelet-token-file");
    if (status == 403)
        return kt_fail(err, "it denies access (HTTP 403); let the token's account get nodes/pods");
    if (status && status != 200)
        return kt_fail(err, "it answered HTTP %ld", status);
    if (result && *download.problem)
        return kt_fail(err, "%s", download.problem);
    return result ? kt_fail_within(err, "its answer") : 0;
}

/* While the kubelet is out, its last answer still holds for the pods that were in it. */
static void refresh(struct kt_kubelet *kubelet, const struct kt_watcher *watcher)
{
    struct kt_map requests = {0};
    struct kt_error err;
    const bool failed = fetch(kubelet, watcher, &requests, &err);

    if (failed && !kubelet->is_out && !kt_watcher_is_stopping(watcher))
        kt_notice(&kubelet->notices,
                  "requests are estimated until the kubelet at %s can be read: %s", kubelet->place,
                  err.message);
    if (!failed && kubelet->is_out)
        kt_notice(&kubelet->notices, "the kubelet can be read again");
    kubelet->is_out = failed;

    KT_LOCK(&kubelet->lock);
    kt_map_free(failed ? &requests : &kubelet->requests, free);
    if (!failed)
        kubelet->requests = requests;
}

static uint64_t due_ns(const struct kt_kubelet *kubelet)
{
    return kubelet->is_wanted ? kubelet->earliest_ns : kubelet->latest_ns;
}

static int look(struct kt_watcher *watcher, void *context)
{
    struct kt_kubelet *kubelet = context;
    uint64_t now = kt_clock_ns(CLOCK_MONOTONIC);

    if (now >= due_ns(kubelet)) {
        const uint64_t start_ns = kt_clock_ns(CLOCK_THREAD_CPUTIME_ID);
        kubelet->is_wanted = false;
        refresh(kubelet, watcher);
        const uint64_t pause_ns = (kt_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) * PAUSE_FACTOR;
        now = kt_clock_ns(CLOCK_MONOTONIC);
        kubelet->earliest_ns =
            now + KT_MAX(pause_ns, kubelet->is_out ? RETRY_NS : SHORTEST_PAUSE_NS);
        kubelet->latest_ns = KT_MAX(kubelet->earliest_ns, kubelet->is_out ? 0 : now + PERIOD_NS);
    }
    const uint64_t due = due_ns(kubelet);
    return (int)((due - KT_MIN(due, now)) / KT_NS_PER_MS) + 1;
}

static int parse_url(struct kt_kubelet *kubelet, struct kt_error *err)
{
    const struct kt_kubelet_access *access = &kubelet->access;
    KT_CLEANUP(curl_freep) char *scheme = NULL, *host = NULL, *port = NULL;
    CURLU *url = kubelet->url = curl_url();

    if (!url)
        return kt_fail_memory(err);
    if (curl_url_set(url, CURLUPART_URL, access->url, 0) ||
        curl_url_get(url, CURLUPART_SCHEME, &scheme, 0) ||
        curl_url_get(url, CURLUPART_HOST, &host, 0) ||
        curl_url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) ||
        (strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0))
        return kt_fail_usage(err, "--kubelet takes a URL such as https://NODE:10250");
    if (access->token_file && !strcmp(scheme, "http"))
        return kt_fail_usage(err, "a token is sent only over TLS; begin --kubelet with https://");
    snprintf(kubelet->place, sizeof(kubelet->place), "%s:%s", host, port);
    if (access->name && curl_url_set(url, CURLUPART_HOST, access->name, 0))
        return kt_fail_usage(err, "--kubelet-name takes the name of a host");

    KT_AUTO_FREE char *route = kt_format("::%s", kubelet->place);
    if (!route || !(kubelet->route = curl_slist_append(NULL, route)) ||
        curl_url_set(url, CURLUPART_PATH, "/pods", 0))
        return kt_fail_memory(err);
    return 0;
}

int kt_kubelet_open(const struct kt_kubelet_access *access, const struct kt_notices *notices,
                    struct kt_kubelet **kubelet, struct kt_error *err)
{
    KT_CLEANUP(kt_kubelet_freep) struct kt_kubelet *made = malloc(sizeof(*made));
    KT_AUTO_FREE char *token = NULL;

    if (!made)
        return kt_fail_memory(err);
    *made = (struct kt_kubelet){*access, *notices, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (curl_global_init(CURL_GLOBAL_DEFAULT))
        return kt_fail_memory(err);
    if (parse_url(made, err) || read_token(made, &token, err) ||
        kt_watcher_start(look, made, &made->watcher, err))
        return -1;
    *kubelet = KT_TAKE(made);
    return 0;
}

void kt_kubelet_free(struct kt_kubelet *kubelet)
{
    if (!kubelet || !kt_watcher_stop(kubelet->watcher))
        return;
    kt_map_free(&kubelet->requests, free);
    curl_url_cleanup(kubelet->url);
    curl_slist_free_all(kubelet->route);
    pthread_mutex_destroy(&kubelet->lock);
    free(kubelet);
}

bool kt_kubelet_find(struct kt_kubelet *kubelet, const char *pod, const char *container,
                     struct kt_resources *requested)
{
    KT_LOCK(&kubelet->lock);
    const struct kt_resources *found = kt_requests_find(&kubelet->requests, pod, container);

    if (found)
        *requested = *found;
    return found;
}

void kt_kubelet_hurry(struct kt_kubelet *kubelet)
{
    kubelet->is_wanted = true;
    kt_watcher_wake(kubelet->watcher);
}

/*
 * The server's loop, all on one thread. A query's connection is put to sleep while the query waits
 * for the digest and for its turn, and then while its process runs. A client cancels its query by
 * hanging up. When there is nothing else to do, the loop digests the latest day.
 */
#include "fleet/explorer/explorer.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/text.h"
#include "fleet/buffer.h"
#include "fleet/explorer/guard.h"
#include "fleet/explorer/reply.h"
#include "fleet/server/listen.h"

#define MAX_CONNECTIONS 256U
#define MAX_QUERIES 32
#define MAX_RUNNING 4
#define CONNECTION_BYTES ((size_t)64 << 10)
#define IDLE_SECONDS 30U
#define WAKE_MS 1000
#define QUIET_NS (300 * KT_NS_PER_MS)
#define REFRESH_NS (60 * KT_NS_PER_SECOND)
/* The page's "last day" begins on the hour. */
#define READ_AHEAD_NS (25 * 3600 * KT_NS_PER_SECOND)

static const struct route {
    const char *path, *type;
    kt_answerer *answer;
    bool sums_stacks; /* from the digest */
} routes[] = {
    {"/about.json", KT_TYPE_JSON, kt_answer_about, false},
    {"/usage.json", KT_TYPE_JSON, kt_answer_usage, false},
    {"/usage.csv", "text/csv; charset=utf-8", kt_answer_usage_csv, false},
    {"/flame.html", KT_TYPE_HTML, kt_answer_flame, true},
    {"/functions.csv", "text/csv; charset=utf-8", kt_answer_functions_csv, true},
    {"/profile.pb.gz", "application/octet-stream", kt_answer_pprof, false},
};

struct query {
    const struct route *route;
    struct MHD_Connection *connection;
    struct kt_job job;
    uint64_t deadline_ns;
    unsigned status; /* of its reply, once that is known */
    struct kt_error err;
};

struct kt_explorer {
    struct kt_explorer_options options;
    struct kt_archive archive;
    struct kt_guard guard;
    char address[KT_ADDRESS_SIZE];
    struct MHD_Daemon *daemon;
    struct query *queries[MAX_QUERIES]; /* those that are asleep, the oldest first */
    size_t query_count;
    size_t cpu_count;
    uint64_t refreshed_ns, asked_ns;
    bool is_reading_ahead;
};

static void query_free(struct query *query)
{
    kt_job_free(&query->job);
    free(query);
}

/* libmicrohttpd then calls respond() again, which sends the reply. */
static void wake(struct kt_explorer *explorer, size_t index, unsigned status)
{
    struct query *query = explorer->queries[index];

    kt_job_cancel(&query->job);
    query->status = status;
    memmove(explorer->queries + index, explorer->queries + index + 1,
            (--explorer->query_count - index) * sizeof(query));
    MHD_resume_connection(query->connection);
}

static unsigned status_of(const struct kt_error *err)
{
    return err->usage ? MHD_HTTP_BAD_REQUEST : MHD_HTTP_INTERNAL_SERVER_ERROR;
}

static enum MHD_Result take_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                      const char *value)
{
    struct query *query = context;

    (void)kind;
    if (!*name || !strcmp(name, "token") ||
        !kt_question_set(&query->job.question, name, value, &query->err))
        return MHD_YES;
    query->status = status_of(&query->err);
    return MHD_NO;
}

static enum MHD_Result start_query(struct kt_explorer *explorer, struct MHD_Connection *connection,
                                   const struct route *route, void **request)
{
    if (explorer->query_count == MAX_QUERIES)
        return kt_reply_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
                             "too many queries are waiting; try again soon");

    struct query *query = *request = calloc(1, sizeof(*query));
    if (!query || kt_job_init(&query->job, &query->err))
        return MHD_NO;
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, take_parameter, query);
    if (query->status || kt_question_finish(&query->job.question, &query->err))
        return kt_reply_text(connection, status_of(&query->err), query->err.message);
    query->route = route;
    query->connection = connection;
    query->deadline_ns = kt_clock_ns(CLOCK_MONOTONIC) + explorer->options.timeout_ns;
    explorer->queries[explorer->query_count++] = query;
    MHD_suspend_connection(connection);
    return MHD_YES;
}

static enum MHD_Result tell_progress(const struct kt_explorer *explorer,
                                     struct MHD_Connection *connection)
{
    const char *id = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "id");

    for (size_t i = 0; id && i < explorer->query_count; i++) {
        const struct kt_job *job = &explorer->queries[i]->job;
        if (job->question.id && !strcmp(job->question.id, id))
            return kt_reply_progress(connection, &job->news->progress);
    }
    return kt_reply_progress(connection, &(struct kt_progress){0});
}

static const char *token_of(struct MHD_Connection *connection)
{
    static const char scheme[] = "Bearer ";
    const char *header = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization");

    if (header && !strncasecmp(header, scheme, strlen(scheme)))
        return header + strlen(scheme);
    return MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "token");
}

static enum MHD_Result respond(void *context, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *upload,
                               size_t *upload_size, void **request)
{
    struct kt_explorer *explorer = context;
    struct query *query = *request;
    enum MHD_Result result;

    (void)version, (void)upload;
    *upload_size = 0;
    explorer->asked_ns = kt_clock_ns(CLOCK_MONOTONIC);
    if (query && query->status == MHD_HTTP_OK)
        return kt_reply_answer(connection, &query->job, query->route->type);
    if (query)
        return kt_reply_text(connection, query->status, query->err.message);
    if (!kt_guard_admits_host(&explorer->guard,
                              MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host")))
        return kt_reply_text(connection, MHD_HTTP_FORBIDDEN,
                             "the explorer does not go by that host name; use the address that "
                             "'ktally serve' printed, or give it --allow-host");
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return kt_reply_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED,
                             "the explorer only reads, so only GET and HEAD work here");
    /* The page holds no data, and asks for the token itself. */
    if (kt_reply_page_file(connection, path, &result))
        return result;
    if (!kt_guard_admits_token(&explorer->guard, token_of(connection)))
        return kt_reply_text(connection, MHD_HTTP_UNAUTHORIZED,
                             "this needs the token that 'ktally serve' printed");
    if (!strcmp(path, "/progress.json"))
        return tell_progress(explorer, connection);
    for (size_t i = 0; i < KT_COUNT_OF(routes); i++)
        if (!strcmp(path, routes[i].path))
            return start_query(explorer, connection, &routes[i], request);
    return kt_reply_text(connection, MHD_HTTP_NOT_FOUND, "there is no such page");
}

static void forget_request(void *context, struct MHD_Connection *connection, void **request,
                           enum MHD_RequestTerminationCode reason)
{
    (void)context, (void)connection, (void)reason;
    if (*request)
        query_free(KT_TAKE(*request));
}

static void reap_children(struct kt_explorer *explorer)
{
    int status;

    for (pid_t child; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
        for (size_t i = explorer->query_count; i--;) {
            struct query *query = explorer->queries[i];
            if (query->job.child == child)
                wake(explorer, i,
                     kt_job_ended(&query->job, status, &query->err) ? status_of(&query->err)
                                                                    : MHD_HTTP_OK);
        }
    }
}

static bool fill_digest(struct kt_explorer *explorer, struct kt_job *job)
{
    struct kt_stores *stores = &explorer->archive.stores;
    struct kt_question *question = &job->question;
    const struct kt_filter *sides[] = {&question->filter, &question->base};
    const size_t side_count = question->compares ? 2 : 1;

    if (!question->stride) {
        question->stride = 1;
        for (size_t i = 0; question->may_estimate && i < side_count; i++) {
            const size_t stride = kt_stores_stride(stores, sides[i]);
            question->stride = KT_MAX(question->stride, stride);
        }
    }
    for (size_t i = 0; i < side_count; i++)
        if (kt_stores_fill(stores, sides[i], question->stride, explorer->cpu_count,
                           &job->news->progress))
            return true;
    return false;
}

/* Starts the queries that are ready. Returns whether one still needs more of the digest. */
static bool advance_queries(struct kt_explorer *explorer)
{
    size_t running = 0;
    bool is_filling = false;

    for (size_t i = 0; i < explorer->query_count; i++)
        running += explorer->queries[i]->job.child != 0;
    for (size_t i = 0; i < explorer->query_count; i++) {
        struct query *query = explorer->queries[i];
        if (query->job.child || running == MAX_RUNNING)
            continue;
        if (query->route->sums_stacks && fill_digest(explorer, &query->job))
            is_filling = true;
        else if (!kt_job_start(&query->job, &explorer->archive, query->route->answer,
                               explorer->options.max_bytes, &query->err))
            running++;
        else
            wake(explorer, i--, status_of(&query->err));
    }
    return is_filling;
}

/* It is done only while no one is asking for anything, so that it slows no page. */
static void read_ahead(struct kt_explorer *explorer)
{
    struct kt_stores *stores = &explorer->archive.stores;
    const uint64_t newest_ns = kt_stores_newest_unix_ns(stores);
    const struct kt_filter day = {.since_unix_ns = newest_ns - KT_MIN(newest_ns, READ_AHEAD_NS)};
    struct kt_progress unseen;

    explorer->is_reading_ahead = kt_stores_fill(stores, &day, 1, 1, &unseen);
}

static int refresh(struct kt_explorer *explorer, struct kt_error *err)
{
    explorer->refreshed_ns = kt_clock_ns(CLOCK_MONOTONIC);
    explorer->is_reading_ahead = true;
    return kt_stores_refresh(&explorer->archive.stores, err);
}

/* Waits for something to happen, and ends the queries that are abandoned or overdue. */
static int await(struct kt_explorer *explorer, int children, bool has_work, struct kt_error *err)
{
    struct pollfd watched[MAX_QUERIES + 2];
    const size_t count = explorer->query_count;
    MHD_UNSIGNED_LONG_LONG wait_ms = WAKE_MS;
    struct signalfd_siginfo ended;

    for (size_t i = 0; i < count; i++)
        watched[i] = (struct pollfd){MHD_get_connection_info(explorer->queries[i]->connection,
                                                             MHD_CONNECTION_INFO_CONNECTION_FD)
                                         ->connect_fd,
                                     .events = POLLRDHUP};
    watched[count] = (struct pollfd){children, .events = POLLIN};
    watched[count + 1] =
        (struct pollfd){MHD_get_daemon_info(explorer->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                        .events = POLLIN};
    MHD_get_timeout(explorer->daemon, &wait_ms);
    if ((poll(watched, count + 2, has_work ? 0 : (int)KT_MIN(wait_ms, WAKE_MS)) < 0 &&
         errno != EINTR) ||
        (watched[count].revents && read(children, &ended, sizeof(ended)) < 0))
        return kt_fail_errno(err, errno, "cannot wait for requests");
    for (size_t i = count; i--;) {
        struct query *query = explorer->queries[i];
        if (!watched[i].revents && kt_clock_ns(CLOCK_MONOTONIC) < query->deadline_ns)
            continue;
        kt_error_set(&query->err, false, 0, "%s",
                     watched[i].revents
                         ? "the query was cancelled"
                         : "the query took longer than --timeout; choose a shorter period");
        wake(explorer, i, MHD_HTTP_SERVICE_UNAVAILABLE);
    }
    return 0;
}

int kt_explorer_run(struct kt_explorer *explorer, struct kt_error *err)
{
    sigset_t signals;
    struct kt_error unlisted;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);

    KT_AUTO_CLOSE int children = signalfd(-1, &signals, SFD_CLOEXEC);
    if (children < 0)
        return kt_fail_errno(err, errno, "cannot watch the queries' processes");
    for (bool has_work = true; !await(explorer, children, has_work, err);) {
        reap_children(explorer);
        MHD_run(explorer->daemon);
        /* A store that cannot be listed now is the next query's error. */
        if (kt_clock_ns(CLOCK_MONOTONIC) - explorer->refreshed_ns > REFRESH_NS)
            refresh(explorer, &unlisted);
        has_work = advance_queries(explorer);
        if (explorer->is_reading_ahead && !explorer->query_count &&
            kt_clock_ns(CLOCK_MONOTONIC) - explorer->asked_ns > QUIET_NS) {
            read_ahead(explorer);
            has_work = true;
        }
    }
    return -1;
}

/* Asks what the page will ask first, so that a wrong folder or URL is an error at once. */
static int check_archive(struct kt_explorer *explorer, struct kt_error *err)
{
    KT_CLEANUP(kt_buffer_free) struct kt_buffer unread = {0};

    if (refresh(explorer, err) || kt_buffer_open(&unread, err))
        return -1;
    read_ahead(explorer);
    return kt_answer_about(&(struct kt_asking){&explorer->archive, .out = unread.out}, err);
}

static int start_daemon(struct kt_explorer *explorer, struct kt_error *err)
{
    KT_AUTO_CLOSE int fd = -1;

    if (kt_listen(explorer->options.listen, "", NULL, &fd, explorer->address, err))
        return -1;
    explorer->guard.is_local = kt_host_is_loopback(explorer->address);
    explorer->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, respond, explorer,
        MHD_OPTION_LISTEN_SOCKET, kt_take_descriptor(&fd), MHD_OPTION_CONNECTION_LIMIT,
        MAX_CONNECTIONS, MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_NOTIFY_COMPLETED, forget_request,
        NULL, MHD_OPTION_END);
    return explorer->daemon ? 0
                            : kt_fail_errno(err, errno, "cannot serve on %s", explorer->address);
}

KT_DEFINE_CLEANUP(struct kt_explorer, kt_explorer_free)

int kt_explorer_open(const struct kt_explorer_options *options, struct kt_explorer **explorer,
                     struct kt_error *err)
{
    KT_CLEANUP(kt_explorer_freep) struct kt_explorer *made = calloc(1, sizeof(*made));
    cpu_set_t cpus;

    if (!made)
        return kt_fail_memory(err);
    made->options = *options;
    made->archive = (struct kt_archive){
        options->clickhouse,
        {options->stores, options->store_count, .max_bytes = options->max_bytes / 4},
        options->prices};
    made->guard = (struct kt_guard){.names = options->hosts, .name_count = options->host_count};
    made->cpu_count = sched_getaffinity(0, sizeof(cpus), &cpus) ? 1 : CPU_COUNT(&cpus);
    if (kt_guard_set_token(&made->guard, options->token_file, err) || check_archive(made, err) ||
        start_daemon(made, err))
        return -1;
    *explorer = KT_TAKE(made);
    return 0;
}

void kt_explorer_free(struct kt_explorer *explorer)
{
    while (explorer->query_count)
        wake(explorer, 0, MHD_HTTP_SERVICE_UNAVAILABLE);
    if (explorer->daemon)
        MHD_stop_daemon(explorer->daemon);
    kt_stores_free(&explorer->archive.stores);
    free(explorer);
}

const char *kt_explorer_address(const struct kt_explorer *explorer)
{
    return explorer->address;
}

const char *kt_explorer_token(const struct kt_explorer *explorer)
{
    return explorer->guard.token;
}

bool kt_explorer_is_local(const struct kt_explorer *explorer)
{
    return explorer->guard.is_local;
}

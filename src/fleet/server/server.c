/*
 * Serves the pages with libmicrohttpd. What clients can make it hold is bounded: their number, the
 * kernel's buffer for each, and the older editions of /metrics that slow ones are still reading.
 */
#include "fleet/server/server.h"

#include <errno.h>
#include <microhttpd.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/queue.h>

#include "fleet/buffer.h"
#include "fleet/server/clients.h"
#include "fleet/server/listen.h"
#include "format/prometheus.h"

#define IDLE_SECONDS 10U
#define CONNECTION_BYTES ((size_t)16 << 10)
#define SEND_BUFFER_BYTES (64 << 10)
#define MAX_OLD_PAGE_BYTES (8 << 20)

/* One edition of the cgroups' series. */
struct page {
    TAILQ_ENTRY(page) link;
    struct kt_server *server;
    uint64_t edition;
    unsigned users; /* the answers that hold it, and the server while it is the newest */
    struct kt_buffer text;
};

struct answer {
    struct kt_buffer own;
    struct page *shared; /* may be NULL */
};

struct kt_server {
    struct kt_pages pages;
    struct MHD_Daemon *daemon;
    char address[KT_ADDRESS_SIZE];
    struct kt_clients clients;
    TAILQ_HEAD(, page) editions; /* the newest first */
    struct page *newest;
};

static void page_release(struct page *page)
{
    if (!page || --page->users)
        return;
    TAILQ_REMOVE(&page->server->editions, page, link);
    kt_buffer_free(&page->text);
    free(page);
}

static void answer_free(void *context)
{
    struct answer *answer = context;

    kt_buffer_free(&answer->own);
    page_release(answer->shared);
    free(answer);
}

KT_DEFINE_CLEANUP(struct page, page_release)
KT_DEFINE_CLEANUP(struct answer, answer_free)

/* The readers of the last edition but one may always finish. */
static void drop_old_editions(struct kt_server *server)
{
    size_t old_bytes = 0;

    for (struct page *page = TAILQ_NEXT(server->newest, link); page;
         page = TAILQ_NEXT(page, link)) {
        if (old_bytes && old_bytes + page->text.size > MAX_OLD_PAGE_BYTES)
            kt_clients_drop_readers(&server->clients, page);
        old_bytes += page->text.size;
    }
}

static int renew_page(struct kt_server *server, struct kt_error *err)
{
    const uint64_t edition = server->pages.edition(server->pages.context);

    if (server->newest && server->newest->edition == edition)
        return 0;
    page_release(KT_TAKE(server->newest));

    KT_CLEANUP(page_releasep) struct page *page = malloc(sizeof(*page));
    if (!page)
        return kt_fail_memory(err);
    *page = (struct page){.server = server, .edition = edition, .users = 1};
    TAILQ_INSERT_HEAD(&server->editions, page, link);
    if (kt_buffer_open(&page->text, err) ||
        server->pages.cgroups(server->pages.context, page->text.out, err) ||
        kt_buffer_flush(&page->text, err))
        return -1;
    fclose(KT_TAKE(page->text.out)); /* which gives back the room that it did not fill */
    server->newest = KT_TAKE(page);
    drop_old_editions(server);
    return 0;
}

/* Returns the HTTP status. */
static unsigned write_answer(struct kt_server *server, const char *method, const char *path,
                             struct answer *answer)
{
    const struct kt_pages *pages = &server->pages;
    FILE *out = answer->own.out;
    struct kt_error err;

    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        fputs("Only GET and HEAD work here.\n", out);
        return MHD_HTTP_METHOD_NOT_ALLOWED;
    }
    if (!strcmp(path, "/healthz"))
        return pages->health(pages->context, out) ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
    if (!strcmp(path, "/livez"))
        return pages->life(pages->context, out) ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
    if (strcmp(path, "/metrics") != 0) {
        fputs("ktally's agent serves /metrics, /healthz and /livez.\n", out);
        return MHD_HTTP_NOT_FOUND;
    }
    /* In this order, the cgroups' series cover every interval that the page counts. */
    pages->metrics(pages->context, out);
    if (renew_page(server, &err))
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    answer->shared = server->newest;
    answer->shared->users++;
    return MHD_HTTP_OK;
}

static struct kt_client *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/* It answers as soon as the headers are in, after which libmicrohttpd closes the connection. */
static enum MHD_Result respond(void *server, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *upload,
                               size_t *upload_size, void **request)
{
    KT_CLEANUP(answer_freep) struct answer *answer = calloc(1, sizeof(*answer));
    struct kt_client *client = client_of(connection);
    struct kt_error err;

    (void)version, (void)upload, (void)request;
    *upload_size = 0;
    if (!client || !answer || kt_buffer_open(&answer->own, &err))
        return MHD_NO;
    const unsigned status = write_answer(server, method, path, answer);
    if (kt_buffer_flush(&answer->own, &err))
        return MHD_NO;

    const struct page *shared = answer->shared;
    const struct MHD_IoVec parts[] = {
        {shared ? shared->text.data : NULL, shared ? shared->text.size : 0},
        {answer->own.data, answer->own.size}};
    struct MHD_Response *response =
        MHD_create_response_from_iovec(parts, KT_COUNT_OF(parts), answer_free, answer);
    if (!response)
        return MHD_NO;
    (void)KT_TAKE(answer);
    client->is_answered = true;
    client->page = shared;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            shared ? KT_PROMETHEUS_CONTENT_TYPE : "text/plain; charset=utf-8");
    const enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static void track(void *context, struct MHD_Connection *connection, void **client,
                  enum MHD_ConnectionNotificationCode event)
{
    struct kt_server *server = context;

    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *client = kt_clients_add(
            &server->clients,
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr);
    else if (*client)
        *(struct kt_client *)*client = (struct kt_client){0};
}

/* Connections inherit these. A client that has sent nothing yet stays the kernel's business. */
static bool set_options(int fd)
{
    static const int options[][3] = {
        {SOL_SOCKET, SO_SNDBUF, SEND_BUFFER_BYTES},
        {SOL_SOCKET, SO_RCVBUF, (int)CONNECTION_BYTES},
        {IPPROTO_TCP, TCP_DEFER_ACCEPT, IDLE_SECONDS},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, 1000 * IDLE_SECONDS},
    };

    for (size_t i = 0; i < KT_COUNT_OF(options); i++)
        if (setsockopt(fd, options[i][0], options[i][1], &options[i][2], sizeof(int)))
            return false;
    return true;
}

int kt_server_start(const char *address, const struct kt_pages *pages, struct kt_server **server,
                    struct kt_error *err)
{
    KT_AUTO_FREE struct kt_server *made = calloc(1, sizeof(*made));
    KT_AUTO_CLOSE int fd = -1;

    if (!made)
        return kt_fail_memory(err);
    if (kt_listen(address, ", or 'none'", set_options, &fd, made->address, err))
        return -1;
    made->pages = *pages;
    TAILQ_INIT(&made->editions);
    made->daemon = MHD_start_daemon(MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
                                    respond, made, MHD_OPTION_LISTEN_SOCKET,
                                    kt_take_descriptor(&fd), MHD_OPTION_CONNECTION_LIMIT,
                                    (unsigned)KT_CLIENT_SLOTS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
                                    CONNECTION_BYTES, MHD_OPTION_NOTIFY_CONNECTION, track, made,
                                    MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    if (!made->daemon)
        return kt_fail_errno(err, errno, "cannot serve on %s", address);
    *server = KT_TAKE(made);
    return 0;
}

void kt_server_free(struct kt_server *server)
{
    if (!server)
        return;
    MHD_stop_daemon(server->daemon);
    page_release(server->newest);
    free(server);
}

const char *kt_server_address(const struct kt_server *server)
{
    return server->address;
}

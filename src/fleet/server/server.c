#include "fleet/server/server.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <string.h>

#include "base/number.h"
#include "fleet/buffer.h"
#include "format/prometheus.h"

#define MAX_CONNECTIONS 128U
#define IDLE_SECONDS 10U

struct kt_server {
    struct kt_pages pages;
    struct MHD_Daemon *daemon;
    char address[NI_MAXHOST + 16];
};

KT_DEFINE_CLEANUP(struct addrinfo, freeaddrinfo)

static unsigned write_page(const struct kt_pages *pages, const char *method, const char *path,
                           FILE *out, const char **type)
{
    *type = "text/plain; charset=utf-8";
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        fputs("Only GET and HEAD work here.\n", out);
        return MHD_HTTP_METHOD_NOT_ALLOWED;
    }
    if (!strcmp(path, "/healthz"))
        return pages->health(pages->context, out) ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
    if (!strcmp(path, "/livez"))
        return pages->life(pages->context, out) ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
    if (strcmp(path, "/metrics") != 0) {
        fputs("ktally's agent serves /metrics and /healthz.\n", out);
        return MHD_HTTP_NOT_FOUND;
    }
    *type = KT_PROMETHEUS_CONTENT_TYPE;
    pages->metrics(pages->context, out);
    return MHD_HTTP_OK;
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **request)
{
    const struct kt_server *server = context;
    KT_CLEANUP(kt_buffer_free) struct kt_buffer page = {0};
    struct kt_error err;
    const char *type;

    (void)version, (void)upload, (void)request;
    *upload_size = 0;
    if (kt_buffer_open(&page, &err))
        return MHD_NO;
    const unsigned status = write_page(&server->pages, method, path, page.out, &type);
    struct MHD_Response *response =
        kt_buffer_flush(&page, &err)
            ? NULL
            : MHD_create_response_from_buffer(page.size, page.data, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    const enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static int resolve(const char *address, struct addrinfo **found, struct kt_error *err)
{
    const struct addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
    const char *colon = strrchr(address, ':');
    char host[NI_MAXHOST], port[8];
    uint64_t number;

    if (!colon || kt_parse_u64(colon + 1, 0, UINT16_MAX, &number, err))
        return kt_fail_usage(err,
                             "--listen: '%s' is not ADDR:PORT, such as 127.0.0.1:9469, or "
                             "'none'",
                             address);
    const int bracket = *address == '[' && colon[-1] == ']';
    snprintf(host, sizeof(host), "%.*s", (int)(colon - address) - 2 * bracket, address + bracket);
    snprintf(port, sizeof(port), "%u", (uint16_t)number);
    const int problem = getaddrinfo(*host ? host : NULL, port, &hints, found);
    return problem ? kt_fail(err, "cannot listen on %s: %s", address, gai_strerror(problem)) : 0;
}

static int listen_on(const char *address, int *fd, struct kt_server *server, struct kt_error *err)
{
    KT_CLEANUP(freeaddrinfop) struct addrinfo *found = NULL;
    char host[NI_MAXHOST], port[8];
    const int yes = 1;

    if (resolve(address, &found, err))
        return -1;
    *fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*fd < 0 || setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) ||
        bind(*fd, found->ai_addr, found->ai_addrlen) || listen(*fd, SOMAXCONN) ||
        getsockname(*fd, found->ai_addr, &found->ai_addrlen) ||
        getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV))
        return kt_fail(err, "cannot listen on %s: %s; give --listen another address, or 'none'",
                       address, strerror(errno));
    snprintf(server->address, sizeof(server->address), strchr(host, ':') ? "[%s]:%s" : "%s:%s",
             host, port);
    return 0;
}

int kt_server_start(const char *address, const struct kt_pages *pages, struct kt_server **server,
                    struct kt_error *err)
{
    KT_AUTO_FREE struct kt_server *made = calloc(1, sizeof(*made));
    KT_AUTO_CLOSE int fd = -1;

    if (!made)
        return kt_fail_memory(err);
    if (listen_on(address, &fd, made, err))
        return -1;
    made->pages = *pages;
    made->daemon = MHD_start_daemon(MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
                                    answer, made, MHD_OPTION_LISTEN_SOCKET, kt_take_descriptor(&fd),
                                    MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
                                    MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    if (!made->daemon)
        return kt_fail_errno(err, errno, "cannot serve on %s", address);
    *server = KT_TAKE(made);
    return 0;
}

void kt_server_free(struct kt_server *server)
{
    if (server)
        MHD_stop_daemon(server->daemon);
    free(server);
}

const char *kt_server_address(const struct kt_server *server)
{
    return server->address;
}

#include "fleet/server/listen.h"

#include <string.h>

#include "base/number.h"
#include "base/util.h"

KT_DEFINE_CLEANUP(struct addrinfo, freeaddrinfo)

static int resolve(const char *address, const char *other_cure, struct addrinfo **found,
                   struct kt_error *err)
{
    const struct addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
    const char *colon = strrchr(address, ':');
    char host[NI_MAXHOST], port[8];
    uint64_t number;

    if (!colon || kt_parse_u64(colon + 1, 0, UINT16_MAX, &number, err))
        return kt_fail_usage(err, "--listen: '%s' is not ADDR:PORT, such as 127.0.0.1:9469%s",
                             address, other_cure);
    const int bracket = *address == '[' && colon[-1] == ']';
    snprintf(host, sizeof(host), "%.*s", (int)(colon - address) - 2 * bracket, address + bracket);
    snprintf(port, sizeof(port), "%u", (uint16_t)number);
    const int problem = getaddrinfo(*host ? host : NULL, port, &hints, found);
    return problem ? kt_fail(err, "cannot listen on %s: %s", address, gai_strerror(problem)) : 0;
}

int kt_listen(const char *address, const char *other_cure, bool (*prepare)(int fd), int *fd,
              char bound[KT_ADDRESS_SIZE], struct kt_error *err)
{
    KT_CLEANUP(freeaddrinfop) struct addrinfo *found = NULL;
    char host[NI_MAXHOST], port[8];

    if (resolve(address, other_cure, &found, err))
        return -1;
    *fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*fd < 0 || setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        (prepare && !prepare(*fd)) || bind(*fd, found->ai_addr, found->ai_addrlen) ||
        listen(*fd, SOMAXCONN) || getsockname(*fd, found->ai_addr, &found->ai_addrlen) ||
        getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV))
        return kt_fail(err, "cannot listen on %s: %s; give --listen another address%s", address,
                       strerror(errno), other_cure);
    snprintf(bound, KT_ADDRESS_SIZE, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
    return 0;
}

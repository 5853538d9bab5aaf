#include "fleet/explorer/guard.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/random.h>

#include "base/infile.h"
#include "base/text.h"
#include "base/util.h"

#define RANDOM_BYTES 16
#define LEAST_TOKEN_LENGTH 16
#define TOKEN_LETTERS KT_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_.~"

static int read_token(struct kt_guard *guard, const char *path, struct kt_error *err)
{
    KT_AUTO_FREE char *text = NULL;

    if (kt_read_text(path, 4096, &text, err))
        return -1;

    const char *token = kt_trim(text);
    const size_t length = strlen(token);
    if (length < LEAST_TOKEN_LENGTH || length >= KT_TOKEN_SIZE ||
        token[strspn(token, TOKEN_LETTERS)])
        return kt_fail(err,
                       "'%s' must hold one token of %d to %d letters, digits and '-_.~'; "
                       "'openssl rand -hex 16' makes one",
                       path, LEAST_TOKEN_LENGTH, KT_TOKEN_SIZE - 1);
    memcpy(guard->token, token, length + 1);
    return 0;
}

int kt_guard_set_token(struct kt_guard *guard, const char *path, struct kt_error *err)
{
    uint8_t bytes[RANDOM_BYTES];

    if (path)
        return read_token(guard, path, err);
    if (getrandom(bytes, sizeof(bytes), 0) != sizeof(bytes))
        return kt_fail_errno(err, errno, "cannot make a token");
    for (size_t i = 0; i < sizeof(bytes); i++)
        snprintf(guard->token + 2 * i, 3, "%02x", bytes[i]);
    return 0;
}

/* It looks at every byte, so that its time does not tell how many were right. */
bool kt_guard_admits_token(const struct kt_guard *guard, const char *token)
{
    const size_t length = strlen(guard->token);
    volatile unsigned char difference = 0;

    if (!token || strlen(token) != length)
        return false;
    for (size_t i = 0; i < length; i++)
        difference |= guard->token[i] ^ token[i];
    return !difference;
}

/* Leaves out the port, which a tunnel may change, and an IPv6 address's brackets. */
static bool take_host(const char *header, char host[NI_MAXHOST])
{
    const bool bracketed = *header == '[';
    const size_t length = strcspn(header + bracketed, bracketed ? "]" : ":");
    const char *rest = header + bracketed + length;

    if (length >= NI_MAXHOST || (bracketed && *rest++ != ']'))
        return false;
    snprintf(host, NI_MAXHOST, "%.*s", (int)length, header + bracketed);
    return !*rest || (*rest == ':' && kt_is_digits(rest + 1));
}

bool kt_host_is_loopback(const char *header)
{
    char host[NI_MAXHOST];
    struct in_addr four;
    struct in6_addr six;

    return take_host(header, host) &&
           (!strcasecmp(host, "localhost") ||
            (inet_pton(AF_INET, host, &four) > 0 && ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET) ||
            (inet_pton(AF_INET6, host, &six) > 0 && IN6_IS_ADDR_LOOPBACK(&six)));
}

bool kt_guard_admits_host(const struct kt_guard *guard, const char *header)
{
    char host[NI_MAXHOST];
    struct in6_addr address;

    if (!header || !take_host(header, host))
        return false;
    for (size_t i = 0; i < guard->name_count; i++)
        if (!strcasecmp(host, guard->names[i]))
            return true;
    /* No one can point an address elsewhere, as they can a name. */
    return kt_host_is_loopback(header) ||
           (!guard->is_local &&
            (inet_pton(AF_INET, host, &address) > 0 || inet_pton(AF_INET6, host, &address) > 0));
}

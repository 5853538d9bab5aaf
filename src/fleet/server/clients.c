/*
 * Chooses whom to hang up on. Clients are alike if they have one address and are both asking or
 * both reading. The oldest of the largest such group goes, so a crowd only ever displaces its like.
 */
#include "fleet/server/clients.h"

#include <string.h>

static bool is_open(const struct kt_client *client)
{
    return client->number && client->fd >= 0;
}

/* Without the linger setting, the kernel would go on holding what the client has not read. */
static void hang_up(struct kt_client *client)
{
    const struct linger at_once = {.l_onoff = 1};

    setsockopt(client->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
    shutdown(client->fd, SHUT_RDWR);
    client->fd = -1;
}

static int count_alike(const struct kt_clients *clients, const struct kt_client *one)
{
    int count = 0;

    for (const struct kt_client *other = clients->slots; other < clients->slots + KT_CLIENT_SLOTS;
         other++)
        count += is_open(other) && other->is_answered == one->is_answered &&
                 !memcmp(&other->address, &one->address, sizeof(one->address));
    return count;
}

static void make_room(struct kt_clients *clients)
{
    struct kt_client *victim = NULL;
    int most = 0;

    for (struct kt_client *client = clients->slots; client < clients->slots + KT_CLIENT_SLOTS;
         client++) {
        const int alike = is_open(client) ? count_alike(clients, client) : 0;
        if (alike > most || (victim && alike == most && client->number < victim->number)) {
            victim = client;
            most = alike;
        }
    }
    if (victim)
        hang_up(victim);
}

struct kt_client *kt_clients_add(struct kt_clients *clients, int fd, const struct sockaddr *peer)
{
    struct kt_client *slot = NULL;
    int open = 0;

    for (int i = 0; i < KT_CLIENT_SLOTS; i++) {
        open += is_open(&clients->slots[i]);
        slot = slot || clients->slots[i].number ? slot : &clients->slots[i];
    }
    if (!slot)
        return NULL;
    if (open >= KT_MAX_CLIENTS)
        make_room(clients);
    *slot = (struct kt_client){.number = ++clients->last_number, .fd = fd};
    if (peer->sa_family == AF_INET6)
        slot->address = ((const struct sockaddr_in6 *)peer)->sin6_addr;
    else
        slot->address.s6_addr32[3] = ((const struct sockaddr_in *)peer)->sin_addr.s_addr;
    return slot;
}

void kt_clients_drop_readers(struct kt_clients *clients, const void *page)
{
    for (int i = 0; i < KT_CLIENT_SLOTS; i++)
        if (is_open(&clients->slots[i]) && clients->slots[i].page == page)
            hang_up(&clients->slots[i]);
}

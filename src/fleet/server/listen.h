/* Opening the socket that a command's --listen names. */
#ifndef KT_FLEET_LISTEN_H
#define KT_FLEET_LISTEN_H

#include <netdb.h>

#include "base/error.h"

#define KT_ADDRESS_SIZE (NI_MAXHOST + 16)

/*
 * Listens on ADDR:PORT, and writes the numeric address that it got. `prepare`, unless NULL, sets
 * the socket's options first. `other_cure` ends the messages that ask for another address. The
 * caller sets `*fd` to -1, and closes it even on failure.
 */
int kt_listen(const char *address, const char *other_cure, bool (*prepare)(int fd), int *fd,
              char bound[KT_ADDRESS_SIZE], struct kt_error *err);

#endif

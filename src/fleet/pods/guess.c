#include "fleet/pods/guess.h"

#include <strings.h>

#include "base/text.h"

/* Kubernetes spells its random endings without vowels, and the hash of a template with ten. */
#define RANDOM "bcdfghjklmnpqrstvwxz2456789"
#define RANDOM_LENGTH 5
#define HASH "456789bcdf"
#define LONGEST_NUMBER 10
#define LONGEST_GENERATED_NAME 63
#define SWARM_TASK "abcdefghijklmnopqrstuvwxyz" KT_DIGITS
#define SWARM_TASK_LENGTH 25

/* Takes a separator, and a word of `least` to `most` letters, off the name's first `*length` bytes.
 */
static bool cut(const char *name, size_t *length, const char *separators, const char *letters,
                size_t least, size_t most)
{
    size_t start = *length;

    while (start && strchr(letters, name[start - 1]))
        start--;
    if (start < 2 || !strchr(separators, name[start - 1]) || *length - start < least ||
        *length - start > most)
        return false;
    *length = start - 1;
    return true;
}

size_t kt_guess_from_pod(const char *name)
{
    size_t length = strlen(name), shortest_hash = 6;

    if (!cut(name, &length, "-", RANDOM, RANDOM_LENGTH, RANDOM_LENGTH)) {
        /* A StatefulSet numbers its pods. */
        if (length != LONGEST_GENERATED_NAME ||
            strspn(name + length - RANDOM_LENGTH, RANDOM) != RANDOM_LENGTH) {
            cut(name, &length, "-", KT_DIGITS, 1, LONGEST_NUMBER);
            return length;
        }
        /* What comes before the random ending was cut short to make room for it. */
        length -= RANDOM_LENGTH;
        shortest_hash = 1;
    }
    if (cut(name, &length, "-", HASH, shortest_hash, LONGEST_NUMBER))
        return length;
    /* A Job may add an index, and a CronJob adds the minutes since 1970. */
    cut(name, &length, "-", KT_DIGITS, 1, 5);
    cut(name, &length, "-", KT_DIGITS, shortest_hash, LONGEST_NUMBER);
    return length;
}

size_t kt_guess_from_static_pod(const char *name, const char *node)
{
    const size_t length = strlen(name), ending = strlen(node) + 1;
    const bool has_node = length > ending && name[length - ending] == '-' &&
                          !strcasecmp(name + length - ending + 1, node);

    return has_node ? length - ending : length;
}

size_t kt_guess_from_container(const char *name)
{
    size_t length = strlen(name);

    /* Swarm has SERVICE.SLOT.TASK, with a node's id for the slot in a global service. */
    if (!cut(name, &length, ".", SWARM_TASK, SWARM_TASK_LENGTH, SWARM_TASK_LENGTH))
        cut(name, &length, "-_", KT_DIGITS, 1, 3);
    else
        cut(name, &length, ".", SWARM_TASK, 1, SWARM_TASK_LENGTH);
    return length;
}

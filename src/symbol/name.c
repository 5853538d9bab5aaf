#include "symbol/name.h"

#include <string.h>

bool kt_is_plainer_name(const char *name, const char *other)
{
    const size_t underscores = strspn(name, "_"), other_underscores = strspn(other, "_");
    const size_t length = strlen(name), other_length = strlen(other);

    if (underscores != other_underscores)
        return underscores < other_underscores;
    return length != other_length ? length < other_length : strcmp(name, other) < 0;
}

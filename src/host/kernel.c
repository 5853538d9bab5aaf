#include "host/kernel.h"

#include "base/text.h"
#include "base/util.h"

static struct kt_kernel_version parse_version(const char *text)
{
    unsigned parts[3] = {0};

    for (size_t i = 0; i < KT_COUNT_OF(parts); i++) {
        char *end;
        parts[i] = (unsigned)strtoul(text, &end, 10);
        if (*end != '.')
            break;
        text = end + 1;
    }
    return (struct kt_kernel_version){parts[0], parts[1], parts[2]};
}

struct kt_kernel_version kt_kernel_version_of(const struct utsname *names)
{
    const struct kt_kernel_version release = parse_version(names->release);
    const char *debian = strstr(names->version, "Debian ");

    if (!debian)
        return release;
    const struct kt_kernel_version stable = parse_version(debian + strlen("Debian "));
    return stable.major == release.major && stable.minor == release.minor ? stable : release;
}

struct kt_kernel_version kt_kernel_version(void)
{
    struct utsname names = {0};

    uname(&names);
    return kt_kernel_version_of(&names);
}

bool kt_kernel_version_reads_safely(struct kt_kernel_version version)
{
    /* Hardened user copies took a lock that the interrupted code could hold. */
    if (version.major != 6)
        return version.major > 6;
    return version.minor > 3 || (version.minor == 3 && version.patch >= 10) ||
           (version.minor == 1 && version.patch >= 36);
}

bool kt_kernel_user_reads_are_safe(void)
{
    return kt_kernel_version_reads_safely(kt_kernel_version());
}

#include "event/cpu_id.h"

#include <regex.h>

#include "base/infile.h"
#include "base/number.h"
#include "base/text.h"
#include "base/util.h"

#define FIRST_CPU "/sys/devices/system/cpu/cpu0"
#define MAX_PATTERN 256

/* The variant and revision fields of an Arm MIDR. */
#define MIDR_VERSION 0x00f0000fULL

struct cpuinfo {
    char vendor[64];
    double family, model, stepping, megahertz;
};

/* Reads the first CPU's paragraph only: each further one can cost an interrupt to that CPU. */
static struct cpuinfo read_cpuinfo(void)
{
    KT_AUTO_FCLOSE FILE *file = fopen("/proc/cpuinfo", "re");
    struct cpuinfo info = {0};
    const struct {
        const char *key;
        double *value;
    } numbers[] = {{"cpu family", &info.family},
                   {"model", &info.model},
                   {"stepping", &info.stepping},
                   {"cpu MHz", &info.megahertz}};
    char line[256];

    while (file && fgets(line, sizeof(line), file) && *line != '\n') {
        char *value = line;
        const char *key = kt_trim(strsep(&value, ":"));
        if (value && !strcmp(key, "vendor_id"))
            snprintf(info.vendor, sizeof(info.vendor), "%s", kt_trim(value));
        for (size_t i = 0; value && i < KT_COUNT_OF(numbers); i++)
            if (!strcmp(key, numbers[i].key))
                *numbers[i].value = kt_strtod(value, NULL);
    }
    return info;
}

struct kt_cpu_id kt_cpu_id(void)
{
    const char *chosen = secure_getenv("PERF_CPUID");
    struct kt_cpu_id id = {0};

    if (chosen) {
        snprintf(id.text, sizeof(id.text), "%s", chosen);
        return id;
    }
    if (kt_read_value(id.text, sizeof(id.text), FIRST_CPU "/regs/identification/midr_el1"))
        return id;
    const struct cpuinfo info = read_cpuinfo();
    *id.text = '\0';
    if (*info.vendor)
        snprintf(id.text, sizeof(id.text), "%s-%u-%X-%X", info.vendor, (unsigned)info.family,
                 (unsigned)info.model, (unsigned)info.stepping);
    return id;
}

/* A row stands for its own version of the part and all later ones. */
static bool midr_matches(const char *pattern, const char *id)
{
    const uint64_t wanted = strtoull(pattern, NULL, 16), actual = strtoull(id, NULL, 16);

    return kt_starts_with(id, "0x") && (wanted & ~MIDR_VERSION) == (actual & ~MIDR_VERSION) &&
           (actual & MIDR_VERSION) >= (wanted & MIDR_VERSION);
}

static bool matches_whole(const regex_t *regex, const char *text)
{
    regmatch_t match;

    return !regexec(regex, text, 1, &match, 0) && !match.rm_so && !text[match.rm_eo];
}

bool kt_cpu_id_matches(const char *pattern, const char *id)
{
    struct kt_cpu_id shorter;
    regex_t regex;

    if (kt_starts_with(pattern, "0x"))
        return midr_matches(pattern, id);
    /* Counted or stacked repeats and back references, which no table uses, can take for ever. */
    if (strlen(pattern) > MAX_PATTERN || strpbrk(pattern, "{\\") || strstr(pattern, "++") ||
        regcomp(&regex, pattern, REG_EXTENDED | REG_ICASE))
        return false;
    snprintf(shorter.text, sizeof(shorter.text), "%s", id);
    char *stepping = strrchr(shorter.text, '-');
    if (stepping)
        *stepping = '\0';
    const bool matches = matches_whole(&regex, id) || matches_whole(&regex, shorter.text);
    regfree(&regex);
    return matches;
}

double kt_cpu_hz(void)
{
    static const char *const files[] = {"base_frequency", "cpuinfo_max_freq"};
    char kilohertz[32];

    for (size_t i = 0; i < KT_COUNT_OF(files); i++)
        if (kt_read_value(kilohertz, sizeof(kilohertz), FIRST_CPU "/cpufreq/%s", files[i]))
            return kt_strtod(kilohertz, NULL) * 1e3;
    return read_cpuinfo().megahertz * 1e6;
}

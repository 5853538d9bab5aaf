/* Strings: cleaning untrusted names, and suggesting the nearest known one. */
#ifndef KT_BASE_TEXT_H
#define KT_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

static inline bool kt_starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static inline bool kt_ends_with(const char *text, const char *suffix)
{
    const size_t length = strlen(text), suffix_length = strlen(suffix);

    return length >= suffix_length && !strcmp(text + length - suffix_length, suffix);
}

/* Strips white space from both ends, in place, and returns the new start. */
char *kt_trim(char *text);

/* Undoes, in place, the octal escapes that the mount table has for spaces and backslashes. */
char *kt_unescape_octal(char *text);

/* In place: bytes that are not valid UTF-8 become '?', and control characters become spaces. */
void kt_clean_text(char *text);

/* Finds the candidate nearest to `wanted`: zero it, set `wanted`, and offer each candidate. */
struct kt_nearest {
    const char *wanted;
    char best[128]; /* empty while nothing is near enough to be a slip */
    size_t distance;
};

void kt_nearest_offer(struct kt_nearest *nearest, const char *candidate);

#endif

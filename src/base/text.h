/* Strings: testing and building them, cleaning untrusted names, and suggesting known ones. */
#ifndef KT_BASE_TEXT_H
#define KT_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "base/error.h"

#define KT_DIGITS "0123456789"
#define KT_BOM "\xef\xbb\xbf"

static inline bool kt_starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static inline bool kt_ends_with(const char *text, const char *suffix)
{
    const size_t length = strlen(text), suffix_length = strlen(suffix);

    return length >= suffix_length && !strcmp(text + length - suffix_length, suffix);
}

/* Whether `text` is one or more decimal digits and nothing else. */
static inline bool kt_is_digits(const char *text)
{
    return *text && !text[strspn(text, KT_DIGITS)];
}

/* The length of the byte order mark that `text` begins with, or 0. */
static inline size_t kt_bom_length(const char *text)
{
    return kt_starts_with(text, KT_BOM) ? strlen(KT_BOM) : 0;
}

/* A spreadsheet runs such a cell as a formula, unless an apostrophe comes first. */
static inline bool kt_starts_formula(const char *text)
{
    return strspn(text + strspn(text, " "), "=+-@");
}

/* A new string, which the caller frees. NULL when memory runs out. */
char *kt_format(const char *format, ...) KT_PRINTF(1, 2);

/* Appends to a list such as "a, b" for a message, as far as `size` bytes allow. */
void kt_list_name(char *list, size_t size, const char *name);

/* Strips white space from both ends, in place, and returns the new start. */
char *kt_trim(char *text);

/* Undoes, in place, the octal escapes that the mount table has for spaces and backslashes. */
char *kt_unescape_octal(char *text);

/* In place: bytes that are not valid UTF-8 become '?', and control characters become spaces. */
void kt_clean_text(char *text);

/* The same in a copy, which the caller frees. NULL when memory runs out. */
char *kt_clean_copy(const char *text);

/* Finds the candidate nearest to `wanted`: zero it, set `wanted`, and offer each candidate. */
struct kt_nearest {
    const char *wanted;
    char best[128]; /* empty while nothing is near enough to be a slip */
    size_t distance;
};

void kt_nearest_offer(struct kt_nearest *nearest, const char *candidate);

#endif

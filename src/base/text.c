#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdint.h>

#include "base/util.h"

char *kt_format(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return length < 0 ? NULL : text;
}

void kt_list_name(char *list, size_t size, const char *name)
{
    const size_t length = strlen(list);

    snprintf(list + length, size - length, "%s%s", length ? ", " : "", name);
}

char *kt_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

char *kt_unescape_octal(char *text)
{
    char *to = text;

    for (const char *from = text; *from; to++) {
        const bool escape = from[0] == '\\' && strspn(from + 1, "01234567") >= 3;
        *to = escape ? (char)((from[1] & 7) << 6 | (from[2] & 7) << 3 | (from[3] & 7)) : *from;
        from += escape ? 4 : 1;
    }
    *to = '\0';
    return text;
}

/* The length of the valid multi-byte sequence at `text`, or 0. */
static size_t decode(const unsigned char *text, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const size_t length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;

    if (*text < 0xc0 || *text > 0xf4)
        return 0;
    *code = *text & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3fU);
    }
    const bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < smallest[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

void kt_clean_text(char *text)
{
    char *to = text;

    for (const char *from = text; *from;) {
        uint32_t code = (unsigned char)*from;
        const size_t length = code < 0x80 ? 1 : decode((const unsigned char *)from, &code);
        if (!length || code == 0xfffe || code == 0xffff)
            *to++ = '?';
        else if (code < 0x20 || (code >= 0x7f && code < 0xa0))
            *to++ = ' ';
        else
            for (size_t i = 0; i < length; i++)
                *to++ = from[i];
        from += length ? length : 1;
    }
    *to = '\0';
}

char *kt_clean_copy(const char *text)
{
    char *copy = strdup(text);

    if (copy)
        kt_clean_text(copy);
    return copy;
}

void kt_nearest_offer(struct kt_nearest *nearest, const char *candidate)
{
    const size_t length = strlen(candidate), wanted_length = strlen(nearest->wanted);
    size_t row[sizeof(nearest->best)];

    if (length >= sizeof(nearest->best) || wanted_length >= 2 * sizeof(nearest->best))
        return;
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; i < wanted_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < length; j++) {
            const bool same =
                tolower((unsigned char)nearest->wanted[i]) == tolower((unsigned char)candidate[j]);
            const size_t gap = KT_MIN(row[j], row[j + 1]) + 1, swap = diagonal + !same;
            diagonal = row[j + 1];
            row[j + 1] = KT_MIN(gap, swap);
        }
    }
    if (row[length] > wanted_length / 3 + 1 || (*nearest->best && row[length] >= nearest->distance))
        return;
    memcpy(nearest->best, candidate, length + 1);
    nearest->distance = row[length];
}

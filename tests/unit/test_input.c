/* Files as users bring them: gzipped, joined, and with any marks and line endings. */
#include "support.h"

#include "base/gzip.h"
#include "base/infile.h"

#define BOM "\xef\xbb\xbf"
#define PIECE 65536
#define LIMIT (1 << 20)

static struct kt_error err;

static void assert_text(const char *path, const char *expected)
{
    KT_AUTO_FREE char *text = NULL;

    assert_ok(kt_read_text(path, LIMIT, &text, &err));
    assert_string_equal(text, expected);
}

static void assert_refused(const void *bytes, size_t size, const char *cause)
{
    KT_AUTO_FREE char *text = NULL;

    assert_fails_with(kt_read_text(test_write("bad", bytes, size), LIMIT, &text, &err), cause);
}

/* The result lasts until the next call. */
static struct kt_bytes packed(char *text)
{
    static char kept[PIECE];
    struct kt_bytes bytes;

    assert_ok(kt_gzip(&(struct kt_bytes){text, strlen(text)}, &bytes, &err));
    memcpy(kept, bytes.data, bytes.size);
    free(bytes.data);
    return (struct kt_bytes){kept, bytes.size};
}

static void marks_and_carriage_returns_go(void **state)
{
    (void)state;
    assert_text(test_write_text("dos", BOM "x\r\n\r\n" BOM "y\r\rz" BOM), "x\n\ny\n\nz" BOM);
    assert_text(test_write_text("only", BOM), "");
    assert_text(test_write_text("half", "\xef\xbb"), "\xef\xbb");
}

static void the_end_of_a_piece_may_fall_anywhere(void **state)
{
    static const char tail[] = "\r\n" BOM "a\n\xef\xbb\x80\r\n", plain[] = "\na\n\xef\xbb\x80\n";
    static char text[PIECE + sizeof(tail)], expected[sizeof(text)];

    (void)state;
    for (size_t at = PIECE - sizeof(tail); at <= PIECE; at++) {
        memcpy((char *)memset(text, 'x', at) + at, tail, sizeof(tail));
        memcpy((char *)memset(expected, 'x', at) + at, plain, sizeof(plain));
        assert_text(test_write_text("long", text), expected);
        const struct kt_bytes bytes = packed(text);
        assert_text(test_write("long.gz", bytes.data, bytes.size), expected);
    }
}

static void gzip_members_are_joined_and_damage_is_named(void **state)
{
    const struct kt_bytes member = packed((char[]){BOM "a\r\n"});
    char file[256] = "";

    (void)state;
    memcpy(mempcpy(file, member.data, member.size), member.data, member.size);
    assert_text(test_write("two", file, 2 * member.size), "a\na\n");
    assert_text(test_write("padded", file, sizeof(file)), "a\na\n");
    for (size_t size = 2; size < 2 * member.size; size++)
        if (size != member.size)
            assert_refused(file, size, "cut off");
    file[member.size] = 'x';
    assert_refused(file, 2 * member.size, "corrupt");
}

static void what_is_no_text_or_too_long_is_refused(void **state)
{
    static char text[LIMIT + 2];
    char *bytes;
    size_t size;
    const struct kt_bytes bomb = packed(memset(text, 'x', LIMIT + 1));

    (void)state;
    assert_refused("\xff\xfe\x2d\x4e", 4, "bad': it is UTF-16");
    assert_refused("x\0", 2, "NUL bytes");
    assert_refused(bomb.data, bomb.size, "limit of 1 MiB");
    assert_fails_with(kt_read_unpacked("/dev/zero", 100, &bytes, &size, &err),
                      "limit of 100 bytes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(marks_and_carriage_returns_go),
        cmocka_unit_test(the_end_of_a_piece_may_fall_anywhere),
        cmocka_unit_test(gzip_members_are_joined_and_damage_is_named),
        cmocka_unit_test(what_is_no_text_or_too_long_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

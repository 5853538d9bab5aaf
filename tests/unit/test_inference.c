/* Rules inferred from made-up code: exact where the code is sound, and harmless where it is not. */
#include "support.h"

#include <elf.h>
#include <sys/mman.h>

#include "unwind/table.h"

#include "unwind_search.h"

#define CODE_AT 256
#define CODE_BYTES 4096

struct program {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    uint8_t unused[CODE_AT - sizeof(Elf64_Ehdr) - sizeof(Elf64_Phdr)];
    uint8_t code[CODE_BYTES];
};

/* An instruction that makes the frame larger, and the one that undoes it. */
struct pair {
    const char *make, *undo;
    uint8_t length;
    int32_t bytes;
};

static const struct pair x86_pairs[] = {
    {"\x53", "\x5b", 1, 8},                                  /* push %rbx */
    {"\x41\x54", "\x41\x5c", 2, 8},                          /* push %r12 */
    {"\x48\x83\xec\x28", "\x48\x83\xc4\x28", 4, 40},         /* sub $40, %rsp */
    {"\x48\x83\xc4\x80", "\x48\x83\xec\x80", 4, 128},        /* add $-128, %rsp */
    {"\x48\x8d\x64\x24\xf0", "\x48\x8d\x64\x24\x10", 5, 16}, /* lea -16(%rsp), %rsp */
    {"\xc5\xfd\x58\xc1", "\xc5\xfd\x5c\xc1", 4, 0},          /* vaddpd */
};

static const struct pair arm64_pairs[] = {
    {"\xf3\x53\xbf\xa9", "\xf3\x53\xc1\xa8", 4, 16},   /* stp x19, x20, [sp, -16]! */
    {"\xe8\x27\xbe\x6d", "\xe8\x27\xc2\x6c", 4, 32},   /* stp d8, d9, [sp, -32]! */
    {"\xf5\x0f\x1f\xf8", "\xf5\x07\x41\xf8", 4, 16},   /* str x21, [sp, -16]! */
    {"\xff\x03\x01\xd1", "\xff\x03\x01\x91", 4, 64},   /* sub sp, sp, 64 */
    {"\xff\x07\x40\xd1", "\xff\x07\x40\x91", 4, 4096}, /* sub sp, sp, 1 << 12 */
    {"\x00\xd4\x61\x4e", "\x00\xd4\xe1\x4e", 4, 0},    /* fadd */
};

static struct kt_unwind_table compile(struct program *program, uint16_t machine)
{
    KT_AUTO_CLOSE int fd = memfd_create("program", 0);
    struct kt_unwind_table table;
    struct kt_error err;

    program->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = machine,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof(Elf64_Ehdr),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = 1};
    program->segment =
        (Elf64_Phdr){PT_LOAD, PF_X, CODE_AT, CODE_AT, CODE_AT, CODE_BYTES, CODE_BYTES, 1};
    assert_int_equal(write(fd, program, sizeof(*program)), sizeof(*program));
    assert_ok(kt_unwind_table_compile(fd, -1, &table, &err));
    return table;
}

static struct kt_unwind_rule rule_at(const struct kt_unwind_table *table, size_t at)
{
    const uint32_t found = table->words ? unwind_search(table->words, 0, CODE_AT + at) : 0;
    struct kt_unwind_rule rule = {0};

    assert_true(!found || found + KT_UNWIND_RULE_WORDS <= table->word_count);
    if (found)
        memcpy(&rule, table->words + found, sizeof(rule));
    return rule;
}

/* Writes a function, and the size of its frame at each instruction. Returns where it ends. */
static size_t write_function(uint8_t *code, int32_t *sizes, size_t at, bool is_x86, uint64_t *seed)
{
    const struct pair *made[8];
    const size_t count = test_random(seed) % KT_COUNT_OF(made);
    int32_t size = is_x86 ? 8 : 0;

    for (size_t i = 0; i < 2 * count; i++) {
        if (i < count)
            made[i] =
                &(is_x86 ? x86_pairs : arm64_pairs)[test_random(seed) % KT_COUNT_OF(x86_pairs)];
        const struct pair *pair = made[i < count ? i : 2 * count - 1 - i];
        sizes[at] = size;
        memcpy(code + at, i < count ? pair->make : pair->undo, pair->length);
        size += i < count ? pair->bytes : -pair->bytes;
        at += pair->length;
    }
    sizes[at] = size;
    memcpy(code + at, &(uint32_t){is_x86 ? 0xc3 : 0xd65f03c0}, 4);
    return at + (is_x86 ? 1 : 4);
}

static void sound_functions_get_their_true_frame_sizes(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 20; round++) {
        struct program program = {0};
        int32_t sizes[CODE_BYTES];
        memset(sizes, -1, sizeof(sizes));
        for (size_t at = 0; at < CODE_BYTES - 128; at += 4 * (test_random(&seed) % 3))
            at = write_function(program.code, sizes, at, round % 2, &seed);

        KT_CLEANUP(kt_unwind_table_free)
        struct kt_unwind_table table = compile(&program, round % 2 ? EM_X86_64 : EM_AARCH64);
        for (size_t at = 0; at < CODE_BYTES; at++) {
            const struct kt_unwind_rule rule = rule_at(&table, at);
            require(sizes[at] < 0 ||
                        (rule.cfa_kind == KT_CFA_REGISTER && rule.cfa_offset == sizes[at]),
                    "round %d, at %zu: %d, not %d", round, at, rule.cfa_offset, sizes[at]);
        }
    }
}

/* Neither returns, so only the second's prologue shows where the first ends. */
static void an_arm64_function_does_not_run_on_into_the_next(void **state)
{
    static const uint32_t code[] = {
        0xd63f0040, /* blr x2, in the tail of something else */
        0xa9bc53f3, /* stp x19, x20, [sp, -64]! */
        0xf9001bfe, /* str x30, [sp, 48] */
        0xd63f0040, /* blr x2 */
        0xa9be53f3, /* stp x19, x20, [sp, -32]! */
        0xf9000bfe, /* str x30, [sp, 16] */
        0xd63f0040, /* blr x2 */
        0xd4207d00, /* brk */
    };
    struct program program = {0};

    (void)state;
    memcpy(program.code, code, sizeof(code));

    KT_CLEANUP(kt_unwind_table_free) struct kt_unwind_table table = compile(&program, EM_AARCH64);
    assert_int_equal(rule_at(&table, 12).cfa_offset, 64);
    assert_int_equal(rule_at(&table, 24).cfa_offset, 32);
    assert_int_equal(rule_at(&table, 24).saved_offset[KT_SAVED_RA], -16);
}

static void a_function_that_returns_with_its_frame_in_place_gets_no_rules(void **state)
{
    struct program program = {.code = {0x53, 0xc3}}; /* push %rbx; ret */
    KT_CLEANUP(kt_unwind_table_free) struct kt_unwind_table table = compile(&program, EM_X86_64);

    (void)state;
    assert_int_equal(rule_at(&table, 0).cfa_kind, KT_CFA_NO_RULE);
    assert_int_equal(rule_at(&table, 1).cfa_kind, KT_CFA_NO_RULE);
}

/* Short jumps, calls and changes of the stack, in no order, make for the most tangled traces. */
static void any_code_compiles_to_a_table_that_can_be_searched(void **state)
{
    static const uint32_t x86[] = {0x9090f874, 0x90900675, 0x9090f0eb, 0x9090d0ff,
                                   0x9090e0ff, 0xe5894855, 0xf0e48348, 0x90c42948,
                                   0x9090c3c9, 0x9090c35d, 0x24248b48, 0x050f38b0};
    static const uint32_t arm64[] = {0x54ffffa1, 0xb4000080, 0x17fffff8, 0x94000010,
                                     0xd61f0000, 0xa9bf7bfd, 0x910003fd, 0x927cec1f,
                                     0x910003bf, 0xa8c17bfd, 0xd65f03c0, 0xcb2c63ff};
    uint64_t seed = 2;
    size_t with_rules = 0;

    (void)state;
    for (int round = 0; round < 60; round++) {
        struct program program = {0};
        for (size_t at = 0; at < CODE_BYTES; at += 4) {
            const uint64_t random = test_random(&seed);
            const uint32_t word = random % 4
                                      ? (round % 2 ? x86 : arm64)[(random >> 8) % KT_COUNT_OF(x86)]
                                      : (uint32_t)(random >> 32);
            memcpy(program.code + at, &word, sizeof(word));
        }

        KT_CLEANUP(kt_unwind_table_free)
        struct kt_unwind_table table = compile(&program, round % 2 ? EM_X86_64 : EM_AARCH64);
        for (size_t at = 0; at < CODE_BYTES; at++)
            assert_in_range(rule_at(&table, at).cfa_kind, KT_CFA_NO_RULE, KT_CFA_UNSUPPORTED);
        with_rules += table.row_count > 0;
    }
    assert_true(with_rules > 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sound_functions_get_their_true_frame_sizes),
        cmocka_unit_test(an_arm64_function_does_not_run_on_into_the_next),
        cmocka_unit_test(a_function_that_returns_with_its_frame_in_place_gets_no_rules),
        cmocka_unit_test(any_code_compiles_to_a_table_that_can_be_searched),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

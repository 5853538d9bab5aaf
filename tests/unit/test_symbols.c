#include "support.h"

#include <elfutils/version.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/infile.h"
#include "symbol/elf_file.h"
#include "symbol/go_table.h"
#include "symbol/module.h"
#include "symbol/name.h"
#include "unwind/table.h"

static void assert_demangles(const char *name, const char *expected)
{
    char text[KT_MAX_NAME];

    assert_true(kt_demangle(name, text));
    assert_string_equal(text, expected);
}

static void demangles_cxx_and_both_rust_schemes(void **state)
{
    char text[KT_MAX_NAME], bomb[1024] = "_Z1fI1AIiiE";

    (void)state;
    assert_demangles("_ZN6shapes4GridIlE4fillEl", "shapes::Grid<long>::fill");
    assert_demangles("_ZN6shapes4GridIlE4fillEl.cold", "shapes::Grid<long>::fill");
    assert_demangles("_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE",
                     "core::ptr::drop_in_place<u8>");
    assert_demangles("_ZN3std2rt10lang_start17h0123456789abcdefE.llvm.123", "std::rt::lang_start");
    assert_demangles("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar");
    assert_false(kt_demangle("main", text));
    assert_false(kt_demangle("_Znonsense", text));

    /* Each argument is the one before, twice over. */
    for (const char *id = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *id; id++)
        snprintf(bomb + strlen(bomb), 16, "S0_IS%c_S%c_E%s", *id, *id, id[1] ? "" : "Evv");
    assert_false(kt_demangle(bomb, text));
}

struct sample {
    char *bytes;
    size_t size;
    uint64_t entry_offset;
    int fd;
};

static void free_sample(struct sample *sample)
{
    free(sample->bytes);
    close(sample->fd);
}

static void write_sample(const struct sample *sample)
{
    assert_int_equal(pwrite(sample->fd, sample->bytes, sample->size, 0), sample->size);
}

/* A small real program, in a file that the test may damage. */
static struct sample copy_sample(void)
{
    struct sample sample = {.fd = memfd_create("sample", 0)};
    KT_CLEANUP(kt_elf_close) struct kt_elf elf = {0};
    struct kt_error err;
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/tools/named_program", getenv("KT_BUILD") ?: "build");
    assert_ok(kt_read_file(path, 1 << 20, &sample.bytes, &sample.size, &err));
    write_sample(&sample);
    assert_ok(kt_elf_open(&elf, sample.fd, &err));
    const struct kt_elf_segment *code = kt_elf_segment_at(&elf, elf.entry);
    require(code, "no entry point");
    sample.entry_offset = elf.entry - code->address + code->offset;
    return sample;
}

static const struct kt_module_options with_dwarf = {.root_fd = -1, .debug_info = true};

static const char *name_at(struct kt_module *module, uint64_t offset)
{
    struct kt_code_names names;

    kt_module_name_code(module, offset, &names);
    return names.count ? names.symbols[0].name : "";
}

static void names_survive_trimming_and_touching_but_not_overwriting(void **state)
{
    KT_CLEANUP(free_sample) struct sample sample = copy_sample();
    struct kt_module *module;
    struct kt_error err;
    bool found_variable = false;

    (void)state;
    assert_ok(kt_module_open(sample.fd, "sample", &with_dwarf, &module, &err));
    assert_string_equal(kt_module_build_id(module), "6b74616c6c792121");
    assert_string_equal(name_at(module, sample.entry_offset), "_start");
    for (uint64_t address = 0; address < 0x40000 && !found_variable; address += 8)
        found_variable = !strcmp(kt_module_name_data(module, address + 7) ?: "", "sink");
    assert_true(found_variable);
    kt_module_trim(module);
    futimens(sample.fd, (struct timespec[]){{1, 0}, {1, 0}});
    assert_string_equal(name_at(module, sample.entry_offset), "_start");

    char *id = memmem(sample.bytes, sample.size, "ktally!!", 8);
    require(id, "no build id");
    *id ^= 1;
    write_sample(&sample);
    assert_string_equal(name_at(module, sample.entry_offset), "");
    kt_module_free(module);
}

static void remembered_names_are_those_of_a_fresh_lookup(void **state)
{
    KT_CLEANUP(free_sample) struct sample sample = copy_sample();
    const struct kt_module_options options = {.root_fd = -1};
    struct kt_code_names remembered, expected;
    struct kt_module *warm, *fresh;
    struct kt_error err;
    size_t named = 0;

    (void)state;
    assert_ok(kt_module_open(sample.fd, "sample", &options, &warm, &err));
    assert_ok(kt_module_open(sample.fd, "sample", &options, &fresh, &err));
    for (uint64_t offset = sample.entry_offset; offset < sample.entry_offset + 900; offset += 3) {
        kt_module_trim(fresh);
        kt_module_name_code(fresh, offset, &expected);
        kt_module_name_code(warm, offset, &remembered);
        assert_int_equal(remembered.count, expected.count);
        assert_int_equal(remembered.function_offset, expected.function_offset);
        if (expected.count)
            assert_string_equal(remembered.symbols[0].name, expected.symbols[0].name);
        named += expected.count;
    }
    assert_true(named > 20);
    kt_module_free(warm);
    kt_module_free(fresh);
}

static void a_sparse_file_that_claims_huge_tables_is_not_read(void **state)
{
    KT_CLEANUP(free_sample) struct sample sample = copy_sample();
    Elf64_Ehdr *header = (Elf64_Ehdr *)sample.bytes;
    Elf64_Shdr *sections = (Elf64_Shdr *)(sample.bytes + header->e_shoff);
    struct kt_module *module;
    struct kt_error err;

    (void)state;
    for (size_t i = 0; i < header->e_shnum; i++)
        if (sections[i].sh_type == SHT_SYMTAB)
            sections[i].sh_size = 1ULL << 43;
    write_sample(&sample);
    assert_int_equal(ftruncate(sample.fd, 1LL << 44), 0);
    assert_ok(kt_module_open(sample.fd, "sample", &with_dwarf, &module, &err));
    assert_string_equal(name_at(module, sample.entry_offset), "");
    kt_module_free(module);

    header->e_shnum = 0;
    sections[0].sh_size = 1 << 20;
    write_sample(&sample);
    assert_fails_with(kt_module_open(sample.fd, "sample", &with_dwarf, &module, &err), "sections");
}

static void a_dwarf_string_with_no_end_stops_with_its_section(void **state)
{
    KT_CLEANUP(free_sample) struct sample sample = copy_sample();
    KT_CLEANUP(kt_elf_close) struct kt_elf elf = {0};
    struct kt_code_names names;
    struct kt_module *module;
    struct kt_error err;
    size_t with_source = 0;

    (void)state;
    assert_ok(kt_elf_open(&elf, sample.fd, &err));
    KT_VEC_EACH (section, &elf.sections)
        if (!strcmp(section->name, ".debug_str") || !strcmp(section->name, ".debug_line_str"))
            memset(sample.bytes + section->offset, 'x', section->size);
    write_sample(&sample);
    assert_ok(kt_module_open(sample.fd, "sample", &with_dwarf, &module, &err));
    for (uint64_t at = sample.entry_offset - 128; at < sample.entry_offset + 384; at += 4) {
        kt_module_name_code(module, at, &names);
        const char *file = names.count ? names.symbols[0].source_file : NULL;
        with_source += file && strspn(file, "x/") == strlen(file);
    }
    /* Newer libdw refuses such a section outright. */
    assert_true(with_source > 0 || _ELFUTILS_PREREQ(0, 189));
    kt_module_free(module);
}

static bool opens_go_table_of(uint64_t function_count)
{
    struct kt_elf_section sections[] = {{".text", .size = 8}, {".gopclntab", .size = 72}};
    const uint64_t header[] = {0x08010000fffffffa, function_count};
    KT_AUTO_CLOSE int fd = memfd_create("sparse", 0);
    const struct kt_elf elf = {fd, 1ULL << 44, .sections = {.items = sections, .count = 2}};

    assert_int_equal(write(fd, header, sizeof(header)), sizeof(header));
    assert_int_equal(ftruncate(fd, (off_t)elf.size), 0);
    KT_AUTO_FREE struct kt_go_table *table = kt_go_table_open(&elf);
    return table;
}

static void a_go_table_that_claims_endless_functions_is_not_read(void **state)
{
    (void)state;
    assert_true(opens_go_table_of(2000000));
    assert_false(opens_go_table_of(1ULL << 40));
}

static void assert_well_formed(const struct kt_unwind_table *table)
{
    const struct kt_unwind_header *header = (const void *)table->words;
    const uint32_t *index = (const void *)(header + 1), *rows = table->words + header->rows_at;
    const size_t rule_count =
        (table->word_count - header->rules_at) * 4 / sizeof(struct kt_unwind_rule);

    assert_int_equal(index[header->page_count], table->row_count);
    assert_int_equal(rows[0] >> KT_UNWIND_RULE_BITS, 0);
    for (uint32_t page = 0; page < header->page_count; page++) {
        for (uint32_t row = index[page]; row < index[page + 1]; row++) {
            assert_true((rows[row] & ((1U << KT_UNWIND_RULE_BITS) - 1)) < rule_count);
            assert_true(row == index[page] ||
                        rows[row] >> KT_UNWIND_RULE_BITS > rows[row - 1] >> KT_UNWIND_RULE_BITS);
        }
    }
}

static void a_damaged_file_costs_only_its_own_names_and_rules(void **state)
{
    KT_CLEANUP(free_sample) struct sample sample = copy_sample();
    uint64_t seed = 3;
    unsigned compiled = 0, refused = 0;

    (void)state;
    for (int round = 0; round < 400; round++) {
        struct kt_unwind_table table;
        struct kt_module *module;
        struct kt_error err;

        write_sample(&sample);
        for (int i = 0; i < 40; i++) {
            const uint64_t random = test_random(&seed);
            assert_int_equal(pwrite(sample.fd, &random, 1, (random >> 8) % sample.size), 1);
        }
        if (round % 4 == 0)
            assert_int_equal(ftruncate(sample.fd, test_random(&seed) % sample.size), 0);
        if (kt_unwind_table_compile(sample.fd, -1, &table, &err)) {
            assert_null(table.words);
            refused++;
        } else if (table.words) {
            assert_well_formed(&table);
            compiled++;
        }
        kt_unwind_table_free(&table);
        if (kt_module_open(sample.fd, "sample", &with_dwarf, &module, &err))
            continue;
        for (uint64_t at = sample.entry_offset - 128; at < sample.entry_offset + 384; at += 16)
            assert_non_null(name_at(module, at));
        kt_module_free(module);
    }
    assert_true(compiled > 100 && refused > 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(demangles_cxx_and_both_rust_schemes),
        cmocka_unit_test(names_survive_trimming_and_touching_but_not_overwriting),
        cmocka_unit_test(remembered_names_are_those_of_a_fresh_lookup),
        cmocka_unit_test(a_damaged_file_costs_only_its_own_names_and_rules),
        cmocka_unit_test(a_sparse_file_that_claims_huge_tables_is_not_read),
        cmocka_unit_test(a_dwarf_string_with_no_end_stops_with_its_section),
        cmocka_unit_test(a_go_table_that_claims_endless_functions_is_not_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The places where debug files lie, and the checks that a candidate must pass. */
#include "symbol/debug_file.h"

#include <dlfcn.h>
#include <limits.h>
#include <lzma.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <zlib.h>

#include "base/cursor.h"
#include "base/util.h"
#include "symbol/foreign_file.h"

#define DEBUG_FOLDER "/usr/lib/debug"
#define MAX_UNPACKED_BYTES (256ULL << 20)
#define MAX_UNPACKER_MEMORY (128ULL << 20)
#define BLOCK_BYTES 32768

struct wanted {
    const struct kt_debug_search *search;
    const char *build_id;
    bool has_checksum;
    uint32_t checksum;
};

static uint32_t checksum_of(const struct kt_elf *elf)
{
    uint8_t block[BLOCK_BYTES];
    uLong checksum = 0;

    for (uint64_t at = 0, got; (got = kt_elf_read_some(elf, at, block, sizeof(block))); at += got)
        checksum = crc32_z(checksum, block, got);
    return (uint32_t)checksum;
}

static bool is_wanted(const struct wanted *wanted, const struct kt_elf *elf)
{
    if (!kt_elf_section_of_type(elf, SHT_SYMTAB) && !kt_elf_section(elf, ".debug_info") &&
        !kt_elf_section(elf, ".debug_str"))
        return false;
    if (*wanted->build_id && *elf->build_id)
        return !strcmp(wanted->build_id, elf->build_id);
    return wanted->has_checksum && elf->size <= KT_ELF_MAX_LOAD &&
           checksum_of(elf) == wanted->checksum;
}

/* Closes `fd`. */
static bool take_if_wanted(const struct wanted *wanted, int fd, struct kt_elf *found)
{
    KT_AUTO_CLOSE int owned = fd;
    struct kt_error ignored;

    if (owned < 0 || kt_elf_open(found, owned, &ignored))
        return false;
    if (!is_wanted(wanted, found))
        kt_elf_close(found);
    return kt_elf_is_open(found);
}

KT_PRINTF(3, 4)
static bool try_path(const struct wanted *wanted, struct kt_elf *found, const char *format, ...)
{
    const struct kt_debug_search *search = wanted->search;
    char path[PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);
    return (search->root_fd >= 0 &&
            take_if_wanted(wanted, search->open(search->root_fd, KT_DEBUG_PATH, path), found)) ||
           take_if_wanted(wanted, search->open(-1, KT_DEBUG_PATH, path), found);
}

static bool try_build_id(const struct wanted *wanted, struct kt_elf *found)
{
    return *wanted->build_id && try_path(wanted, found, DEBUG_FOLDER "/.build-id/%.2s/%s.debug",
                                         wanted->build_id, wanted->build_id + 2);
}

/* Both kinds of link are a file's name, followed by what identifies the file. */
static const char *read_link(const struct kt_elf *elf, const char *section_name,
                             uint8_t bytes[PATH_MAX], struct kt_cursor *rest)
{
    const struct kt_elf_section *section = kt_elf_section(elf, section_name);

    *rest = (struct kt_cursor){.bytes = bytes};
    if (section && section->size <= PATH_MAX)
        rest->size = kt_elf_read_some(elf, section->offset, bytes, section->size);
    return kt_cursor_string(rest);
}

static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? (int)(slash - path) + 1 : 0;
}

bool kt_debug_file_find(const struct kt_elf *elf, const char *path,
                        const struct kt_debug_search *search, struct kt_elf *found)
{
    struct wanted wanted = {.search = search, .build_id = elf->build_id};
    const int length = folder_length(path);
    uint8_t bytes[PATH_MAX];
    struct kt_cursor rest;

    *found = (struct kt_elf){0};
    if (try_build_id(&wanted, found))
        return true;
    const char *name = read_link(elf, ".gnu_debuglink", bytes, &rest);
    kt_cursor_take(&rest, -rest.at % 4);
    wanted.checksum = kt_cursor_unsigned(&rest, 4);
    wanted.has_checksum = true;
    return !rest.failed && !strchr(name, '/') &&
           (try_path(&wanted, found, "%.*s%s", length, path, name) ||
            try_path(&wanted, found, "%.*s.debug/%s", length, path, name) ||
            try_path(&wanted, found, DEBUG_FOLDER "/%.*s%s", length, path, name));
}

static const char *read_shared_link(const struct kt_elf *debug, uint8_t bytes[PATH_MAX], char *id)
{
    struct kt_cursor rest;
    const char *name = read_link(debug, ".gnu_debugaltlink", bytes, &rest);
    const size_t size = kt_cursor_left(&rest);

    if (!size || size > KT_ELF_MAX_BUILD_ID)
        return NULL;
    kt_format_build_id(bytes + rest.at, size, id);
    return name;
}

bool kt_debug_file_shared_id(const struct kt_elf *debug, char id[2 * KT_ELF_MAX_BUILD_ID + 1])
{
    uint8_t bytes[PATH_MAX];

    return read_shared_link(debug, bytes, id);
}

bool kt_debug_file_find_shared(const struct kt_elf *debug, const char *path,
                               const struct kt_debug_search *search, struct kt_elf *found)
{
    char id[2 * KT_ELF_MAX_BUILD_ID + 1];
    const struct wanted wanted = {.search = search, .build_id = id};
    uint8_t bytes[PATH_MAX];
    const char *name = read_shared_link(debug, bytes, id);

    *found = (struct kt_elf){0};
    if (!name)
        return false;
    /* Distributions link to it relatively, from wherever under the debug folder the file is. */
    const char *in_debug_folder = strstr(name, "/.dwz/");
    return try_build_id(&wanted, found) ||
           try_path(&wanted, found, "%.*s%s", *name == '/' ? 0 : folder_length(path), path, name) ||
           (in_debug_folder && try_path(&wanted, found, DEBUG_FOLDER "%s", in_debug_folder));
}

/* It is loaded on demand, and stays, since it brings libcurl with it. */
static void *load_debuginfod(void)
{
    return dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE);
}

int kt_debuginfod_check(struct kt_error *err)
{
    const char *urls = getenv("DEBUGINFOD_URLS");

    if (!urls || !*urls)
        return kt_fail(err, "cannot use debuginfod: no server is named; set DEBUGINFOD_URLS");
    void *library = load_debuginfod();
    if (!library)
        return kt_fail(err, "cannot use debuginfod: %s; install libdebuginfod1", dlerror());
    dlclose(library);
    return 0;
}

static int download(const char *build_id)
{
    void *library = load_debuginfod();
    int fd = -1;

    if (!library)
        return -1;
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(void *, const char *, int, char **) = dlsym(library, "debuginfod_find_debuginfo");
    void (*end)(void *) = dlsym(library, "debuginfod_end");
    void *client = begin && find && end ? begin() : NULL;
    if (client) {
        fd = find(client, build_id, 0, NULL);
        end(client);
    }
    dlclose(library);
    return KT_MAX(fd, -1);
}

int kt_debug_file_open(int root_fd, enum kt_debug_place place, const char *name)
{
    if (place != KT_DEBUG_SERVER)
        return kt_foreign_open(root_fd, name, 0);
    return name[strspn(name, "0123456789abcdef")] ? -1 : download(name);
}

bool kt_debug_file_fetch(const char *build_id, kt_debug_file_opener *open, struct kt_elf *found)
{
    *found = (struct kt_elf){0};
    return *build_id && take_if_wanted(&(struct wanted){.build_id = build_id},
                                       open(-1, KT_DEBUG_SERVER, build_id), found);
}

static bool unpack(const uint8_t *packed, size_t size, int fd)
{
    KT_CLEANUP(lzma_end) lzma_stream stream = {.next_in = packed, .avail_in = size};
    lzma_ret result = lzma_stream_decoder(&stream, MAX_UNPACKER_MEMORY, 0);
    uint8_t block[BLOCK_BYTES];

    while (result == LZMA_OK && stream.total_out <= MAX_UNPACKED_BYTES) {
        stream.next_out = block;
        stream.avail_out = sizeof(block);
        result = lzma_code(&stream, LZMA_FINISH);
        const size_t made = sizeof(block) - stream.avail_out;
        if (write(fd, block, made) != (ssize_t)made)
            return false;
    }
    return result == LZMA_STREAM_END;
}

bool kt_debug_file_unpack(const struct kt_elf *elf, struct kt_elf *found)
{
    const struct kt_elf_section *section = kt_elf_section(elf, ".gnu_debugdata");
    struct kt_error ignored;

    *found = (struct kt_elf){0};
    if (!section)
        return false;
    KT_AUTO_FREE uint8_t *packed = kt_elf_load(elf, section->offset, section->size);
    KT_AUTO_CLOSE int fd = memfd_create("ktally-symbols", MFD_CLOEXEC);
    return packed && fd >= 0 && unpack(packed, section->size, fd) &&
           !kt_elf_open(found, fd, &ignored);
}

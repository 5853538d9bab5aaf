/*
 * Goes once through the kernel's BTF, and copies each type that has the name of one of the
 * object's, with all that it contains. What a pointer points to is left out, since libbpf fits each
 * step through a pointer by itself. libbpf's own parser would copy all six megabytes twice.
 */
#include "collect/kernel_types.h"

#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/intern.h"
#include "base/util.h"
#include "base/vec.h"
#include "kernel_call_format.h"

struct source {
    char *bytes;
    size_t size;
    const char *strings;
};

struct extract {
    struct source source;
    struct kt_intern wanted; /* names */
    KT_VEC(struct known_type {
        uint32_t at;                         /* in the source's bytes */
        uint32_t new_id;                     /* 0 unless it is chosen */
    }) known;                                /* by the kernel's id */
    uint32_t call_ids[KT_KERNEL_CALL_COUNT]; /* 0 for a function that this kernel lacks */
    KT_VEC(uint32_t) chosen;
    KT_VEC(char) types, strings;
    bool short_of_memory;
};

static void extract_free(struct extract *extract)
{
    if (extract->source.bytes)
        munmap(extract->source.bytes, extract->source.size);
    kt_intern_free(&extract->wanted);
    kt_vec_free(&extract->known);
    kt_vec_free(&extract->chosen);
    kt_vec_free(&extract->types);
    kt_vec_free(&extract->strings);
}

/* Only from Linux 6.16 on can the file be mapped. */
static bool source_open(struct source *source)
{
    KT_AUTO_CLOSE int fd = open(KT_KERNEL_BTF, O_RDONLY | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status))
        return false;

    const size_t size = (size_t)status.st_size;
    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    size_t filled = bytes == MAP_FAILED ? 0 : size;
    if (!filled)
        bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
                     -1, 0);
    if (bytes == MAP_FAILED)
        return false;
    *source = (struct source){.bytes = bytes, .size = size};
    for (ssize_t got; filled < size && (got = read(fd, bytes + filled, size - filled)) > 0;)
        filled += (size_t)got;
    return filled == size;
}

/* A type's record is followed by so many items of this size. Returns -1 for an unknown kind. */
static int item_size(const struct btf_type *type, size_t *count)
{
    static const struct {
        uint8_t size;
        bool listed;
    } kinds[] = {
        [BTF_KIND_INT] = {sizeof(uint32_t)},
        [BTF_KIND_ARRAY] = {sizeof(struct btf_array)},
        [BTF_KIND_STRUCT] = {sizeof(struct btf_member), true},
        [BTF_KIND_UNION] = {sizeof(struct btf_member), true},
        [BTF_KIND_ENUM] = {sizeof(struct btf_enum), true},
        [BTF_KIND_FUNC_PROTO] = {sizeof(struct btf_param), true},
        [BTF_KIND_VAR] = {sizeof(struct btf_var)},
        [BTF_KIND_DATASEC] = {sizeof(struct btf_var_secinfo), true},
        [BTF_KIND_DECL_TAG] = {sizeof(struct btf_decl_tag)},
        [BTF_KIND_ENUM64] = {sizeof(struct btf_enum64), true},
    };

    if (btf_kind(type) >= KT_COUNT_OF(kinds))
        return -1;
    *count = kinds[btf_kind(type)].listed ? btf_vlen(type) : 1;
    return kinds[btf_kind(type)].size;
}

static bool is_found_by_name(const struct btf_type *type)
{
    return type->name_off &&
           (btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type));
}

/* What follows three underscores tells apart an object's versions of one type. */
static void want_names(struct extract *extract, const struct btf *own)
{
    uint32_t ignored;

    for (uint32_t id = 1; id < btf__type_cnt(own); id++) {
        const struct btf_type *type = btf__type_by_id(own, id);
        const char *name = btf__name_by_offset(own, type->name_off), *end = strstr(name, "___");
        if (is_found_by_name(type))
            extract->short_of_memory |=
                kt_intern_add(&extract->wanted, name, end ? (size_t)(end - name) : strlen(name),
                              &ignored) < 0;
    }
}

static const struct btf_type *original_of(const struct extract *extract, uint32_t id)
{
    return (const struct btf_type *)(extract->source.bytes + extract->known.items[id].at);
}

/* Returns the id that the type has in the list. A function's prototype becomes void. */
static uint32_t choose(struct extract *extract, uint32_t id)
{
    struct known_type *known = &extract->known.items[id];

    if (id && !known->new_id && !btf_is_func_proto(original_of(extract, id))) {
        extract->short_of_memory |= !kt_vec_push(&extract->chosen, id);
        known->new_id = (uint32_t)extract->chosen.count;
    }
    return known->new_id;
}

static void note_function(struct extract *extract, const char *name)
{
    static const char *const names[] = KT_KERNEL_CALL_NAMES;

    for (size_t call = 0; call < KT_KERNEL_CALL_COUNT; call++)
        if (*name == *names[call] && !strcmp(name, names[call]))
            extract->call_ids[call] = (uint32_t)extract->known.count;
}

/* False if the kernel has a kind of type that is newer than this code. */
static bool list_types(struct extract *extract)
{
    struct source *source = &extract->source;
    const struct btf_header *header = (const struct btf_header *)source->bytes;
    const size_t first = header->hdr_len + header->type_off, end = first + header->type_len;
    size_t count;

    source->strings = source->bytes + header->hdr_len + header->str_off;
    extract->short_of_memory |= !kt_vec_push(&extract->known, (struct known_type){0});
    for (size_t at = first; at < end && !extract->short_of_memory;) {
        const struct btf_type *type = (const struct btf_type *)(source->bytes + at);
        const int size = item_size(type, &count);
        if (size < 0)
            return false;
        if (btf_is_func(type))
            note_function(extract, source->strings + type->name_off);
        extract->short_of_memory |=
            !kt_vec_push(&extract->known, (struct known_type){.at = (uint32_t)at});
        at += sizeof(*type) + count * (size_t)size;
    }
    return true;
}

static void choose_by_name(struct extract *extract)
{
    uint32_t ignored;

    for (uint32_t id = 1; id < extract->known.count; id++) {
        const struct btf_type *type = original_of(extract, id);
        const char *name = extract->source.strings + type->name_off;
        if (is_found_by_name(type) &&
            kt_intern_find(&extract->wanted, name, strlen(name), &ignored))
            choose(extract, id);
    }
}

/* A call of a function that the kernel lacks stays, and the verifier refuses it if it is reached.
 */
static void link_calls(const struct extract *extract, char *elf, size_t size)
{
    for (size_t call = 0; call < KT_KERNEL_CALL_COUNT; call++) {
        const struct bpf_insn compiled = {.code = BPF_JMP | BPF_CALL,
                                          .imm = KT_KERNEL_CALL_HELPER((int32_t)call)};
        const struct bpf_insn linked = {.code = BPF_JMP | BPF_CALL,
                                        .src_reg = BPF_PSEUDO_KFUNC_CALL,
                                        .imm = (int32_t)extract->call_ids[call]};
        for (char *at = elf; linked.imm && (at = memmem(at, size - (size_t)(at - elf), &compiled,
                                                        sizeof(compiled)));)
            memcpy(at, &linked, sizeof(linked));
    }
}

static void copy_name(struct extract *extract, uint32_t *offset)
{
    const char *name = extract->source.strings + *offset;
    const size_t size = strlen(name) + 1;

    if (!*offset && extract->strings.count)
        return;
    *offset = (uint32_t)extract->strings.count;
    extract->short_of_memory |= !kt_vec_reserve(&extract->strings, *offset + size);
    if (extract->short_of_memory)
        return;
    memcpy(extract->strings.items + *offset, name, size);
    extract->strings.count += size;
}

/* Also chooses the types that this one is made of. */
static void copy_type(struct extract *extract, uint32_t id)
{
    const struct btf_type *original = original_of(extract, id);
    size_t count = 0;
    const size_t size = (size_t)item_size(original, &count);
    const size_t whole = sizeof(*original) + count * size;

    extract->short_of_memory |= !kt_vec_reserve(&extract->types, extract->types.count + whole);
    if (extract->short_of_memory)
        return;

    struct btf_type *type = memcpy(extract->types.items + extract->types.count, original, whole);
    extract->types.count += whole;
    copy_name(extract, &type->name_off);
    if (btf_is_ptr(type)) {
        type->type = 0;
    } else if (btf_is_mod(type) || btf_is_typedef(type)) {
        type->type = choose(extract, type->type);
    } else if (btf_is_array(type)) {
        btf_array(type)->type = choose(extract, btf_array(type)->type);
        btf_array(type)->index_type = choose(extract, btf_array(type)->index_type);
    }
    /* A member and an enumerator both begin with their name. */
    for (size_t i = 0; (btf_is_composite(type) || btf_is_any_enum(type)) && i < count; i++) {
        copy_name(extract, (uint32_t *)((char *)(type + 1) + i * size));
        if (btf_is_composite(type))
            btf_members(type)[i].type = choose(extract, btf_members(type)[i].type);
    }
}

static bool extract_write(const struct extract *extract, int fd)
{
    struct btf_header header = {.magic = BTF_MAGIC,
                                .version = BTF_VERSION,
                                .hdr_len = sizeof(header),
                                .type_len = (uint32_t)extract->types.count,
                                .str_off = (uint32_t)extract->types.count,
                                .str_len = (uint32_t)extract->strings.count};
    const struct iovec parts[] = {{&header, sizeof(header)},
                                  {extract->types.items, extract->types.count},
                                  {extract->strings.items, extract->strings.count}};

    return writev(fd, parts, KT_COUNT_OF(parts)) ==
           (ssize_t)(sizeof(header) + header.type_len + header.str_len);
}

/* libbpf takes what it needs from the object's bytes as it opens them, and reads the list later. */
static int open_linked(const struct extract *extract, struct bpf_object_skeleton *skeleton,
                       int list, struct kt_error *err)
{
    KT_AUTO_FREE char *elf = malloc(skeleton->data_sz);
    char path[32];

    if (!elf)
        return kt_fail_memory(err);
    link_calls(extract, memcpy(elf, skeleton->data, skeleton->data_sz), skeleton->data_sz);
    skeleton->data = elf;
    snprintf(path, sizeof(path), "/proc/self/fd/%d", list);

    const struct bpf_object_open_opts options = {.sz = sizeof(options), .btf_custom_path = path};
    const int errnum = -bpf_object__open_skeleton(skeleton, &options);
    skeleton->data = NULL;
    return errnum ? kt_bpf_fail(err, errnum, "open BPF programs") : 0;
}

int kt_kernel_types_fit(struct kt_kernel_types *types, struct bpf_object_skeleton *skeleton,
                        struct kt_error *err)
{
    KT_CLEANUP(extract_free) struct extract extract = {0};

    kt_bpf_quiet();
    if (!source_open(&extract.source))
        return errno == EMFILE || errno == ENOMEM
                   ? kt_bpf_fail(err, errno, "list the kernel's types")
                   : kt_fail(err,
                             "cannot load BPF programs: " KT_KERNEL_BTF " is missing; mount "
                             "/sys, or use Linux 6.1 or newer built with CONFIG_DEBUG_INFO_BTF");
    if (!list_types(&extract))
        return kt_fail(err, "cannot read " KT_KERNEL_BTF ": it has a kind of type that ktally does "
                            "not know; try a newer ktally");
    types->fd = memfd_create("ktally-types", MFD_CLOEXEC);
    types->is_open = types->fd >= 0;
    if (!types->is_open)
        return kt_bpf_fail(err, errno, "list the kernel's types");
    if (open_linked(&extract, skeleton, types->fd, err))
        return -1;
    want_names(&extract, bpf_object__btf(*skeleton->obj));
    choose_by_name(&extract);
    copy_name(&extract, &(uint32_t){0});
    for (size_t i = 0; i < extract.chosen.count; i++)
        copy_type(&extract, extract.chosen.items[i]);
    if (extract.short_of_memory)
        return kt_fail_memory(err);
    return extract_write(&extract, types->fd)
               ? 0
               : kt_fail_errno(err, errno, "cannot list the kernel's types");
}

void kt_kernel_types_close(struct kt_kernel_types *types)
{
    if (types->is_open)
        close(types->fd);
    types->is_open = false;
}

#include "symbol/bpf_programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>

#include "base/util.h"
#include "symbol/elf_file.h"

#define MAX_FUNCTIONS_IN_PROGRAM 256
#define MAX_FUNCTIONS 16384

KT_DEFINE_CLEANUP(struct btf, btf__free)

struct description {
    struct bpf_prog_info info;
    uint64_t addresses[MAX_FUNCTIONS_IN_PROGRAM];
    uint32_t sizes[MAX_FUNCTIONS_IN_PROGRAM];
    uint8_t tags[MAX_FUNCTIONS_IN_PROGRAM][BPF_TAG_SIZE];
    struct bpf_func_info types[MAX_FUNCTIONS_IN_PROGRAM];
};

static bool describe(uint32_t id, struct description *program)
{
    KT_AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(id);
    uint32_t size = sizeof(program->info);

    *program = (struct description){.info = {.nr_jited_ksyms = MAX_FUNCTIONS_IN_PROGRAM,
                                             .jited_ksyms = (uintptr_t)program->addresses,
                                             .nr_jited_func_lens = MAX_FUNCTIONS_IN_PROGRAM,
                                             .jited_func_lens = (uintptr_t)program->sizes,
                                             .nr_prog_tags = MAX_FUNCTIONS_IN_PROGRAM,
                                             .prog_tags = (uintptr_t)program->tags,
                                             .nr_func_info = MAX_FUNCTIONS_IN_PROGRAM,
                                             .func_info_rec_size = sizeof(*program->types),
                                             .func_info = (uintptr_t)program->types}};
    return fd >= 0 && !bpf_obj_get_info_by_fd(fd, &program->info, &size);
}

/* Drops what `newer` has overwritten, and the oldest function if the list is full. */
static void make_room(struct kt_bpf_programs *programs, const struct kt_bpf_function *newer)
{
    const bool full = programs->functions.count == MAX_FUNCTIONS;
    size_t kept = 0;

    KT_VEC_EACH (old, &programs->functions) {
        if ((full && old == programs->functions.items) ||
            (old->address < newer->address + newer->size &&
             newer->address < old->address + old->size))
            free(old->name);
        else
            programs->functions.items[kept++] = *old;
    }
    programs->functions.count = kept;
}

static void add_program(struct kt_bpf_programs *programs, const struct description *program)
{
    const struct bpf_prog_info *info = &program->info;
    KT_CLEANUP(btf__freep)
    struct btf *btf = info->btf_id ? btf__load_from_kernel_by_id(info->btf_id) : NULL;

    for (size_t i = 0; i < KT_MIN(info->nr_jited_ksyms, MAX_FUNCTIONS_IN_PROGRAM); i++) {
        struct kt_bpf_function function = {program->addresses[i], program->sizes[i], NULL};
        const struct btf_type *type =
            btf && i < info->nr_func_info ? btf__type_by_id(btf, program->types[i].type_id) : NULL;
        const char *name = type ? btf__name_by_offset(btf, type->name_off) : info->name;
        char tag[2 * BPF_TAG_SIZE + 1];

        kt_format_build_id(program->tags[i], BPF_TAG_SIZE, tag);
        make_room(programs, &function);
        if (!function.address || !name ||
            asprintf(&function.name, "bpf_prog_%s%s%s", tag, *name ? "_" : "", name) < 0)
            continue;
        if (!kt_vec_push(&programs->functions, function))
            free(function.name);
    }
}

bool kt_bpf_programs_update(struct kt_bpf_programs *programs)
{
    struct description program;
    uint32_t id;

    while (!bpf_prog_get_next_id(programs->last_id, &id)) {
        programs->last_id = id;
        if (describe(id, &program))
            add_program(programs, &program);
    }
    return errno == ENOENT;
}

void kt_bpf_programs_free(struct kt_bpf_programs *programs)
{
    KT_VEC_EACH (function, &programs->functions)
        free(function->name);
    kt_vec_free(&programs->functions);
}

const char *kt_bpf_programs_name(const struct kt_bpf_programs *programs, uint64_t address)
{
    KT_VEC_EACH (function, &programs->functions)
        if (address - function->address < function->size)
            return function->name;
    return NULL;
}

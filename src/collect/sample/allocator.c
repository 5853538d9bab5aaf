#include "collect/sample/allocator.h"

#include <fcntl.h>
#include <string.h>

#include "base/util.h"
#include "event/uprobe.h"
#include "unwind/exits.h"

/* The first so many mark a file as an allocator. */
#define MALLOC_NAMES 2
#ifdef __aarch64__
#define OWN_MACHINE EM_AARCH64
#else
#define OWN_MACHINE EM_X86_64
#endif

static const struct {
    const char *name;
    enum kt_heap_probe probe;
} functions[] = {
    {"malloc", KT_HEAP_MALLOC},
    {"je_malloc", KT_HEAP_MALLOC},
    {"valloc", KT_HEAP_MALLOC},
    {"pvalloc", KT_HEAP_MALLOC},
    {"mallocx", KT_HEAP_MALLOC},
    {"calloc", KT_HEAP_CALLOC},
    {"je_calloc", KT_HEAP_CALLOC},
    {"realloc", KT_HEAP_REALLOC},
    {"je_realloc", KT_HEAP_REALLOC},
    {"rallocx", KT_HEAP_REALLOC},
    {"memalign", KT_HEAP_MEMALIGN},
    {"aligned_alloc", KT_HEAP_MEMALIGN},
    {"posix_memalign", KT_HEAP_POSIX_MEMALIGN},
    {"free", KT_HEAP_FREE},
    {"je_free", KT_HEAP_FREE},
    {"dallocx", KT_HEAP_FREE},
    {"sdallocx", KT_HEAP_FREE},
    {"je_sdallocx", KT_HEAP_FREE},
    /* jemalloc and tcmalloc have C++'s new and delete of their own, which do not call malloc. */
    {"_Znwm", KT_HEAP_NEW},
    {"_Znam", KT_HEAP_NEW},
    {"_ZnwmRKSt9nothrow_t", KT_HEAP_NEW},
    {"_ZnamRKSt9nothrow_t", KT_HEAP_NEW},
    {"_ZnwmSt11align_val_t", KT_HEAP_NEW},
    {"_ZnamSt11align_val_t", KT_HEAP_NEW},
    {"_ZnwmSt11align_val_tRKSt9nothrow_t", KT_HEAP_NEW},
    {"_ZnamSt11align_val_tRKSt9nothrow_t", KT_HEAP_NEW},
    {"_ZdlPv", KT_HEAP_FREE},
    {"_ZdaPv", KT_HEAP_FREE},
    {"_ZdlPvRKSt9nothrow_t", KT_HEAP_FREE},
    {"_ZdaPvRKSt9nothrow_t", KT_HEAP_FREE},
    {"_ZdlPvm", KT_HEAP_FREE},
    {"_ZdaPvm", KT_HEAP_FREE},
    {"_ZdlPvSt11align_val_t", KT_HEAP_FREE},
    {"_ZdaPvSt11align_val_t", KT_HEAP_FREE},
    {"_ZdlPvmSt11align_val_t", KT_HEAP_FREE},
    {"_ZdaPvmSt11align_val_t", KT_HEAP_FREE},
    {"_ZdlPvSt11align_val_tRKSt9nothrow_t", KT_HEAP_FREE},
    {"_ZdaPvSt11align_val_tRKSt9nothrow_t", KT_HEAP_FREE},
};

static bool is_alias(const uint64_t *offsets, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (offsets[i] == offsets[index])
            return true;
    return false;
}

static bool add_site(struct kt_allocator *allocator, uint64_t offset, enum kt_heap_probe probe)
{
    return kt_vec_push(&allocator->sites, ((struct kt_allocator_site){offset, probe}));
}

/*
 * A return probe replaces the return address, and no exception gets past that. So `new` is probed
 * at its exits, unless it has no FDE, without which none gets past it anyway.
 */
static int add_sites(struct kt_allocator *allocator, const struct kt_elf *elf,
                     const uint64_t *offsets, struct kt_error *err)
{
    KT_CLEANUP(kt_exits_free) struct kt_exits exits = {0};
    KT_CLEANUP(kt_cfi_free) struct kt_cfi cfi = {0};

    if (kt_cfi_read(&cfi, elf, false, err))
        return -1;
    for (size_t i = 0; i < KT_COUNT_OF(functions); i++) {
        enum kt_heap_probe probe = functions[i].probe;
        if (!offsets[i] || is_alias(offsets, i))
            continue;

        const int has_exits =
            probe == KT_HEAP_NEW ? kt_exits_add(&exits, elf, &cfi, offsets[i]) : 0;
        if (probe == KT_HEAP_NEW && !has_exits)
            probe = KT_HEAP_MALLOC;
        if (has_exits < 0 || !add_site(allocator, offsets[i], probe) ||
            (probe != KT_HEAP_FREE && !has_exits &&
             !add_site(allocator, offsets[i], KT_HEAP_RETURN)))
            return kt_fail_memory(err);
    }
    KT_VEC_EACH (way, &exits.found)
        if (!add_site(allocator, way->offset,
                      way->is_return ? KT_HEAP_NEW_RETURN : KT_HEAP_NEW_JUMP))
            return kt_fail_memory(err);
    return 0;
}

int kt_allocator_read(struct kt_allocator *allocator, const char *path, struct kt_error *err)
{
    KT_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    KT_CLEANUP(kt_elf_close) struct kt_elf elf = {0};
    const char *names[KT_COUNT_OF(functions)];
    uint64_t offsets[KT_COUNT_OF(functions)];
    struct kt_error not_a_program;

    for (size_t i = 0; i < KT_COUNT_OF(functions); i++)
        names[i] = functions[i].name;
    if (fd < 0 || kt_elf_open(&elf, fd, &not_a_program) || elf.machine != OWN_MACHINE ||
        !elf.is_64_bit || (elf.type != ET_EXEC && elf.type != ET_DYN) ||
        kt_uprobe_find(path, names, KT_COUNT_OF(names), offsets, &not_a_program) ||
        !memcmp(offsets, (const uint64_t[MALLOC_NAMES]){0}, MALLOC_NAMES * sizeof(*offsets)))
        return 0;
    return add_sites(allocator, &elf, offsets, err);
}

void kt_allocator_free(struct kt_allocator *allocator)
{
    kt_vec_free(&allocator->sites);
}

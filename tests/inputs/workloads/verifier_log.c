/*
 * For LD_PRELOAD. Appends a line to the file $VERIFIER_LOG for what happens to each BPF program of
 * the process, however briefly it is loaded. NAME is OBJECT/PROGRAM, with the kernel's 15 letters
 * of the program's name:
 *
 *   NAME loaded INSTRUCTIONS BYTES FRAMES   how many instructions the verifier walked, and the most
 *                                           stack and the most frames of any chain of calls
 *   NAME staged                             it was put where a tail call can reach it
 *   NAME ran TIMES                          at exit; the kernel counts only while bpf_stats_enabled
 *                                           is set, and never counts a tail call
 */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOG_STATISTICS 4
#define LOG_BYTES (1 << 20)
#define MAX_PROGRAMS 256
#define MAX_FUNCTIONS 256
/* Linux 6.1 rounds each frame up to this; newer kernels round to 16. */
#define FRAME_STEP 32

/* The functions of a program, in the order of their first instructions, as the verifier has them.
 */
struct program {
    const struct bpf_insn *code;
    uint32_t length;
    const struct bpf_func_info *functions;
    size_t count;
    unsigned bytes[MAX_FUNCTIONS];
};

struct depth {
    unsigned bytes, frames;
};

struct bpf_object;
int bpf_object__load(struct bpf_object *object);

/* Each program is kept open until exit, so that its runs can be read. */
static struct {
    int fd;
    uint32_t id;
    char name[64];
} kept[MAX_PROGRAMS];
static _Thread_local char object_being_loaded[32];
static _Atomic size_t kept_count;

static long real_syscall(long number, const long words[6])
{
    long (*const real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");

    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

static long bpf(enum bpf_cmd command, const union bpf_attr *request, size_t size)
{
    return real_syscall(SYS_bpf, (long[6]){command, (long)request, (long)size});
}

static bool describe(int fd, void *info, size_t size)
{
    const union bpf_attr request = {.info = {fd, size, (uintptr_t)info}};

    return !bpf(BPF_OBJ_GET_INFO_BY_FD, &request, sizeof(request.info));
}

__attribute__((format(printf, 1, 2))) static void say(const char *format, ...)
{
    const char *path = getenv("VERIFIER_LOG");
    FILE *log = path ? fopen(path, "ae") : NULL;
    va_list list;

    if (!log)
        err(1, "cannot write to $VERIFIER_LOG");
    va_start(list, format);
    vfprintf(log, format, list);
    va_end(list);
    fclose(log);
}

/* The instruction that this one calls, or hands to a helper as a callback; 0 if there is none. */
static uint32_t callee_of(const struct bpf_insn *code, uint32_t at)
{
    const struct bpf_insn *insn = &code[at];
    const bool calls = insn->code == (BPF_JMP | BPF_CALL) && insn->src_reg == BPF_PSEUDO_CALL;
    const bool hands =
        insn->code == (BPF_LD | BPF_IMM | BPF_DW) && insn->src_reg == BPF_PSEUDO_FUNC;

    return calls || hands ? at + 1 + insn->imm : 0;
}

/* The verifier has refused any recursion. */
static struct depth depth_from(const struct program *program, size_t function)
{
    const unsigned own = program->bytes[function] ?: 1;
    const uint32_t end =
        function + 1 < program->count ? program->functions[function + 1].insn_off : program->length;
    struct depth most = {0};

    for (uint32_t at = program->functions[function].insn_off; at < end; at++) {
        const uint32_t start = callee_of(program->code, at);
        for (size_t callee = 1; start && callee < program->count; callee++) {
            if (program->functions[callee].insn_off != start)
                continue;
            const struct depth below = depth_from(program, callee);
            most.bytes = below.bytes > most.bytes ? below.bytes : most.bytes;
            most.frames = below.frames > most.frames ? below.frames : most.frames;
        }
    }
    most.bytes += (own + FRAME_STEP - 1) / FRAME_STEP * FRAME_STEP;
    most.frames++;
    return most;
}

/* Reads "8+0+24": the stack of each function, but for those that the verifier removed as dead. */
static void read_stacks(struct program *program, int fd, char *figures)
{
    struct bpf_func_info alive[MAX_FUNCTIONS] = {0};
    struct bpf_prog_info info = {.nr_func_info = MAX_FUNCTIONS,
                                 .func_info_rec_size = sizeof(alive[0]),
                                 .func_info = (uintptr_t)alive};
    size_t next = 0;

    if (!describe(fd, &info, sizeof(info)))
        err(1, "cannot list the functions of a BPF program");
    for (size_t i = 0; i < program->count; i++) {
        if (program->functions[i].type_id != alive[next].type_id)
            continue;
        if (*figures != (next++ ? '+' : ' '))
            errx(1, "the verifier's log lacks the stack of function %zu", i);
        program->bytes[i] = strtoul(figures + 1, &figures, 10);
    }
    if (*figures == '+')
        errx(1, "the verifier's log has more functions than the program");
}

/* Older kernels log each function's stack, and newer ones the deepest chain's. */
static struct depth depth_of(const union bpf_attr *request, int fd, char *log)
{
    struct program program = {.code = (const struct bpf_insn *)(uintptr_t)request->insns,
                              .length = request->insn_cnt,
                              .functions =
                                  (const struct bpf_func_info *)(uintptr_t)request->func_info,
                              .count = request->func_info_cnt};
    char *figures = strstr(log, "stack depth ");

    if (!figures || !program.count || program.count > MAX_FUNCTIONS)
        errx(1, "cannot tell the stack of %s: %s", request->prog_name, log);
    figures += strlen("stack depth");
    if (!strncmp(figures, " max ", 5))
        return (struct depth){strtoul(figures + 5, NULL, 10), depth_from(&program, 0).frames};
    read_stacks(&program, fd, figures);
    return depth_from(&program, 0);
}

static long load(const union bpf_attr *original, size_t size)
{
    /* The caller's libbpf may know a longer request than this header does. */
    union bpf_attr *request = calloc(1, size + sizeof(*request));
    char *log = calloc(1, LOG_BYTES);
    struct bpf_prog_info info = {0};

    if (!request || !log)
        abort();
    memcpy(request, original, size);
    request->log_level = LOG_STATISTICS;
    request->log_buf = (uintptr_t)log;
    request->log_size = LOG_BYTES;

    const int fd = (int)bpf(BPF_PROG_LOAD, request, size);
    /* Probes of the kernel have no BTF. */
    if (fd >= 0 && describe(fd, &info, sizeof(info)) && info.btf_id) {
        const struct depth depth = depth_of(request, fd, log);
        const size_t slot = kept_count++;
        if (slot >= MAX_PROGRAMS)
            errx(1, "more than %d BPF programs were loaded", MAX_PROGRAMS);
        kept[slot].fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        kept[slot].id = info.id;
        snprintf(kept[slot].name, sizeof(kept[slot].name), "%s/%s", object_being_loaded, info.name);
        say("%s loaded %u %u %u\n", kept[slot].name, info.verified_insns, depth.bytes,
            depth.frames);
    }
    free(log);
    free(request);
    return fd;
}

static void note_update(const union bpf_attr *request)
{
    struct bpf_map_info map = {0};
    struct bpf_prog_info info = {0};

    if (describe((int)request->map_fd, &map, sizeof(map)) && map.type == BPF_MAP_TYPE_PROG_ARRAY &&
        describe(*(const int *)(uintptr_t)request->value, &info, sizeof(info)))
        for (size_t i = 0; i < kept_count; i++)
            if (kept[i].id == info.id)
                say("%s staged\n", kept[i].name);
}

__attribute__((destructor)) static void note_runs(void)
{
    for (size_t i = 0; i < kept_count; i++) {
        struct bpf_prog_info info = {0};
        if (describe(kept[i].fd, &info, sizeof(info)))
            say("%s ran %llu\n", kept[i].name, (unsigned long long)info.run_cnt);
    }
}

/* An object's BTF has the path of its source among its strings, whatever its loader calls it. */
static const char *source_of(const struct bpf_object *object)
{
    const void *(*const btf_of)(const struct bpf_object *) = dlsym(RTLD_NEXT, "bpf_object__btf");
    const char *(*const bytes_of)(const void *, uint32_t *) = dlsym(RTLD_NEXT, "btf__raw_data");
    static const char suffix[] = ".bpf.c";
    uint32_t size;
    const char *bytes = bytes_of(btf_of(object), &size);
    const char *name = memmem(bytes, size, suffix, sizeof(suffix));

    if (!name)
        errx(1, "a BPF object does not name its source");
    while (name[-1] && name[-1] != '/')
        name--;
    return name;
}

int bpf_object__load(struct bpf_object *object)
{
    int (*const real)(struct bpf_object *) = dlsym(RTLD_NEXT, "bpf_object__load");
    const char *source = source_of(object);

    snprintf(object_being_loaded, sizeof(object_being_loaded), "%.*s", (int)strcspn(source, "."),
             source);
    return real(object);
}

/* An agent that gives up on its last samples leaves this way, which runs no destructor. */
void _exit(int status)
{
    note_runs();
    for (;;)
        real_syscall(SYS_exit_group, (long[6]){status});
}

long syscall(long sysno, ...)
{
    long words[6];
    va_list list;

    va_start(list, sysno);
    for (size_t i = 0; i < 6; i++)
        words[i] = va_arg(list, long);
    va_end(list);

    const union bpf_attr *request = (const union bpf_attr *)words[1];
    const int command = sysno == SYS_bpf ? (int)words[0] : -1;
    /* After a refusal libbpf tries again, with a log of its own. */
    if (command == BPF_PROG_LOAD && !request->log_level)
        return load(request, (unsigned)words[2]);

    const long result = real_syscall(sysno, words);
    if (command == BPF_MAP_UPDATE_ELEM && !result)
        note_update(request);
    return result;
}

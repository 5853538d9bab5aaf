/*
 * replay [-v] MILLISECONDS STEPS COMMAND...: lets a command run for that much CPU time, then takes
 * it through STEPS instructions, one at a time. At each, it saves the registers and the stack, and
 * walks the copy with the source that BPF shares. The true chain is known from the calls and
 * returns that it has stepped over. It prints, as JSON, how many walks were whole, cut short or
 * wrong.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/util.h"
#include "unwind/instruction.h"
#include "unwind/table.h"
#include "unwind/walker.h"

#define MAX_MAPPINGS 400
#define STACK_BYTES (1 << 20)
#define RED_ZONE 128
#define SP_SLOT (KT_ARM64 ? 31 : 19)

struct replay {
    pid_t pid;
    int memory;
    bool verbose;
    struct kt_walker walker;
    /* A mapping's file id is its index plus two. The stack is the piece before their code. */
    struct kt_mapping mappings[MAX_MAPPINGS];
    char *paths[MAX_MAPPINGS];
    struct kt_unwind_table tables[MAX_MAPPINGS];
    struct kt_stack_piece pieces[1 + MAX_MAPPINGS];
    uint64_t stack[STACK_BYTES / 8], stack_end;
    uint64_t chain[KT_MAX_FRAMES]; /* return addresses, outermost first */
    size_t depth;
    bool knows_chain;
    uint64_t whole, cut, wrong;
};

static const uint32_t *find_table(void *context, struct kt_file_entry *file)
{
    struct replay *replay = context;
    const size_t index = file->id - 2;
    struct kt_unwind_table *table = &replay->tables[index];
    struct kt_file_entry *known = &replay->mappings[index].file;

    if (known->state == KT_TABLE_WANTED) {
        const struct kt_stack_piece *code = &replay->pieces[1 + index];
        const bool is_vdso = *replay->paths[index] == '[';
        KT_AUTO_CLOSE int fd =
            is_vdso ? memfd_create("vdso", 0) : open(replay->paths[index], O_RDONLY);
        struct kt_error err;
        if (is_vdso && write(fd, code->words, 8 * code->word_count) < 0)
            abort();
        kt_unwind_table_compile(fd, -1, table, &err);
        known->state = table->words ? KT_TABLE_READY : KT_TABLE_NONE;
    }
    *file = *known;
    return table->words;
}

static void add_mapping(struct replay *replay, struct kt_mapping mapping, const char *path)
{
    const size_t count = replay->walker.mapping_count, size = mapping.end - mapping.start;

    for (size_t i = 0; i < count; i++)
        if (replay->mappings[i].start == mapping.start)
            return;

    uint64_t *code = malloc(size);
    if (count == MAX_MAPPINGS || !code)
        abort();
    const ssize_t got = pread(replay->memory, code, size, (off_t)mapping.start);
    mapping.file = (struct kt_file_entry){.id = count + 2,
                                          .state = *path ? KT_TABLE_WANTED : KT_TABLE_NOT_A_FILE};
    replay->mappings[count] = mapping;
    replay->paths[count] = strdup(path);
    replay->pieces[1 + count] = (struct kt_stack_piece){mapping.start, code, KT_MAX(got, 0) / 8};
    replay->walker.piece_count = 1 + ++replay->walker.mapping_count;
}

static void read_mappings(struct replay *replay)
{
    char line[4096];

    snprintf(line, sizeof(line), "/proc/%d/maps", replay->pid);
    KT_AUTO_FCLOSE FILE *maps = fopen(line, "r");
    while (maps && fgets(line, sizeof(line), maps)) {
        char *rest;
        const uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        const uint64_t offset = strtoull(rest + 6, NULL, 16);
        line[strcspn(line, "\n")] = '\0';
        if (strstr(rest, "[stack]"))
            replay->stack_end = end;
        if (rest[3] == 'x')
            add_mapping(replay,
                        (struct kt_mapping){.start = start, .end = end, .base = start - offset},
                        rest + strcspn(rest, "/["));
    }
}

static void save_thread(struct replay *replay)
{
    struct user_regs_struct registers;

#if KT_ARM64
    ptrace(PTRACE_GETREGSET, replay->pid, 1, &(struct iovec){&registers, sizeof(registers)});
#else
    ptrace(PTRACE_GETREGS, replay->pid, 0, &registers);
#endif
    memcpy(replay->walker.walk.registers, &registers, sizeof(replay->walker.walk.registers));

    const uint64_t start = (replay->walker.walk.registers[SP_SLOT] - RED_ZONE) & ~7ULL;
    const ssize_t got = pread(replay->memory, replay->stack,
                              KT_MIN(replay->stack_end - start, STACK_BYTES), (off_t)start);
    replay->pieces[0] = (struct kt_stack_piece){start, replay->stack, KT_MAX(got, 0) / 8};
}

static uint64_t return_address(const struct replay *replay, uint64_t frame)
{
    return 1 + (KT_FRAME_TAG(frame) == KT_TAG_FILE
                    ? replay->mappings[KT_FRAME_FILE(frame) - 2].base + (uint32_t)frame
                    : frame);
}

/* The first whole walk gives the callers that came before the stepping; their returns check it. */
static void judge(struct replay *replay)
{
    const struct kt_stack *stack = &replay->walker.walk.stack;
    const size_t callers = stack->depth ? stack->depth - 1U : 0;
    const bool whole = stack->end == KT_WALK_ROOT;

    if (!replay->knows_chain && whole) {
        replay->knows_chain = true;
        for (replay->depth = 0; replay->depth < callers; replay->depth++)
            replay->chain[replay->depth] =
                return_address(replay, stack->frames[callers - replay->depth]);
    }

    bool right =
        !replay->knows_chain || (whole ? callers == replay->depth : callers <= replay->depth);
    for (size_t i = 1; right && replay->knows_chain && i <= callers; i++)
        right = return_address(replay, stack->frames[i]) == replay->chain[replay->depth - i];
    ++*(!right ? &replay->wrong : whole ? &replay->whole : &replay->cut);
    if (replay->verbose && (!right || !whole) && stack->depth) {
        const uint64_t last = stack->frames[right ? callers : 0];
        fprintf(stderr, "%s at %s+%#x\n", right ? "cut" : "wrong",
                KT_FRAME_TAG(last) == KT_TAG_FILE ? replay->paths[KT_FRAME_FILE(last) - 2] : "",
                (uint32_t)last);
    }
}

static struct kt_instruction decode(const struct replay *replay, uint64_t pc)
{
    const struct kt_machine x86 = {.word_size = replay->walker.walk.word_size, .sp = 7, .fp = 6};
    struct kt_instruction instruction = {0};
    uint8_t code[KT_MAX_INSTRUCTION_BYTES] = {0};

    if (pread(replay->memory, code, sizeof(code), (off_t)pc) > 0) {
        if (KT_ARM64)
            kt_decode_arm64(code, sizeof(code), &instruction);
        else
            kt_decode_x86(&x86, code, sizeof(code), &instruction);
    }
    return instruction;
}

static void step_through(struct replay *replay, long steps)
{
    struct kt_instruction last = {.flow = KT_FLOW_SYSTEM_CALL};
    uint64_t last_pc = 0;
    int status;

    for (; steps > 0; steps--) {
        if (last.flow == KT_FLOW_SYSTEM_CALL)
            read_mappings(replay);
        save_thread(replay);
        kt_walker_begin(&replay->walker);

        const uint64_t pc = replay->walker.walk.pc;
        if (kt_flow_is_call(last.flow) && replay->depth < KT_MAX_FRAMES)
            replay->chain[replay->depth++] = last_pc + last.length;
        if (last.flow == KT_FLOW_RETURN && replay->depth && replay->chain[replay->depth - 1] == pc)
            replay->depth--;
        kt_walker_finish(&replay->walker);
        judge(replay);
        last = decode(replay, last_pc = pc);
        if (ptrace(PTRACE_SINGLESTEP, replay->pid, 0, 0) || waitpid(replay->pid, &status, 0) < 0 ||
            !WIFSTOPPED(status))
            return;
    }
}

/* Lets the command, which is stopped, run until it has had this much CPU time, or has ended. */
static void run_for(pid_t pid, uint64_t nanoseconds)
{
    clockid_t clock;
    int status;

    clock_getcpuclockid(pid, &clock);
    while (kt_clock_ns(clock) < nanoseconds && !ptrace(PTRACE_CONT, pid, 0, 0)) {
        usleep(5000);
        kill(pid, SIGSTOP);
        if (waitpid(pid, &status, 0) < 0 || !WIFSTOPPED(status))
            return;
    }
}

int main(int argc, char **argv)
{
    static struct replay replay;
    char path[64];

    replay.verbose = argc > 1 && !strcmp(argv[1], "-v");
    argv += replay.verbose;
    if (argc - replay.verbose < 4)
        return 2;
    replay.pid = fork();
    if (!replay.pid) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
        execvp(argv[3], argv + 3);
        _exit(127);
    }
    waitpid(replay.pid, NULL, 0);
    if (ptrace(PTRACE_SETOPTIONS, replay.pid, 0, PTRACE_O_EXITKILL)) {
        fprintf(stderr, "replay: cannot trace %s\n", argv[3]);
        return 1;
    }
    run_for(replay.pid, strtoull(argv[1], NULL, 10) * KT_NS_PER_MS);
    snprintf(path, sizeof(path), "/proc/%d/mem", replay.pid);
    replay.memory = open(path, O_RDONLY);
    replay.walker.pieces = replay.pieces;
    replay.walker.mappings = replay.mappings;
    replay.walker.find_table = find_table;
    replay.walker.context = &replay;
    step_through(&replay, strtol(argv[2], NULL, 10));
    printf("{\"whole\": %" PRIu64 ", \"cut\": %" PRIu64 ", \"wrong\": %" PRIu64 "}\n", replay.whole,
           replay.cut, replay.wrong);
    return 0;
}

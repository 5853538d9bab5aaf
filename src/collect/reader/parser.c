/*
 * The reader that parses: ELF headers, unwind rules, symbols, DWARF and perf maps. What it keeps
 * between requests is only a cache. Each request brings all that is needed to serve it, so a new
 * parser can take over at any time.
 */
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "base/demangle.h"
#include "base/map.h"
#include "collect/reader/serve.h"
#include "symbol/module.h"
#include "symbol/perf_map.h"
#include "unwind/table.h"

#define IDLE_TRIM_NS (60 * KT_NS_PER_SECOND)
/* The demangler is stopped if it is still at one name after two of these ticks of CPU time. */
#define DEMANGLER_TICK_US 50000
#define SHORT_NAME 100 /* too short to stand for more than the demangler does in a moment */

struct subject {
    struct kt_module *module;
    struct kt_perf_map *perf_map;
    struct kt_perf_map_owner owner;
    size_t bytes; /* that trimming would give back */
    uint64_t used_ns;
};

/* The program serves one request at a time, and the hook that opens debug files needs these. */
static struct kt_reader_setup setup;
static int opener_socket;
static struct kt_map subjects;
static KT_VEC(char) reply;
static bool reply_is_cut;

static void add(const void *bytes, size_t size)
{
    reply_is_cut |= !kt_vec_reserve(&reply, reply.count + size);
    if (reply_is_cut || !size)
        return;
    memcpy(reply.items + reply.count, bytes, size);
    reply.count += size;
}

static void add_text(const char *text)
{
    add(text, text ? strnlen(text, KT_MAX_NAME) : 0);
    add("", 1);
}

/* Reports demangle a linkage name again, and have nothing to stop the demangler with. */
static const char *if_harmless(const char *name)
{
    return name && strlen(name) > SHORT_NAME && !kt_demangle_ends(name) ? NULL : name;
}

static void add_answer(uint64_t function_offset, const struct kt_symbol *symbols, uint8_t count)
{
    add(&function_offset, sizeof(function_offset));
    add(&count, sizeof(count));
    for (size_t i = 0; i < count; i++) {
        add(&symbols[i].line, sizeof(symbols[i].line));
        add(&symbols[i].start_line, sizeof(symbols[i].start_line));
        add_text(symbols[i].name);
        add_text(if_harmless(symbols[i].linkage_name));
        add_text(symbols[i].source_file);
    }
}

/* Returns the descriptor that the opener sends, or -1. `answer` gets the body of its reply. */
static int ask_opener(enum kt_request_kind kind, struct kt_bytes body, int fd, char answer[128])
{
    struct kt_request request = {.kind = kind};
    struct {
        struct kt_reply header;
        char body[128];
    } packet = {0};
    int fds[] = {fd, -1};

    if (!kt_packet_send(opener_socket, (struct kt_bytes){&request, sizeof(request)}, body, fds) ||
        kt_packet_receive(opener_socket, (struct kt_bytes){&packet, sizeof(packet) - 1}, fds) <= 0)
        _exit(1);
    memcpy(answer, packet.body, sizeof(packet.body));
    return fds[0];
}

static int open_debug_file(int root_fd, enum kt_debug_place place, const char *name)
{
    char body[1 + KT_PATH_BYTES], ignored[128];

    body[0] = (char)place;
    snprintf(body + 1, sizeof(body) - 1, "%s", name);
    return ask_opener(KT_OPEN_DEBUG_FILE, (struct kt_bytes){body, 1 + strlen(body + 1)}, root_fd,
                      ignored);
}

static bool is_as_stamped(int fd, const struct kt_file_stamp *stamp)
{
    KT_CLEANUP(kt_elf_close) struct kt_elf elf = {0};
    struct kt_error ignored;
    struct stat status;

    if (fstat(fd, &status) || (uint64_t)status.st_size != stamp->size)
        return false;
    /* A file with a build id may be touched. */
    return !memcmp(&status.st_mtim, &stamp->modified, sizeof(stamp->modified)) ||
           (*stamp->build_id && !kt_elf_open(&elf, fd, &ignored) &&
            !strcmp(elf.build_id, stamp->build_id));
}

static int open_file(const struct kt_received *received, int *fd, struct kt_error *err)
{
    const struct kt_file_request *request = (const void *)received->body;
    char why[128];

    *fd = ask_opener(KT_OPEN_FILE, (struct kt_bytes){0}, received->fds[0], why);
    if (*fd < 0)
        return kt_fail(err, "the file cannot be opened: %s", why);
    return is_as_stamped(*fd, &request->stamp) ? 0 : kt_fail(err, "the file was overwritten");
}

static int examine(const struct kt_received *received, struct kt_error *err)
{
    KT_CLEANUP(kt_elf_close) struct kt_elf elf = {0};
    KT_AUTO_CLOSE int fd = -1;
    struct kt_examined_file examined;
    char magic[SELFMAG];

    if (open_file(received, &fd, err))
        return -1;
    memset(&examined, 0, sizeof(examined));
    if (pread(fd, magic, SELFMAG, 0) == SELFMAG && !memcmp(magic, ELFMAG, SELFMAG)) {
        if (kt_elf_open(&elf, fd, err))
            return kt_fail_within(err, "its ELF headers cannot be read");
        examined.is_elf = true;
        memcpy(examined.build_id, elf.build_id, sizeof(elf.build_id));
        kt_runtime_detect(&elf, &examined.runtime);
    }
    add(&examined, sizeof(examined));
    return 0;
}

static int compile(const struct kt_received *received, struct kt_error *err)
{
    const struct kt_file_request *request = (const void *)received->body;
    const struct kt_debug_search search = {received->fds[1], open_debug_file};
    KT_CLEANUP(kt_elf_close) struct kt_elf elf = {0};
    KT_CLEANUP(kt_elf_close) struct kt_elf debug = {0};
    struct kt_unwind_table table;
    KT_AUTO_CLOSE int fd = -1;

    if (open_file(received, &fd, err) || kt_elf_open(&elf, fd, err))
        return -1;

    const int debug_fd = kt_debug_file_find(&elf, request->path, &search, &debug) ? debug.fd : -1;
    if (kt_unwind_table_compile(fd, debug_fd, &table, err))
        return -1;
    /* A table can be most of our memory, so it becomes the reply without a copy. */
    kt_vec_free(&reply);
    reply.items = (char *)table.words;
    reply.count = reply.capacity = 4 * table.word_count;
    return 0;
}

static int open_module(struct subject *subject, const struct kt_received *received,
                       struct kt_error *err)
{
    const struct kt_file_request *request = (const void *)received->body;
    const struct kt_module_options options = {.root_fd = received->fds[1],
                                              .open_debug_file = open_debug_file,
                                              .caller_checks = true,
                                              .debug_info = setup.debug_info && !request->plain,
                                              .debuginfod = setup.debuginfod && !request->plain};
    KT_AUTO_CLOSE int fd = -1;

    if (open_file(received, &fd, err))
        return -1;
    return kt_module_open(fd, request->path, &options, &subject->module, err);
}

static int name_in_file(struct subject *subject, const struct kt_received *received,
                        struct kt_error *err)
{
    const struct kt_file_request *request = (const void *)received->body;
    const struct kt_question *questions = (const void *)(request + 1);
    const size_t count = (received->size - sizeof(*request)) / sizeof(*questions);
    struct kt_code_names names;
    uint64_t image;

    if (!subject->module && open_module(subject, received, err))
        return -1;
    for (size_t i = 0; i < count && reply.count < KT_ANSWER_BYTES; i++) {
        if (questions[i].from_ns != KT_QUESTION_DATA) {
            kt_module_name_code(subject->module, questions[i].address, &names);
            add_answer(names.function_offset, names.symbols, (uint8_t)names.count);
            continue;
        }
        const char *name = kt_module_address_of(subject->module, 0, &image)
                               ? kt_module_name_data(subject->module, image + questions[i].address)
                               : NULL;
        add_answer(0, &(struct kt_symbol){.name = name}, name != NULL);
    }
    return kt_module_is_overwritten(subject->module) ? kt_fail(err, "the file was overwritten") : 0;
}

static int name_in_jit(struct subject *subject, const struct kt_received *received,
                       struct kt_error *err)
{
    const struct kt_found_jit *found = (const void *)received->body;
    const struct kt_question *questions = (const void *)(found + 1);
    const size_t count = (received->size - sizeof(*found)) / sizeof(*questions);
    struct kt_jit_status status = {0};
    char answer[128];

    if (!subject->owner.pid)
        subject->owner = found->owner;
    if (!subject->perf_map)
        subject->perf_map = kt_perf_map_new(setup.cache_bytes / 2, found->settled_bytes);
    if (!subject->perf_map)
        return kt_fail_memory(err);

    const struct kt_bytes owner = {&subject->owner, sizeof(subject->owner)};
    KT_AUTO_CLOSE int fd = ask_opener(KT_OPEN_PERF_MAP, owner, received->fds[0], answer);
    status.has_map = fd >= 0;
    if (fd >= 0) {
        memcpy(owner.data, answer, owner.size);
        kt_perf_map_read(subject->perf_map, fd);
    }
    snprintf(status.problem, sizeof(status.problem), "%.95s",
             fd < 0 ? answer
             : kt_perf_map_has_dropped(subject->perf_map)
                 ? "has more names than fit in memory, so the oldest are dropped"
                 : "");
    add(&status, sizeof(status));
    for (size_t i = 0; i < count && reply.count < KT_ANSWER_BYTES; i++) {
        const struct kt_jit_name name =
            kt_perf_map_name(subject->perf_map, questions[i].address, questions[i].from_ns);
        add_answer(name.reused ? KT_ANSWER_REUSED : 0, &(struct kt_symbol){.name = name.text},
                   name.text != NULL);
    }
    return 0;
}

/* It closes no file of a tenant's, which could hang while another tenant is being served. */
static void trim(struct subject *subject)
{
    if (subject->module)
        kt_module_trim(subject->module);
    kt_perf_map_free(KT_TAKE(subject->perf_map));
    subject->bytes = 0;
}

/* Trims what is idle, and then the largest, until at most `limit` bytes are kept. */
static bool trim_to(size_t limit)
{
    const uint64_t now = kt_clock_ns(CLOCK_MONOTONIC);

    for (bool trimmed = false;; trimmed = true) {
        struct subject *largest = NULL;
        size_t total = 0, cursor = 0;
        for (const struct kt_map_slot *slot; (slot = kt_map_next(&subjects, &cursor));) {
            struct subject *subject = slot->value;
            /* Only a perf map that is kept knows when its addresses were reused. */
            if (subject->bytes && subject->module && now - subject->used_ns > IDLE_TRIM_NS) {
                trim(subject);
                trimmed = true;
            }
            total += subject->bytes;
            if (!largest || subject->bytes > largest->bytes)
                largest = subject;
        }
        if (total <= limit)
            return trimmed;
        trim(largest);
    }
}

static size_t bytes_in_use(const struct subject *subject)
{
    return kt_heap.bytes - reply.capacity +
           (subject->module ? kt_module_unpacked_bytes(subject->module) : 0);
}

static int name(const struct kt_received *received, struct kt_error *err)
{
    struct subject *subject = kt_map_get(&subjects, received->request.subject);

    if (!subject) {
        subject = calloc(1, sizeof(*subject));
        if (!subject || !kt_map_put(&subjects, received->request.subject, subject)) {
            free(subject);
            return kt_fail_memory(err);
        }
    }

    const size_t before = bytes_in_use(subject);
    const int result = received->request.kind == KT_NAME_FILE ? name_in_file(subject, received, err)
                                                              : name_in_jit(subject, received, err);
    const ssize_t kept = (ssize_t)(subject->bytes + bytes_in_use(subject) - before);
    subject->bytes = kept > 0 ? (size_t)kept : 1;
    subject->used_ns = kt_clock_ns(CLOCK_MONOTONIC);
    return result;
}

static int forget(uint64_t id)
{
    struct subject *subject = kt_map_remove(&subjects, id);

    if (subject) {
        kt_module_free(subject->module);
        kt_perf_map_free(subject->perf_map);
    }
    free(subject);
    return 0;
}

static enum kt_reply_status attempt(const struct kt_received *received, struct kt_error *err)
{
    const uint64_t kind = received->request.kind;

    reply.count = 0;
    reply_is_cut = kt_heap.failed = false;

    const int result = kind == KT_EXAMINE   ? examine(received, err)
                       : kind == KT_COMPILE ? compile(received, err)
                       : kind == KT_FORGET  ? forget(received->request.subject)
                                            : name(received, err);
    return kt_heap.failed ? KT_REPLY_SHORT_OF_MEMORY : result ? KT_REPLY_FAILED : KT_REPLY_DONE;
}

static void serve(struct kt_received *received)
{
    struct kt_error err;
    enum kt_reply_status status = attempt(received, &err);

    if (status == KT_REPLY_SHORT_OF_MEMORY && trim_to(0))
        status = attempt(received, &err);
    if (status == KT_REPLY_SHORT_OF_MEMORY)
        trim_to(0);
    /* What can hang comes before the reply, so that the right request is blamed. */
    kt_packet_close(&received->fds);
    if (status == KT_REPLY_FAILED)
        kt_serve_failure(err.message);
    else
        kt_serve_reply(status, reply.items, status == KT_REPLY_DONE ? reply.count : 0, NULL);
    kt_vec_free(&reply);
    if (trim_to(setup.cache_bytes) || received->request.kind == KT_COMPILE)
        malloc_trim(0);
}

static void on_tick(int number)
{
    (void)number;
    kt_demangle_tick();
}

void kt_serve_as_parser(const struct kt_reader_setup *given, const int fds[KT_PACKET_DESCRIPTORS])
{
    const struct sigaction action = {.sa_handler = on_tick, .sa_flags = SA_RESTART | SA_NODEFER};
    const struct timeval tick = {.tv_usec = DEMANGLER_TICK_US};
    static struct kt_received received;

    setup = *given;
    opener_socket = fds[0];
    sigaction(SIGVTALRM, &action, NULL);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){tick, tick}, NULL);

    const int failure = kt_serve_confine() ? 0 : errno;
    while (kt_serve_next(&received)) {
        if (!failure) {
            serve(&received);
            continue;
        }
        kt_packet_close(&received.fds);
        kt_serve_failure("the parser cannot give up its privileges; allow capset() and seccomp");
    }
}

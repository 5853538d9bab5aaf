/* chains MILLISECONDS KIND...: spends that long at the end of each of these call chains. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static long milliseconds;
static jmp_buf escape;
static char **arguments;

FRAME(void leaf(void))
{
    burn(milliseconds);
}

FRAME(void middle(void))
{
    leaf();
}

FRAME(void plain(void))
{
    middle();
}

FRAME(void descend(int levels))
{
    if (levels > 1)
        descend(levels - 1);
    else
        leaf();
    KEEP();
}

FRAME(void deep(void))
{
    descend(600);
}

FRAME(void too_deep(void))
{
    descend(2000);
}

FRAME(void frames_32(void))
{
    descend(26);
}

FRAME(void handler(int number))
{
    (void)number;
    leaf();
    longjmp(escape, 1);
}

/* The signal arrives at the first instruction, where one byte back is another function. */
FRAME(void trap_at_entry(void))
{
    __builtin_trap();
}

FRAME(void take_trap(int flags))
{
    const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_NODEFER | flags};
    void (*volatile trap)(void) = trap_at_entry;

    sigaction(SIGILL, &action, NULL);
    sigaction(SIGTRAP, &action, NULL);
    if (!setjmp(escape))
        trap();
}

FRAME(void signal_frame(void))
{
    take_trap(0);
}

FRAME(void other_stack(void))
{
    const stack_t stack = {.ss_sp = (void *)fresh_pages(64), .ss_size = 64 * 4096};

    sigaltstack(&stack, NULL);
    take_trap(SA_ONSTACK);
}

FRAME(void vdso(void))
{
    struct timespec now;

    BURN(milliseconds, 2000, clock_gettime(CLOCK_MONOTONIC_COARSE, &now))
}

FRAME(void plt(void))
{
    static const char *volatile text = "";
    volatile size_t length;

    BURN(milliseconds, 20000, length = strlen(text))
    (void)length;
}

FRAME(_Noreturn void never_returns(void))
{
    leaf();
    longjmp(escape, 1);
}

/* Its return address is the first byte after it. */
FRAME(_Noreturn void ends_in_call(void))
{
    never_returns();
}

FRAME(void no_return(void))
{
    if (!setjmp(escape))
        ends_in_call();
}

FRAME(void fork_once(void))
{
    // NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork): the subject of the test
    const pid_t child = vfork();

    if (!child)
        _exit(0);
    waitpid(child, NULL, 0);
}

FRAME(void in_register(void)){BURN(milliseconds, 1, fork_once())}

FRAME(void realigned(void))
{
    _Alignas(256) char aligned[256];
    char *sized = __builtin_alloca((size_t)(milliseconds & 63) + 1);

    __asm__ volatile("" ::"r"(aligned), "r"(sized) : "memory");
    leaf();
    KEEP();
}

FRAME(void large(void))
{
    char room[1 << 20];

    __asm__ volatile("" ::"r"(room) : "memory");
    leaf();
    KEEP();
}

FRAME(void in_kernel(void))
{
    static char buffer[1 << 16];
    const int fd = open("/dev/urandom", O_RDONLY);

    BURN(milliseconds, 1, if (read(fd, buffer, sizeof(buffer)) < 0) abort())
}

FRAME(void *thread_main(void *unused))
{
    leaf();
    return unused;
}

FRAME(void thread(void))
{
    pthread_t other;

    pthread_create(&other, NULL, thread_main, NULL);
    pthread_join(other, NULL);
}

FRAME(void leader_exits(void))
{
    pthread_t other;

    pthread_create(&other, NULL, thread_main, NULL);
    pthread_exit(NULL);
}

/* A function with a frame pointer and no file, as a JIT makes them, which calls its argument. */
FRAME(void generated(void))
{
#ifdef __aarch64__
    static const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#else
    static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#endif
    char *page = (char *)fresh_pages(1);

    memcpy(page, code, sizeof(code));
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    __builtin___clear_cache(page, page + sizeof(code));
    ((void (*)(void (*)(void)))page)(leaf);
    KEEP();
}

#ifndef STATIC
/* Loads the library that the next argument names, runs it and unloads it. */
FRAME(void plugin(void))
{
    void *library = dlopen(*++arguments, RTLD_NOW);
    void (*run)(long) = library ? (void (*)(long))dlsym(library, "run") : NULL;

    if (!run)
        abort();
    printf("%p\n", (void *)run);
    run(milliseconds);
    dlclose(library);
}

/* With LD_BIND_NOT set, every call goes through the lazy binder. */
FRAME(void binder(void))
{
    BURN(milliseconds, 200, random())
}
#endif

/* Waits for a line, so that a test can act on the process first. */
FRAME(void pause_here(void))
{
    char byte;

    puts("paused");
    fflush(stdout);
    if (read(STDIN_FILENO, &byte, 1) < 0)
        abort();
}

#define KIND(function)                                                                             \
    {                                                                                              \
#function, function                                                                        \
    }

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } kinds[] = {
        KIND(plain),       KIND(deep),       KIND(too_deep),  KIND(frames_32), KIND(signal_frame),
        KIND(other_stack), KIND(vdso),       KIND(plt),       KIND(no_return), KIND(in_register),
        KIND(realigned),   KIND(large),      KIND(in_kernel), KIND(thread),    KIND(leader_exits),
        KIND(generated),   KIND(pause_here),
#ifndef STATIC
        KIND(plugin),      KIND(binder),
#endif
    };

    if (argc < 3)
        return 2;
    milliseconds = strtol(argv[1], NULL, 10);
    for (arguments = argv + 2; *arguments; arguments++) {
        size_t i = 0;
        while (strcmp(*arguments, kinds[i].name) != 0)
            if (++i == sizeof(kinds) / sizeof(kinds[0]))
                return 2;
        kinds[i].run();
    }
    return 0;
}

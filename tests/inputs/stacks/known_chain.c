/*
 * known_chain MILLISECONDS: a program whose call chain is known at every instant. main calls a0,
 * which calls only a1, and so on to a8; then b0 to b8 do the same in other frames, over what the
 * first chain left on the stack. Each call is short, so prologues and epilogues get many samples.
 * It includes no headers, so that it builds for 32-bit x86 with only the C library itself at hand.
 */
typedef __SIZE_TYPE__ size_t;

long clock(void);
long strtol(const char *text, char **end, int base);
int snprintf(char *text, size_t size, const char *format, ...);
void qsort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
int getppid(void);
_Noreturn void exit(int status);

#define FRAME __attribute__((noinline))
#define USE(pointer) __asm__ volatile("" ::"r"(pointer) : "memory")

static volatile int sink;

#define PLAIN(name, next)                                                                          \
    FRAME int name(int n)                                                                          \
    {                                                                                              \
        const int a = sink, b = sink, c = sink, d = sink, e = sink;                                \
        return ((next(n) * a + b) * c + d) * e;                                                    \
    }
#define VARIABLE(name, next)                                                                       \
    FRAME int name(int n)                                                                          \
    {                                                                                              \
        USE(__builtin_alloca((size_t)(n & 255) + 1));                                              \
        return next(n) + sink;                                                                     \
    }
#define ALIGNED(name, next)                                                                        \
    FRAME int name(int n)                                                                          \
    {                                                                                              \
        _Alignas(128) char room[128];                                                              \
        USE(room);                                                                                 \
        return next(n) + sink;                                                                     \
    }
#define LARGE(name, next)                                                                          \
    FRAME int name(int n)                                                                          \
    {                                                                                              \
        char room[9000];                                                                           \
        USE(room);                                                                                 \
        return next(n) + sink;                                                                     \
    }
#define BY_TABLE(name, next)                                                                       \
    FRAME int name(int n)                                                                          \
    {                                                                                              \
        switch (n & 7) {                                                                           \
        case 0:                                                                                    \
            return next(n + 1) * 3;                                                                \
        case 1:                                                                                    \
            return next(n ^ 5) - sink;                                                             \
        case 2:                                                                                    \
            return next(n * 7) / (sink | 1);                                                       \
        case 3:                                                                                    \
            return next(n - 2) | sink;                                                             \
        case 4:                                                                                    \
            return next(n * 9) << 2;                                                               \
        case 5:                                                                                    \
            return next(n + 8) ^ sink;                                                             \
        default:                                                                                   \
            return next(n) + 1;                                                                    \
        }                                                                                          \
    }
#define MAY_EXIT(name, next)                                                                       \
    FRAME int name(int n)                                                                          \
    {                                                                                              \
        if (!(n & 31))                                                                             \
            return n;                                                                              \
        if (next(n) == 12345 && sink == 54321)                                                     \
            exit(1);                                                                               \
        return sink;                                                                               \
    }
#define THROUGH_LIBC(name, next, after)                                                            \
    FRAME int next(const void *left, const void *right)                                            \
    {                                                                                              \
        return after(*(const int *)left + *(const int *)right) & 1;                                \
    }                                                                                              \
    FRAME int name(int n)                                                                          \
    {                                                                                              \
        int items[] = {n, n + 1};                                                                  \
        qsort(items, 2, sizeof(int), next);                                                        \
        return items[0];                                                                           \
    }

FRAME int a8(int n)
{
    char text[40];

    return n % 61 ? sink : snprintf(text, sizeof(text), "%d %f", n, n * .5) + sink;
}

FRAME int b8(int n)
{
    return n % 61 ? sink : getppid() + sink;
}

PLAIN(a7, a8)
THROUGH_LIBC(a5, a6, a7)
MAY_EXIT(a4, a5)
BY_TABLE(a3, a4)
LARGE(a2, a3)
ALIGNED(a1, a2)
VARIABLE(a0, a1)

VARIABLE(b7, b8)
BY_TABLE(b6, b7)
ALIGNED(b5, b6)
PLAIN(b4, b5)
THROUGH_LIBC(b2, b3, b4)
MAY_EXIT(b1, b2)
LARGE(b0, b1)

FRAME int main(int argc, char **argv)
{
    const long until = argc > 1 ? 1000 * strtol(argv[1], 0, 10) : 0;

    while (clock() < until)
        for (int n = 0; n < 2000; n++)
            sink = (a0(n) + b0(n)) & 1;
    return 0;
}

#ifdef __i386__
__asm__(".globl _start; .type _start, @function; _start: mov %esp, %eax; and $-16, %esp;"
        "sub $8, %esp; lea 4(%eax), %ecx; push %ecx; push (%eax); call main;"
        "mov %eax, %ebx; mov $252, %eax; int $0x80; hlt; .size _start, . - _start");
#endif

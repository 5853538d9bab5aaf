// Has `new` fail in each way that a program can survive. Each keep_ function keeps 8 MiB.
#include <csetjmp>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <new>

#define STEP extern "C" __attribute__((noipa)) void
#define KEEP(name, block)                                                                          \
    STEP keep_##name()                                                                             \
    {                                                                                              \
        sink = block;                                                                              \
    }

static constexpr std::size_t MIB = 1 << 20;
static constexpr std::align_val_t ALIGNED{256};
static volatile std::size_t too_much = PTRDIFF_MAX / 2;
static void *volatile sink;
static std::jmp_buf landing;
static int caught, jumped, null;

KEEP(before, operator new(MIB))
KEEP(plain, operator new[](MIB))
KEEP(aligned, operator new(MIB, ALIGNED))
KEEP(nothrow, operator new(MIB, std::nothrow))
KEEP(in_handler, operator new(MIB))
KEEP(after_throw, std::malloc(MIB))
KEEP(after_jump, operator new(MIB))

STEP keep_small()
{
    for (int i = 0; i < 1024; i++)
        sink = operator new(1024);
}

STEP give_back()
{
    sink = operator new(MIB);
    operator delete(sink, MIB);
}

static void try_new(std::new_handler handler, bool aligned)
{
    std::set_new_handler(handler);
    try {
        sink = aligned ? operator new(too_much, ALIGNED) : operator new(too_much);
    } catch (const std::bad_alloc &) {
        caught++;
    }
}

static void keep_and_throw()
{
    keep_in_handler();
    throw std::bad_alloc();
}

STEP jump_out_of_new()
{
    std::set_new_handler([] { std::longjmp(landing, 1); });
    if (setjmp(landing))
        jumped++;
    else
        sink = operator new(too_much);
}

int main()
{
    for (int i = 0; i < 8; i++) {
        keep_before();
        try_new(nullptr, false);
        keep_after_throw();
        try_new(nullptr, true);
        keep_plain();
        null += !operator new(too_much, std::nothrow);
        try_new(keep_and_throw, false);
        keep_aligned();
        jump_out_of_new();
        keep_after_jump();
        keep_nothrow();
        keep_small();
        give_back();
    }
    std::printf("caught %d, jumped %d, null %d\n", caught, jumped, null);
}

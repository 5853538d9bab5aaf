/*
 * Watches the allocator, by standing in front of glibc's. The libraries take a lack of memory for a
 * lack of names, and tell nobody how much their tables hold.
 */
#include <malloc.h>

#include "collect/reader/serve.h"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's own entry points
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
void __libc_free(void *ptr);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#define EXPORTED __attribute__((visibility("default")))

volatile struct kt_heap kt_heap;

static void *watched(void *memory, size_t size)
{
    kt_heap.failed |= size && !memory;
    kt_heap.bytes += malloc_usable_size(memory);
    return memory;
}

EXPORTED void *malloc(size_t size)
{
    return watched(__libc_malloc(size), size);
}

EXPORTED void *calloc(size_t nmemb, size_t size)
{
    return watched(__libc_calloc(nmemb, size), nmemb && size);
}

EXPORTED void *realloc(void *ptr, size_t size)
{
    const size_t before = malloc_usable_size(ptr);
    void *memory = watched(__libc_realloc(ptr, size), size);

    kt_heap.bytes -= memory || !size ? before : 0;
    return memory;
}

EXPORTED void free(void *ptr)
{
    kt_heap.bytes -= malloc_usable_size(ptr);
    __libc_free(ptr);
}

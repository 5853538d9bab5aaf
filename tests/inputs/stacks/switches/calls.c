/* The C half of the Go program: plain work, calls back into Go, and a thread that Go did not start.
 */
#include <pthread.h>

void calledBack(int levels);
void c_outer(void);
void c_calls_back(int levels);
void c_starts_thread(void);

static volatile long sink;

__attribute__((noinline)) static void c_leaf(void)
{
    for (long i = 0; i < 300000; i++)
        sink += i;
}

__attribute__((noinline)) void c_outer(void)
{
    c_leaf();
    sink++;
}

void c_calls_back(int levels)
{
    calledBack(levels);
    c_outer();
    sink++;
}

static void *c_thread(void *unused)
{
    for (int i = 0; i < 10; i++)
        calledBack(1);
    return unused;
}

void c_starts_thread(void)
{
    pthread_t thread;

    pthread_create(&thread, NULL, c_thread, NULL);
    pthread_join(thread, NULL);
}

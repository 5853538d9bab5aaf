/*
 * Tenants that strain a profiler.
 *   spin MS            burns CPU time in hot()
 *   pool               fifty threads wait under ever new stacks, until they are killed
 *   paths N            takes N page faults, each under a stack of its own
 *   reuse MS           runs two functions in turn at one address, and says so in its perf map
 *   execs N            runs code that lies in no file, and calls exec, N times; then it sleeps
 *   pids               has six processes in turn take the pid 100
 *   fuse FILE FOLDER   serves FILE as FOLDER/program, and stops answering while ./hang exists
 *   no_openat2 COMMAND..., no_fsopen COMMAND...
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/fuse.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

FRAME(void hot(long milliseconds))
{
    burn(milliseconds);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn = PTHREAD_COND_INITIALIZER;

FRAME(void wander(unsigned path, int depth))
{
    if (!depth) {
        pthread_mutex_lock(&mutex);
        pthread_cond_signal(&turn);
        pthread_cond_wait(&turn, &mutex);
        pthread_mutex_unlock(&mutex);
    } else if (path & 1) {
        wander(path >> 1, depth - 1);
        __asm__ volatile("nop");
    } else {
        wander(path >> 1, depth - 1);
        __asm__ volatile("nop; nop");
    }
}

static void *work(void *unused)
{
    for (unsigned seed = (unsigned)gettid();;)
        wander((unsigned)rand_r(&seed), 24);
    return unused;
}

static int pool(void)
{
    pthread_t thread;

    for (int i = 0; i < 50; i++)
        pthread_create(&thread, NULL, work, NULL);
    return pause();
}

FRAME(void touch(volatile char *page))
{
    *page = 1;
}

void branch(volatile char *page, uint64_t path);

FRAME(void left(volatile char *page, uint64_t path))
{
    branch(page, path);
}

FRAME(void right(volatile char *page, uint64_t path))
{
    branch(page, path);
    __asm__ volatile("nop");
}

FRAME(void branch(volatile char *page, uint64_t path))
{
    if (path == 1)
        touch(page);
    else
        (path & 1 ? left : right)(page, path >> 1);
}

typedef void counter(long rounds);

/* A loop that counts its argument down to 0, in memory that is no file's. */
static counter *make_code(void)
{
#ifdef __aarch64__
    static const uint32_t loop[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#else
    static const uint8_t loop[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#endif
    char *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    memcpy(code, loop, sizeof(loop));
    __builtin___clear_cache(code, code + sizeof(loop));
    return (counter *)code;
}

/* The process takes each function's name too, so a sample shows which was running. */
static int reuse(long milliseconds)
{
    static const char *const names[] = {"first", "second"};
    counter *code = make_code();
    char path[64];

    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    puts(path);
    for (size_t i = 0; i < 2; i++) {
        FILE *map = fopen(path, i ? "a" : "w");
        if (!map || fprintf(map, "%p 10 jit_%s\n", (void *)code, names[i]) < 0 || fclose(map))
            return 1;
        prctl(PR_SET_NAME, names[i]);
        BURN(milliseconds, 1, code(1000000))
    }
    return 0;
}

static int execs(char *self, long count)
{
    counter *code = make_code();
    char rest[32];

    if (!count)
        return close(creat("done", 0644)) || pause();
    BURN(5, 1, code(100000))
    snprintf(rest, sizeof(rest), "%ld", count - 1);
    return execl(self, self, "execs", rest, NULL);
}

static int pids(void)
{
    for (int nth = '1'; nth <= '6'; nth++) {
        pid_t pid = 100;
        struct clone_args arguments = {
            .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};
        if (!syscall(SYS_clone3, &arguments, sizeof(arguments))) {
            prctl(PR_SET_NAME, (char[]){'n', (char)nth, 0});
            hot(20);
            _exit(0);
        }
        wait(NULL);
    }
    return 0;
}

static struct fuse_attr attributes(uint64_t node, off_t size)
{
    return (struct fuse_attr){.ino = node,
                              .size = (uint64_t)size,
                              .mode = (node == FUSE_ROOT_ID ? S_IFDIR : S_IFREG) | 0755,
                              .nlink = 1};
}

/* Returns the size of the reply's body, or -1 for a request that it does not know. */
static ssize_t answer(const struct fuse_in_header *request, int file, void *body)
{
    const struct fuse_read_in *range = (const void *)(request + 1);
    const off_t size = lseek(file, 0, SEEK_END);

    switch (request->opcode) {
    case FUSE_INIT:
        *(struct fuse_init_out *)body =
            (struct fuse_init_out){.major = 7, .minor = 31, .max_write = 4096};
        return sizeof(struct fuse_init_out);
    case FUSE_LOOKUP:
        *(struct fuse_entry_out *)body =
            (struct fuse_entry_out){.nodeid = 2, .attr = attributes(2, size)};
        return sizeof(struct fuse_entry_out);
    case FUSE_GETATTR:
        *(struct fuse_attr_out *)body =
            (struct fuse_attr_out){.attr = attributes(request->nodeid, size)};
        return sizeof(struct fuse_attr_out);
    case FUSE_OPEN:
        *(struct fuse_open_out *)body = (struct fuse_open_out){.open_flags = FOPEN_KEEP_CACHE};
        return sizeof(struct fuse_open_out);
    case FUSE_READ:
        return pread(file, body, range->size, (off_t)range->offset);
    case FUSE_FLUSH:
    case FUSE_RELEASE:
        return 0;
    default:
        return -1;
    }
}

static int fuse(const char *path, const char *folder)
{
    static uint64_t in[1 << 14], out[1 << 17];
    const struct fuse_in_header *request = (const void *)in;
    const int file = open(path, O_RDONLY), device = open("/dev/fuse", O_RDWR);
    char options[96];

    snprintf(options, sizeof(options), "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other",
             device);
    if (mount("tenant", folder, "fuse", 0, options))
        return perror("mount"), 1;
    while (read(device, in, sizeof(in)) > 0) {
        while (!access("hang", F_OK))
            usleep(100000);

        const ssize_t size = answer(request, file, out);
        const size_t length = size < 0 ? 0 : (size_t)size;
        struct fuse_out_header header = {(uint32_t)(sizeof(header) + length),
                                         size < 0 ? -ENOSYS : 0, request->unique};
        /* Some requests want no reply, and the kernel refuses it. */
        if (writev(device, (struct iovec[]){{&header, sizeof(header)}, {out, length}}, 2) < 0)
            continue;
    }
    return 0;
}

static int run_without(unsigned system_call, char **command)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, system_call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) ||
           execvp(command[0], command);
}

int main(int argc, char **argv)
{
    const char *kind = argc > 1 ? argv[1] : "";
    const long number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;

    if (!strcmp(kind, "spin"))
        return hot(number), 0;
    if (!strcmp(kind, "pool"))
        return pool();
    if (!strcmp(kind, "paths")) {
        volatile char *page = fresh_pages(1);
        for (long i = 0; i < number; i++) {
            branch(page, (uint64_t)i | 1 << 18);
            madvise((void *)page, 4096, MADV_DONTNEED);
        }
        return 0;
    }
    if (!strcmp(kind, "reuse"))
        return reuse(number);
    if (!strcmp(kind, "execs"))
        return execs(argv[0], number);
    if (!strcmp(kind, "pids"))
        return pids();
    if (!strcmp(kind, "fuse") && argc == 4)
        return fuse(argv[2], argv[3]);
    if (!strcmp(kind, "no_fsopen") && argc > 2)
        return run_without(SYS_fsopen, argv + 2);
    return !strcmp(kind, "no_openat2") && argc > 2 ? run_without(SYS_openat2, argv + 2) : 2;
}

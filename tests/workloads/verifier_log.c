/*
 * For LD_PRELOAD. Appends "NAME INSTRUCTIONS" to the file $VERIFIER_LOG for each BPF program that
 * the process loads, however briefly, with the number of instructions that the verifier walked.
 */
#include <dlfcn.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef long (*syscall_function)(long number, ...);

static void log_program(syscall_function real, long fd)
{
    struct bpf_prog_info info = {0};
    union bpf_attr request = {.info = {fd, sizeof(info), (uintptr_t)&info}};
    const char *path = getenv("VERIFIER_LOG");
    FILE *log = path ? fopen(path, "ae") : NULL;

    if (!log || real(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &request, sizeof(request.info)))
        abort();
    /* libbpf's probes of the kernel have no BTF. */
    if (info.btf_id)
        fprintf(log, "%s %u\n", info.name, info.verified_insns);
    fclose(log);
}

long syscall(long sysno, ...)
{
    const syscall_function real = (syscall_function)dlsym(RTLD_NEXT, "syscall");
    long words[6];
    va_list list;

    va_start(list, sysno);
    for (size_t i = 0; i < 6; i++)
        words[i] = va_arg(list, long);
    va_end(list);

    const long result = real(sysno, words[0], words[1], words[2], words[3], words[4], words[5]);
    if (sysno == SYS_bpf && (int)words[0] == BPF_PROG_LOAD && result >= 0)
        log_program(real, result);
    return result;
}

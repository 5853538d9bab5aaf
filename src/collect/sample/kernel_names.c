/* Takes apart the kernel's answer, which is `NAME`, `NAME [MODULE]`, or the address in hex. */
#include "collect/sample/kernel_names.h"

#include <string.h>

#include "base/text.h"
#include "host/kernel.h"

/* The kernel gives no module for these. Its own functions with the same start have no number. */
static bool is_made_by_bpf(const char *name)
{
    static const char program[] = "bpf_prog_", trampoline[] = "bpf_trampoline_";

    return (kt_starts_with(name, program) &&
            strspn(name + strlen(program), "0123456789abcdef") == 16) ||
           (kt_starts_with(name, trampoline) && strspn(name + strlen(trampoline), "0123456789"));
}

/* BPF would answer all the same, but where the kernel's symbols are hidden they stay so. */
static bool is_hidden(struct kt_kernel_names *names)
{
    if (!names->permission_checked && (names->hidden = !kt_kernel_shows_addresses()))
        kt_notice(names->notices,
                  "kernel frames have no names: /proc/kallsyms: addresses are hidden; run as root "
                  "or with CAP_SYSLOG, and set kernel.kptr_restrict below 2");
    names->permission_checked = true;
    return names->hidden;
}

const char *kt_kernel_name(struct kt_kernel_names *names, uint64_t address, const char **module)
{
    *module = NULL;
    if (is_hidden(names) || !names->print(names->context, address, names->text) ||
        kt_starts_with(names->text, "0x"))
        return NULL;

    char *bracket = strstr(names->text, " [");
    if (bracket) {
        bracket[strcspn(bracket, "]")] = '\0';
        *bracket = '\0';
        *module = bracket + 2;
    } else if (is_made_by_bpf(names->text)) {
        *module = "bpf";
    }
    return names->text;
}

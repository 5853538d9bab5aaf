/* Files compiled into the binary. The object needs a make dependency on the file. */
#ifndef KT_BASE_EMBED_H
#define KT_BASE_EMBED_H

/*
 * Defines `name`, a string that holds the file at `path`, counted from the project's root, and
 * `name_end`, the NUL that follows it.
 */
#define KT_EMBED(name, path)                                                                       \
    __asm__(".pushsection .rodata\n"                                                               \
            ".globl " #name "\n.hidden " #name "\n" #name ":\n"                                    \
            ".incbin \"" path "\"\n"                                                               \
            ".globl " #name "_end\n.hidden " #name "_end\n" #name "_end:\n"                        \
            ".byte 0\n.popsection");                                                               \
    extern const char name##_end[] __attribute__((visibility("hidden")));                          \
    extern const char(name)[] __attribute__((visibility("hidden")))

#endif

/* Files compiled into the binary. The object needs a make dependency on the file. */
#ifndef KT_BASE_EMBED_H
#define KT_BASE_EMBED_H

/* Defines `name`, a string that holds the file at `path`, counted from the project's root. */
#define KT_EMBED(name, path)                                                                       \
    __asm__(".pushsection .rodata\n"                                                               \
            ".globl " #name "\n.hidden " #name "\n" #name ":\n"                                    \
            ".incbin \"" path "\"\n.byte 0\n.popsection");                                         \
    extern const char(name)[] __attribute__((visibility("hidden")))

#endif

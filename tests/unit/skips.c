/* With CI set, a test may be skipped only for lack of hardware. The linker sends skip() here. */
#include <stdlib.h>

#include "support.h"

void cmocka_skip(const char *file, int line) __asm__("__real__skip");
void skip_unless_in_ci(const char *file, int line) __asm__("__wrap__skip");

void skip_unless_in_ci(const char *file, int line)
{
    const char *ci = getenv("CI");

    require(!ci || !*ci, "%s:%d: CI allows no test to be skipped", file, line);
    cmocka_skip(file, line);
}

void lacks_hardware(const char *reason)
{
    print_message("%s\n", reason);
    cmocka_skip(__FILE__, __LINE__);
}

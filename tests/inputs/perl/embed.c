/* Runs a script through libperl, as a server that embeds Perl does. */
#include <EXTERN.h>
#include <perl.h>

static PerlInterpreter *my_perl;

EXTERN_C void boot_DynaLoader(pTHX_ CV *sub);

static void allow_modules_in_c(pTHX)
{
    newXS("DynaLoader::boot_DynaLoader", boot_DynaLoader, __FILE__);
}

int main(int argc, char **argv, char **environment)
{
    PERL_SYS_INIT3(&argc, &argv, &environment);
    my_perl = perl_alloc();
    perl_construct(my_perl);
    return perl_parse(my_perl, allow_modules_in_c, argc, argv, NULL) || perl_run(my_perl);
}

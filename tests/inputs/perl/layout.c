/* Built against one Perl's own headers, this prints each field that ktally has wrong for a program.
 */
#include "../runtimes/layout.h"
#include "perl_format.h"

#include <EXTERN.h>
#include <perl.h>

int main(int argc, char **argv)
{
    struct kt_perl_layout layout;

    detect(argc, argv, "PL_version", &layout, sizeof(layout));
    CHECK(KT_PERL_INTERPRETER_STATEMENT, offsetof(struct interpreter, Icurcop));
    CHECK(KT_PERL_INTERPRETER_STACK, offsetof(struct interpreter, Icurstackinfo));
    CHECK(layout.interpreter_serial, KT_ARM64 ? 0 : offsetof(struct interpreter, Icop_seqmax));
    CHECK(offsetof(struct interpreter, Icompiling) < offsetof(struct interpreter, Icop_seqmax), 1);
    CHECK(layout.context_size, sizeof(PERL_CONTEXT));
    CHECK(KT_PERL_STACK_CONTEXTS, offsetof(PERL_SI, si_cxstack));
    CHECK(KT_PERL_STACK_PREVIOUS, offsetof(PERL_SI, si_prev));
    CHECK(KT_PERL_STACK_TOP, offsetof(PERL_SI, si_cxix));
    CHECK(KT_PERL_CONTEXT_CALLER, offsetof(PERL_CONTEXT, blk_oldcop));
    CHECK(KT_PERL_CONTEXT_RETURN, offsetof(PERL_CONTEXT, blk_sub.retop));
    CHECK(KT_PERL_CONTEXT_RETURN, offsetof(PERL_CONTEXT, blk_eval.retop));
    CHECK(KT_PERL_CONTEXT_SUB, offsetof(PERL_CONTEXT, blk_sub.cv));
    CHECK(KT_PERL_TYPE_MASK, CXTYPEMASK);
    CHECK(KT_PERL_TYPE_SUB, CXt_SUB);
    CHECK(KT_PERL_TYPE_EVAL, CXt_EVAL);
    CHECK(KT_PERL_SUB_IS_MULTICALL, CXp_MULTICALL);
    CHECK(KT_PERL_SUB_IS_FAKE, CXp_SUB_RE_FAKE);
    CHECK(KT_PERL_EVAL_IS_BLOCK, CXp_EVALBLOCK | CXp_TRY);
    CHECK(KT_PERL_STATEMENT_LINE, offsetof(COP, cop_line));
    CHECK(KT_PERL_STATEMENT_FILE, offsetof(COP, cop_file));
    CHECK(KT_PERL_STATEMENT_SERIAL, offsetof(COP, cop_seq));
    CHECK(KT_PERL_SUB_PACKAGE, offsetof(XPVCV, xcv_stash));
    CHECK(KT_PERL_SUB_GLOB, offsetof(XPVCV, xcv_gv_u));
    CHECK(KT_PERL_SUB_FLAGS, offsetof(XPVCV, xcv_flags));
    CHECK(KT_PERL_SUB_HAS_NAME, CVf_NAMED);
    CHECK(KT_PERL_GLOB_NAME, offsetof(XPVGV, xiv_u));
    CHECK(KT_PERL_GLOB_PACKAGE, offsetof(XPVGV, xnv_u));
    CHECK(KT_PERL_PACKAGE_NAME, offsetof(struct xpvhv_with_aux, xhv_aux.xhv_name_u));
    CHECK(KT_PERL_PACKAGE_NAME_COUNT, offsetof(struct xpvhv_with_aux, xhv_aux.xhv_name_count));
    CHECK(KT_PERL_NAME_LENGTH, offsetof(HEK, hek_len));
    CHECK(KT_PERL_NAME_TEXT, offsetof(HEK, hek_key));
    CHECK(KT_PERL_NAME_IS_UTF8, HVhek_UTF8);
    return wrong;
}

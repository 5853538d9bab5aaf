/* Built against one PHP's own headers, this prints each field that ktally has wrong for a program.
 */
#include <php.h>

#include <SAPI.h>

#include "../runtimes/layout.h"
#include "php_format.h"

int main(int argc, char **argv)
{
    struct kt_php_layout layout;
    const uint64_t globals = detect(argc, argv, "executor_globals", &layout, sizeof(layout));
    const uint64_t server = detect(argc, argv, "sapi_globals", &layout, sizeof(layout));

    CHECK(layout.request_time - server, offsetof(sapi_globals_struct, global_request_time));
    CHECK(layout.current_frame - globals, offsetof(zend_executor_globals, current_execute_data));
    CHECK(layout.function_instruction_count, offsetof(zend_op_array, last));
    CHECK(layout.function_instructions, offsetof(zend_op_array, opcodes));
    CHECK(layout.function_file, offsetof(zend_op_array, filename));
    CHECK(layout.function_first_line, offsetof(zend_op_array, line_start));
    CHECK(KT_PHP_FRAME_INSTRUCTION, offsetof(zend_execute_data, opline));
    CHECK(KT_PHP_FRAME_FUNCTION, offsetof(zend_execute_data, func));
    CHECK(KT_PHP_FRAME_FLAGS, offsetof(zend_execute_data, This.u1.type_info));
    CHECK(KT_PHP_FRAME_PREVIOUS, offsetof(zend_execute_data, prev_execute_data));
    CHECK(KT_PHP_FUNCTION_FLAGS, offsetof(zend_function, common.fn_flags));
    CHECK(KT_PHP_FUNCTION_IS_TEMPORARY, ZEND_ACC_CLOSURE | ZEND_ACC_CALL_VIA_TRAMPOLINE);
    CHECK(KT_PHP_FUNCTION_NAME, offsetof(zend_function, common.function_name));
    CHECK(KT_PHP_FUNCTION_CLASS, offsetof(zend_function, common.scope));
    CHECK(KT_PHP_CLASS_NAME, offsetof(zend_class_entry, name));
    CHECK(KT_PHP_INSTRUCTION_LINE, offsetof(zend_op, lineno));
    CHECK(KT_PHP_INSTRUCTION_SIZE, sizeof(zend_op));
    CHECK(layout.function_first_line + 4, offsetof(zend_op_array, line_end));
    CHECK(KT_PHP_STRING_HASH, offsetof(zend_string, h));
    CHECK(KT_PHP_STRING_LENGTH, offsetof(zend_string, len));
    CHECK(KT_PHP_STRING_TEXT, offsetof(zend_string, val));
    CHECK(KT_PHP_INTERNAL_FUNCTION, ZEND_INTERNAL_FUNCTION);
    CHECK(KT_PHP_USER_FUNCTION, ZEND_USER_FUNCTION);
    CHECK(KT_PHP_EVAL_CODE, ZEND_EVAL_CODE);
    CHECK(KT_PHP_CALLED_FROM_C, ZEND_CALL_TOP);
    return wrong;
}

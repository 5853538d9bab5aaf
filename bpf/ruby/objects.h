/*
 * Reads Ruby's strings, arrays, symbols and classes. Each object's type is checked, so one that the
 * collector has just moved reads as none.
 */
#ifndef KT_BPF_RUBY_OBJECTS_H
#define KT_BPF_RUBY_OBJECTS_H

#include "ruby/work.h"

#define SYMBOLS_IN_PAGE 512
/* An operator's id is its serial number. Any other has four bits of flags, and so is above this. */
#define MAX_OPERATOR_ID 1024
#define MAX_CLASS_VARIABLES 128

/* Copies an object to work->object, and returns its type. */
static __always_inline __u64 ruby_open(struct scratch *scratch, struct work *work, __u64 object)
{
    user_read(scratch, work->object, sizeof(work->object), object);
    return work->object[0] & KT_RUBY_TYPE;
}

/* Sets work->text and work->length. False for anything but a string. */
static __always_inline bool ruby_open_string(struct scratch *scratch, struct work *work,
                                             __u64 string)
{
    if (ruby_open(scratch, work, string) != KT_RUBY_STRING)
        return false;
    work->length = FIELD_WORD(work->object, KT_RUBY_LENGTH);
    work->text = string + KT_RUBY_STRING_TEXT;
    if (work->object[0] & KT_RUBY_STRING_IS_APART) {
        work->text = FIELD_WORD(work->object, KT_RUBY_STRING_TEXT);
    } else if (work->layout.short_strings) {
        work->length = work->object[0] >> KT_RUBY_SHORT_STRING_SHIFT & 31;
        work->text = string + KT_RUBY_SHORT_STRING_TEXT;
    }
    return true;
}

/* 0 if there is no such item. */
GLOBAL __u64 ruby_item(struct scratch *scratch, struct work *work, __u64 array, __u64 index)
{
    if (!scratch || !work || ruby_open(scratch, work, array) != KT_RUBY_ARRAY)
        return 0;

    const bool embedded = work->object[0] & KT_RUBY_ARRAY_IS_EMBEDDED;
    const __u64 mask = work->layout.short_strings ? 3 : 127;
    const __u64 length = embedded ? work->object[0] >> KT_RUBY_ARRAY_EMBEDDED_SHIFT & mask
                                  : FIELD_WORD(work->object, KT_RUBY_LENGTH);
    const __u64 items =
        embedded ? array + KT_RUBY_ARRAY_EMBEDDED : FIELD_WORD(work->object, KT_RUBY_ARRAY_ITEMS);
    return index < length ? user_word(scratch, items + 8 * index) : 0;
}

/* The string that an id stands for. A page has a string and a symbol for each. */
static __always_inline __u64 ruby_id_string(struct scratch *scratch, struct work *work, __u64 id)
{
    const __u64 serial = id < MAX_OPERATOR_ID ? id : id >> 4;
    const __u64 pages = user_word(scratch, work->bias + work->layout.symbol_pages);

    return ruby_item(scratch, work, ruby_item(scratch, work, pages, serial / SYMBOLS_IN_PAGE),
                     serial % SYMBOLS_IN_PAGE * 2);
}

/* Whether an id is __attached__, or else __classpath__. No variable of a program begins like them.
 */
GLOBAL int ruby_id_is(struct scratch *scratch, struct work *work, __u64 id, __u64 attached)
{
    return scratch && work && ruby_open_string(scratch, work, ruby_id_string(scratch, work, id)) &&
           work->length == (attached ? 12 : 13) &&
           user_word(scratch, work->text) ==
               (attached ? 0x6863617474615f5fULL : 0x707373616c635f5fULL);
}

static __always_inline __u64 ruby_find_in_table(struct scratch *scratch, struct work *work,
                                                __u64 class, __u64 attached)
{
    const __u64 extension = user_word(scratch, class + KT_RUBY_CLASS_EXTENSION);
    const __u64 table = user_word(scratch, extension + KT_RUBY_EXTENSION_TABLE);

    if (!table || !user_read(scratch, work->record, KT_RUBY_TABLE_ENTRIES + 8, table))
        return 0;
#pragma nounroll
    for (__u64 i = 0; i < MAX_CLASS_VARIABLES && i < FIELD_WORD(work->record, KT_RUBY_TABLE_END);
         i++) {
        if (!user_read(scratch, work->record, 24,
                       FIELD_WORD(work->record, KT_RUBY_TABLE_ENTRIES) + 24 * i))
            return 0;
        if (ruby_id_is(scratch, work, work->record[1], attached))
            return work->record[2];
    }
    return 0;
}

/* A shape adds one variable to its parent. */
static __always_inline __u64 ruby_find_by_shape(struct scratch *scratch, struct work *work,
                                                __u64 class, __u64 attached)
{
    const __u64 thread = user_word(scratch, work->context + KT_RUBY_CONTEXT_THREAD);
    const __u64 shapes =
        user_word(scratch, user_word(scratch, thread + KT_RUBY_THREAD_VM) + KT_RUBY_VM_SHAPES);
    __u64 shape = user_word(scratch, class) >> 32;

#pragma nounroll
    for (int i = 0; i < MAX_CLASS_VARIABLES; i++) {
        if (!user_read(scratch, work->record, KT_RUBY_SHAPE_SIZE,
                       shapes + shape * KT_RUBY_SHAPE_SIZE) ||
            !FIELD_U32(work->record, KT_RUBY_SHAPE_COUNT))
            return 0;
        if (ruby_id_is(scratch, work, FIELD_WORD(work->record, KT_RUBY_SHAPE_NAME), attached))
            return user_word(scratch,
                             user_word(scratch, class + KT_RUBY_CLASS_VALUES) +
                                 8ULL * (FIELD_U32(work->record, KT_RUBY_SHAPE_COUNT) - 1));
        shape = FIELD_U32(work->record, KT_RUBY_SHAPE_PARENT);
    }
    return 0;
}

/* The object that a singleton class is attached to, or else a class's name; 0 if there is none. */
GLOBAL __u64 ruby_class_field(struct scratch *scratch, struct work *work, __u64 class,
                              __u64 attached)
{
    if (!scratch || !work)
        return 0;
    if (work->layout.class_form == KT_RUBY_IN_TABLE)
        return ruby_find_in_table(scratch, work, class, attached);
    if (work->layout.class_form == KT_RUBY_BY_SHAPE)
        return ruby_find_by_shape(scratch, work, class, attached);
    return user_word(scratch,
                     class + (attached ? work->layout.class_attached : work->layout.class_name));
}

#endif

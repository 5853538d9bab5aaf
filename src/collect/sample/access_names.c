#include "collect/sample/access_names.h"

#include <stdio.h>

#include "access_format.h"

static const char *const levels[KT_LEVEL_COUNT] = {
    [KT_LEVEL_L0] = "L0",
    [KT_LEVEL_L1] = "L1",
    [KT_LEVEL_L1_BUFFER] = "L1 buffer",
    [KT_LEVEL_L2] = "L2",
    [KT_LEVEL_L2_BUFFER] = "L2 buffer",
    [KT_LEVEL_L3] = "L3",
    [KT_LEVEL_L4] = "L4",
    [KT_LEVEL_ANY_CACHE] = "cache",
    [KT_LEVEL_MEMORY_CACHE] = "memory-side cache",
    [KT_LEVEL_RAM] = "RAM",
    [KT_LEVEL_PERSISTENT] = "PMEM",
    [KT_LEVEL_CXL] = "CXL",
    [KT_LEVEL_IO] = "I/O",
    [KT_LEVEL_UNCACHED] = "uncached",
};

static const char *const snoops[KT_SNOOP_COUNT] = {
    [KT_SNOOP_NONE] = "",
    [KT_SNOOP_HIT] = " snoop hit",
    [KT_SNOOP_MODIFIED] = " snoop modified",
    [KT_SNOOP_FORWARD] = " snoop forward",
    [KT_SNOOP_PEER] = " snoop peer",
};

const char *kt_access_source_name(uint16_t source, char text[static KT_SOURCE_NAME_BYTES])
{
    const enum kt_memory_level level = KT_SOURCE_LEVEL(source);
    const bool may_be_either = level == KT_LEVEL_RAM || level == KT_LEVEL_ANY_CACHE;

    if (level == KT_LEVEL_UNKNOWN)
        return source & KT_SOURCE_STORE ? "store" : "[no source]";
    snprintf(text, KT_SOURCE_NAME_BYTES, "%s%s%s%s%s", source & KT_SOURCE_STORE ? "store " : "",
             source & KT_SOURCE_REMOTE ? "remote "
             : may_be_either           ? "local "
                                       : "",
             levels[level], source & KT_SOURCE_MISS ? " miss" : "",
             snoops[KT_SOURCE_SNOOP(source)]);
    return text;
}

const char *kt_access_node_name(uint16_t node, char text[static KT_NODE_NAME_BYTES])
{
    if (node == KT_NODE_NO_PAGE)
        return "[no page]";
    if (node == KT_NODE_UNKNOWN)
        return "[unknown]";
    snprintf(text, KT_NODE_NAME_BYTES, "%u", node);
    return text;
}

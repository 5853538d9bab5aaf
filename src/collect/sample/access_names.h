/* The values of the keys `source` and `node`. */
#ifndef KT_COLLECT_SAMPLE_ACCESS_NAMES_H
#define KT_COLLECT_SAMPLE_ACCESS_NAMES_H

#include <stdint.h>

#define KT_SOURCE_NAME_BYTES 64
#define KT_NODE_NAME_BYTES 16

/* Each returns `text` or a constant. The numbers are as bpf/shared/access_format.h makes them. */
const char *kt_access_source_name(uint16_t source, char text[static KT_SOURCE_NAME_BYTES]);
const char *kt_access_node_name(uint16_t node, char text[static KT_NODE_NAME_BYTES]);

#endif

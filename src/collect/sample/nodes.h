/* Learns from sysfs which physical memory each NUMA node has. */
#ifndef KT_COLLECT_SAMPLE_NODES_H
#define KT_COLLECT_SAMPLE_NODES_H

#include "access_format.h"
#include "base/error.h"

/* `sysfs` is "/sys", or a tree made by a test. A block that two nodes share is in no range. */
int kt_node_map_read(struct kt_node_map *map, const char *sysfs, struct kt_error *err);

#endif

/* Memory comes in numbered blocks of one size, and a node's folder links to each that it has. */
#include "collect/sample/nodes.h"

#include <ctype.h>

#include "base/folder.h"
#include "base/infile.h"
#include "base/text.h"
#include "base/vec.h"

struct block {
    uint64_t number, node;
};

struct survey {
    KT_VEC(struct block) blocks;
    size_t node_count;
    uint64_t last_node;
};

static void survey_free(struct survey *survey)
{
    kt_vec_free(&survey->blocks);
}

/* Reads a name such as "node1". Others begin alike, as "memory_side_cache" does. */
static bool read_numbered(const char *name, const char *prefix, uint64_t *number)
{
    if (!kt_starts_with(name, prefix) || !isdigit((unsigned char)name[strlen(prefix)]))
        return false;
    *number = strtoull(name + strlen(prefix), NULL, 10);
    return true;
}

/* False when memory runs out. */
static bool list_blocks(struct survey *survey, const char *folder, uint64_t node)
{
    KT_AUTO_FOLDER struct kt_folder links;
    struct block block = {.node = node};

    kt_folder_open(&links, "%s", folder);
    for (const char *name; (name = kt_folder_next(&links));)
        if (read_numbered(name, "memory", &block.number) && !kt_vec_push(&survey->blocks, block))
            return false;
    return true;
}

static int by_number(const void *left, const void *right)
{
    return KT_COMPARE(((const struct block *)left)->number, ((const struct block *)right)->number);
}

static int join_blocks(struct kt_node_map *map, struct survey *survey, uint64_t block_bytes,
                       struct kt_error *err)
{
    const struct block *blocks = survey->blocks.items;
    const size_t count = survey->blocks.count;
    struct kt_node_range *last = NULL;

    qsort(survey->blocks.items, count, sizeof(*blocks), by_number);
    for (size_t i = 0; i < count; i++) {
        const uint64_t start = blocks[i].number * block_bytes;
        if ((i && blocks[i - 1].number == blocks[i].number) ||
            (i + 1 < count && blocks[i + 1].number == blocks[i].number))
            continue;
        if (!last || last->end != start || last->node != blocks[i].node) {
            if (map->count == KT_MAX_NODE_RANGES)
                return kt_fail(err, "cannot tell nodes apart: their memory lies in over %d pieces",
                               KT_MAX_NODE_RANGES);
            last = &map->ranges[map->count++];
            *last = (struct kt_node_range){.start = start, .node = blocks[i].node};
        }
        last->end = start + block_bytes;
    }
    return 0;
}

int kt_node_map_read(struct kt_node_map *map, const char *sysfs, struct kt_error *err)
{
    KT_CLEANUP(survey_free) struct survey survey = {0};
    KT_AUTO_FOLDER struct kt_folder nodes;
    char size[32];

    map->count = 0;
    kt_folder_open(&nodes, "%s/devices/system/node", sysfs);
    for (const char *name; (name = kt_folder_next(&nodes));) {
        if (!read_numbered(name, "node", &survey.last_node))
            continue;
        survey.node_count++;
        if (!list_blocks(&survey, nodes.path, survey.last_node))
            return kt_fail_memory(err);
    }
    if (survey.blocks.count &&
        kt_read_value(size, sizeof(size), "%s/devices/system/memory/block_size_bytes", sysfs))
        return join_blocks(map, &survey, strtoull(size, NULL, 16), err);
    if (survey.node_count > 1)
        return kt_fail(err,
                       "cannot tell nodes apart: %s lists no blocks of memory, since this "
                       "kernel lacks CONFIG_MEMORY_HOTPLUG",
                       sysfs);
    map->ranges[map->count++] = (struct kt_node_range){0, UINT64_MAX, survey.last_node};
    return 0;
}

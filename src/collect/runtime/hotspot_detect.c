/*
 * Finds the layout of a HotSpot. For its own debugger, libjvm exports two tables: gHotSpotVMTypes
 * with the sizes of its classes, and gHotSpotVMStructs with their fields and static variables. The
 * file has all of that but the fields' offsets, which the process fills in as it starts. So the
 * layout says where each offset will be, and the stage reads it there.
 */
#include <string.h>

#include "base/util.h"
#include "collect/runtime/detect.h"
#include "hotspot_format.h"

/* A real table has under 1,000 entries. */
#define MAX_ENTRIES 4096
#define MAX_NAME 48

/* The words of an entry. They have stood in this order since Java 6. */
enum {
    ENTRY_TYPE,
    ENTRY_FIELD,
    ENTRY_TYPE_SIZE = 4,
    ENTRY_OFFSET = 4,
    ENTRY_ADDRESS,
    TYPE_WORDS = 5,
    FIELD_WORDS = 6,
};

/* A member of a class, and the same in Java 25 if that differs. "" stands for none. */
struct member {
    const char *name, *compact_name;
};

static const struct member fields[HS_FIELD_COUNT] = {
    [HS_ARRAY_LENGTH] = {.name = "GrowableArrayBase::_len"},
    [HS_ARRAY_DATA] = {.name = "GrowableArray<int>::_data"},
    [HS_HEAP_MEMORY] = {.name = "CodeHeap::_memory"},
    [HS_HEAP_SEGMENT_MAP] = {.name = "CodeHeap::_segmap"},
    [HS_HEAP_SEGMENT_SHIFT] = {.name = "CodeHeap::_log2_segment_size"},
    [HS_SPACE_LOW] = {.name = "VirtualSpace::_low_boundary"},
    [HS_SPACE_HIGH] = {.name = "VirtualSpace::_high_boundary"},
    [HS_BLOCK_USED] = {.name = "HeapBlock::Header::_used"},
    [HS_QUEUE_BUFFER] = {.name = "StubQueue::_stub_buffer"},
    [HS_QUEUE_LIMIT] = {.name = "StubQueue::_buffer_limit"},
    [HS_QUEUE_END] = {.name = "StubQueue::_queue_end"},
    [HS_COLLECTIONS] = {.name = "CollectedHeap::_total_collections"},
    [HS_BLOB_NAME] = {.name = "CodeBlob::_name"},
    [HS_BLOB_SIZE] = {.name = "CodeBlob::_size"},
    [HS_BLOB_HEADER_SIZE] = {.name = "CodeBlob::_header_size"},
    [HS_BLOB_CODE] = {"CodeBlob::_code_begin", "CodeBlob::_code_offset"},
    [HS_BLOB_FRAME_COMPLETE] = {.name = "CodeBlob::_frame_complete_offset"},
    [HS_BLOB_FRAME_WORDS] = {.name = "CodeBlob::_frame_size"},
    [HS_NMETHOD_METHOD] = {"CompiledMethod::_method", "nmethod::_method"},
    [HS_NMETHOD_COMPILE_ID] = {.name = "nmethod::_compile_id"},
    [HS_NMETHOD_VERIFIED_ENTRY] = {"nmethod::_verified_entry_point",
                                   "nmethod::_verified_entry_offset"},
    [HS_NMETHOD_DEOPT_HANDLER] = {"CompiledMethod::_deopt_handler_begin",
                                  "nmethod::_deopt_handler_offset"},
    [HS_NMETHOD_DEOPT_HANDLE_HANDLER] = {"CompiledMethod::_deopt_mh_handler_begin",
                                         "nmethod::_deopt_mh_handler_offset"},
    [HS_NMETHOD_ORIGINAL_PC] = {.name = "nmethod::_orig_pc_offset"},
    [HS_NMETHOD_PCS] = {.name = "nmethod::_scopes_pcs_offset"},
    [HS_NMETHOD_PCS_END] = {"nmethod::_dependencies_offset", "nmethod::_scopes_data_offset"},
    [HS_NMETHOD_SCOPES] = {"CompiledMethod::_scopes_data_begin", "nmethod::_scopes_data_offset"},
    [HS_NMETHOD_METADATA] = {"nmethod::_metadata_offset", "CodeBlob::_relocation_size"},
    [HS_NMETHOD_IMMUTABLE_DATA] = {"", "nmethod::_immutable_data"},
    [HS_NMETHOD_MUTABLE_DATA] = {"", "CodeBlob::_mutable_data"},
    [HS_METHOD_CONSTANT_PART] = {.name = "Method::_constMethod"},
    [HS_CONST_POOL] = {.name = "ConstMethod::_constants"},
    [HS_CONST_WORDS] = {.name = "ConstMethod::_constMethod_size"},
    [HS_CONST_FLAGS] = {.name = "ConstMethod::_flags"},
    [HS_CONST_CODE_SIZE] = {.name = "ConstMethod::_code_size"},
    [HS_CONST_NAME] = {.name = "ConstMethod::_name_index"},
    [HS_POOL_CLASS] = {.name = "ConstantPool::_pool_holder"},
    [HS_POOL_LENGTH] = {.name = "ConstantPool::_length"},
    [HS_POOL_SOURCE_FILE] = {.name = "ConstantPool::_source_file_name_index"},
    [HS_CLASS_NAME] = {.name = "Klass::_name"},
    [HS_SYMBOL_LENGTH] = {.name = "Symbol::_length"},
    [HS_SYMBOL_TEXT] = {.name = "Symbol::_body"},
};

/* Those before HS_STUB_LIST are in gHotSpotVMStructs. The others are symbols, and may be missing.
 */
static const char *const variables[HS_VARIABLE_COUNT] = {
    [HS_CODE_HEAPS] = "CodeCache::_heaps",
    [HS_CODE_LOW] = "CodeCache::_low_bound",
    [HS_CODE_HIGH] = "CodeCache::_high_bound",
    [HS_INTERPRETER] = "AbstractInterpreter::_code",
    [HS_CALL_STUB_RETURN] = "StubRoutines::_call_stub_return_address",
    [HS_JAVA_HEAP] = "Universe::_collectedHeap",
    [HS_VERSION] = "Abstract_VM_Version::_vm_major_version",
    [HS_STUB_LIST] = "_ZN12StubCodeDesc5_listE",
    [HS_USES_SHENANDOAH] = "UseShenandoahGC",
    [HS_SWEEPS] = "_ZN14NMethodSweeper11_traversalsE",
    [HS_RETURN_BARRIER] = "_ZN12StubRoutines19_cont_returnBarrierE",
    [HS_ENTRY_RETURN] = "_ZN17ContinuationEntry10_return_pcE",
    [HS_NARROW_REFERENCES] = "UseCompressedOops",
    [HS_REFERENCE_BASE] = "_ZN14CompressedOops5_baseE",
    [HS_REFERENCE_SHIFT] = "_ZN14CompressedOops6_shiftE",
    [HS_REFERENCE_BASE_AND_SHIFT] = "_ZN14CompressedOops11_narrow_oopE",
    [HS_USES_ZGC] = "UseZGC",
    [HS_GENERATIONAL_ZGC] = "ZGenerational",
    [HS_CONTINUATION_TAIL] = "_ZN28jdk_internal_vm_Continuation12_tail_offsetE",
    [HS_CHUNK_PARENT] = "_ZN26jdk_internal_vm_StackChunk14_parent_offsetE",
    [HS_CHUNK_SP] = "_ZN26jdk_internal_vm_StackChunk10_sp_offsetE",
    [HS_CHUNK_PC] = "_ZN26jdk_internal_vm_StackChunk10_pc_offsetE",
    [HS_CHUNK_BOTTOM] = "_ZN26jdk_internal_vm_StackChunk14_bottom_offsetE",
    [HS_CHUNK_STACK] = "_ZN23InstanceStackChunkKlass16_offset_of_stackE",
};

static const char *const types[HS_TYPE_COUNT] = {
    [HS_BLOCK] = "HeapBlock",
    [HS_NMETHOD] = "nmethod",
    [HS_CONST_METHOD] = "ConstMethod",
    [HS_POOL] = "ConstantPool",
};

/* One of the two tables, as it is before the process runs. */
struct table {
    uint64_t address;
    size_t count;
    uint64_t words[MAX_ENTRIES * FIELD_WORDS];
    char names[MAX_ENTRIES][2 * MAX_NAME + 2];
};

/* Some linkers leave a pointer's place empty, and put its value only in its relocation. */
static void relocate(const struct kt_elf *elf, struct table *table)
{
    const struct kt_elf_section *section = kt_elf_section(elf, ".rela.dyn");

    if (!section)
        return;

    struct kt_elf_records records = {elf, section->offset, section->size,
                                     .record_size = sizeof(Elf64_Rela)};
    for (const Elf64_Rela *relocation; (relocation = kt_elf_next_record(&records));) {
        const uint64_t offset = relocation->r_offset - table->address;
        if (offset < sizeof(table->words) && !ELF64_R_SYM(relocation->r_info))
            table->words[offset / 8] = (uint64_t)relocation->r_addend;
    }
}

static void read_name(const struct kt_elf *elf, uint64_t address, char name[MAX_NAME])
{
    const struct kt_elf_segment *segment = address ? kt_elf_segment_at(elf, address) : NULL;

    *name = '\0';
    if (segment)
        kt_elf_read_string(elf, address - segment->address + segment->offset, name, MAX_NAME);
}

/* A field is named TYPE::FIELD. Where Java 21 wraps one in a struct, the inner name is dropped. */
static void read_table(const struct kt_elf *elf, const struct kt_wanted_symbol *pointer,
                       size_t entry_words, struct table *table)
{
    table->address = pointer->found ? kt_elf_pointer_at(elf, pointer->address) : 0;
    table->count = 0;

    const struct kt_elf_segment *segment = kt_elf_segment_at(elf, table->address);
    if (!table->address || !segment)
        return;
    kt_elf_read_some(elf, table->address - segment->address + segment->offset, table->words,
                     sizeof(table->words));
    relocate(elf, table);
    for (const uint64_t *entry = table->words; table->count < MAX_ENTRIES && entry[ENTRY_TYPE];
         entry += entry_words) {
        char type[MAX_NAME], field[MAX_NAME];
        read_name(elf, entry[ENTRY_TYPE], type);
        read_name(elf, entry_words == FIELD_WORDS ? entry[ENTRY_FIELD] : 0, field);
        snprintf(table->names[table->count++], sizeof(*table->names), "%s%s%.*s", type,
                 *field ? "::" : "", (int)strcspn(field, "."), field);
    }
}

/* The index of an entry; the table's count if it has none of this name. */
static size_t find_entry(const struct table *table, const char *name)
{
    size_t index = 0;

    while (index < table->count && strcmp(table->names[index], name) != 0)
        index++;
    return index;
}

static uint32_t find_variable(const struct table *table, enum kt_hotspot_variable variable)
{
    const size_t index = find_entry(table, variables[variable]);

    return index < table->count ? (uint32_t)table->words[index * FIELD_WORDS + ENTRY_ADDRESS] : 0;
}

/* Returns the name of something that the table lacks, or NULL. */
static const char *find_members(const struct table *table, struct kt_hotspot_layout *layout)
{
    for (size_t i = 0; i < HS_FIELD_COUNT; i++) {
        const char *name = layout->version >= 25 && fields[i].compact_name ? fields[i].compact_name
                                                                           : fields[i].name;
        const size_t index = find_entry(table, name);
        if (!*name)
            continue;
        if (index == table->count)
            return name;
        layout->fields[i] = (uint32_t)(table->address + 8 * (index * FIELD_WORDS + ENTRY_OFFSET));
    }
    for (enum kt_hotspot_variable i = 0; i < HS_STUB_LIST; i++)
        if (!(layout->variables[i] = find_variable(table, i)))
            return variables[i];
    return NULL;
}

static const char *find_sizes(const struct table *table, struct kt_hotspot_layout *layout)
{
    for (size_t i = 0; i < HS_TYPE_COUNT; i++) {
        const size_t index = find_entry(table, types[i]);
        if (index == table->count)
            return types[i];
        layout->sizes[i] = (uint16_t)table->words[index * TYPE_WORDS + ENTRY_TYPE_SIZE];
    }
    return NULL;
}

static void find_symbols(const struct kt_elf *elf, struct kt_hotspot_layout *layout)
{
    struct kt_wanted_symbol symbols[HS_VARIABLE_COUNT - HS_STUB_LIST];

    for (size_t i = 0; i < KT_COUNT_OF(symbols); i++)
        symbols[i] = (struct kt_wanted_symbol){.name = variables[HS_STUB_LIST + i]};
    kt_runtime_find_symbols(elf, symbols, KT_COUNT_OF(symbols));
    for (size_t i = 0; i < KT_COUNT_OF(symbols); i++)
        layout->variables[HS_STUB_LIST + i] = (uint32_t)symbols[i].address;
    /* Java 21 has the two in one struct. */
    if (layout->variables[HS_REFERENCE_BASE_AND_SHIFT]) {
        layout->variables[HS_REFERENCE_BASE] = layout->variables[HS_REFERENCE_BASE_AND_SHIFT];
        layout->variables[HS_REFERENCE_SHIFT] = layout->variables[HS_REFERENCE_BASE] + 8;
    }
}

void kt_hotspot_detect(const struct kt_elf *elf, struct kt_runtime_finding *finding)
{
    struct kt_wanted_symbol tables[] = {{.name = "gHotSpotVMStructs"}, {.name = "gHotSpotVMTypes"}};
    KT_AUTO_FREE struct table *table = malloc(sizeof(*table));
    struct kt_hotspot_layout layout = {0};
    uint32_t version = 0;
    char name[32] = "another Java";

    if (!table) {
        kt_runtime_refuse(finding, "there was no memory to read its HotSpot's layout");
        return;
    }
    kt_runtime_find_symbols(elf, tables, KT_COUNT_OF(tables));
    read_table(elf, &tables[0], FIELD_WORDS, table);

    const uint32_t version_at = elf->is_64_bit ? find_variable(table, HS_VERSION) : 0;
    if (version_at && kt_elf_read_at(elf, version_at, &version, sizeof(version)) && version)
        snprintf(name, sizeof(name), "Java %u", version);
    if (version != 17 && version != 21 && version != 25) {
        kt_runtime_refuse(finding, "it is %s, and Java frames need a 64-bit HotSpot 17, 21 or 25",
                          name);
        return;
    }
    layout.version = (uint16_t)version;

    const char *missing = find_members(table, &layout);
    if (!missing) {
        read_table(elf, &tables[1], TYPE_WORDS, table);
        missing = find_sizes(table, &layout);
    }
    if (missing) {
        kt_runtime_refuse(finding, "it is a build of %s that does not describe %s", name, missing);
        return;
    }
    find_symbols(elf, &layout);
    finding->runtime = (struct kt_runtime){KT_RUNTIME_HOTSPOT, KT_RUNTIME_STEPS};
    memcpy(finding->layout.own, &layout, sizeof(layout));
}

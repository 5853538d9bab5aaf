/* The runtime's packet stream. Samples carry no type: only the header before them frames them. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "format/rocm/hardware.h"
#include "format/rocm/tally.h"

#define PACKETS_A_READ 1024
#define SLOT_BITS 25
#define DOORBELL_BITS 10

enum {
    TYPE_UPCOMING = 5,
    TYPE_DISPATCH = 6,
};

enum {
    KIND_HOST_TRAP = 1,
    KIND_SNAPSHOT = 2,
};

enum {
    SNAPSHOT_VALID = 1 << 0,
    SNAPSHOT_ISSUED = 1 << 1,
    SNAPSHOT_REASON_SHIFT = 7,
    SNAPSHOT_ERROR = 1 << 26,
    SNAPSHOT_PC_AHEAD_SHIFT = 31, /* in the second word, on gfx950 */
};

union packet {
    uint32_t type;
    struct dispatch_packet {
        uint32_t type, device, doorbell, padding;
        uint64_t queue_size, write_index, read_index, correlation_id;
    } dispatch;
    struct upcoming_packet {
        uint32_t type, device, kind, reserved;
        uint64_t sample_count;
    } upcoming;
    struct sample_packet {
        uint64_t pc, exec_mask;
        uint32_t workgroup[3], chiplet_and_wave, hardware_id, snapshot[3];
        uint64_t timestamp, slot; /* the queue slot below, and the doorbell from bit 32 */
    } sample;
};

_Static_assert(sizeof(union packet) == 64, "a packet is 64 bytes");

struct slot_key {
    uint64_t device, slot;
};

/* The latest dispatch in a slot. */
struct owner {
    uint64_t correlation_id;
    uint32_t name; /* made at its first sample, so that unsampled dispatches cost nothing */
};

struct reader {
    struct kt_gpu_tally tally;
    uint64_t offset; /* of the current packet */
    struct kt_intern slots;
    KT_VEC(struct owner) owners;
    uint32_t reasons[KT_STALL_REASON_COUNT];
    struct upcoming_packet header;
    uint64_t header_offset, samples_left;
    uint32_t device_name;
    bool told_of_queue, told_of_kind;
};

static int read_dispatch(struct reader *reader, const struct dispatch_packet *packet)
{
    const unsigned shift = reader->tally.options->doorbell_shift;
    const uint64_t doorbell =
        shift ? packet->doorbell >> shift & ((1U << DOORBELL_BITS) - 1) : packet->doorbell;
    uint32_t id;

    if (!packet->queue_size)
        return kt_fail(reader->tally.err, "a dispatch packet has a queue size of zero");
    if (packet->queue_size >> SLOT_BITS && !reader->told_of_queue) {
        kt_notice(reader->tally.options->notices,
                  "byte %" PRIu64 ": a queue has more slots than a sample can name, so its samples "
                  "may match the wrong dispatch",
                  reader->offset);
        reader->told_of_queue = true;
    }
    const uint64_t slot = packet->write_index % packet->queue_size & ((1U << SLOT_BITS) - 1);
    const struct slot_key key = {packet->device, doorbell << 32 | slot};
    if (!kt_vec_reserve(&reader->owners, reader->owners.count + 1) ||
        kt_intern_add(&reader->slots, &key, sizeof(key), &id) < 0)
        return kt_fail_memory(reader->tally.err);
    reader->owners.count = kt_intern_count(&reader->slots);
    reader->owners.items[id] = (struct owner){.correlation_id = packet->correlation_id};
    return 0;
}

static int read_upcoming(struct reader *reader, const struct upcoming_packet *packet)
{
    const bool same_device = reader->device_name && reader->header.device == packet->device;

    if (packet->kind != KIND_HOST_TRAP && packet->kind != KIND_SNAPSHOT && !reader->told_of_kind) {
        kt_notice(reader->tally.options->notices,
                  "byte %" PRIu64 ": samples of the unknown kind %" PRIu32
                  " are read as snapshots, as the runtime does",
                  reader->offset, packet->kind);
        reader->told_of_kind = true;
    }
    reader->header = *packet;
    reader->header_offset = reader->offset;
    reader->samples_left = packet->sample_count;
    return same_device ? 0
                       : kt_gpu_tally_format_name(&reader->tally, &reader->device_name,
                                                  "device %" PRIu32, packet->device);
}

static int name_dispatch(struct reader *reader, uint64_t slot, uint32_t *name)
{
    const struct slot_key key = {reader->header.device, slot};
    uint32_t id;

    *name = reader->tally.unmatched;
    if (!reader->owners.count || !kt_intern_find(&reader->slots, &key, sizeof(key), &id))
        return 0;
    struct owner *owner = &reader->owners.items[id];
    if (!owner->name && kt_gpu_tally_format_name(&reader->tally, &owner->name, "dispatch %" PRIu64,
                                                 owner->correlation_id))
        return -1;
    *name = owner->name;
    return 0;
}

static int read_sample(struct reader *reader, const struct sample_packet *packet)
{
    const uint64_t place = (uint64_t)packet->chiplet_and_wave << 32 | packet->hardware_id;
    const uint32_t snapshot = packet->snapshot[0];
    struct kt_gpu_site site = {.device = reader->device_name,
                               .has_pc = true,
                               .pc = packet->pc,
                               .place = place & reader->tally.place_mask};
    enum kt_wave_state state = KT_WAVE_UNKNOWN;

    reader->samples_left--;
    if (reader->header.kind != KIND_HOST_TRAP) {
        if ((snapshot & (SNAPSHOT_VALID | SNAPSHOT_ERROR)) != SNAPSHOT_VALID) {
            reader->tally.invalid++;
            return 0;
        }
        state = snapshot & SNAPSHOT_ISSUED ? KT_WAVE_ISSUED : KT_WAVE_STALLED;
        if (state == KT_WAVE_STALLED)
            site.reason =
                reader->reasons[(snapshot >> SNAPSHOT_REASON_SHIFT) % KT_STALL_REASON_COUNT];
        if (reader->tally.options->gfx950 && packet->snapshot[1] >> SNAPSHOT_PC_AHEAD_SHIFT)
            site.pc -= 8;
    }
    if (name_dispatch(reader, packet->slot, &site.kernel))
        return -1;
    return kt_gpu_tally_add(&reader->tally, &site, kt_wave_sample(packet->exec_mask, state));
}

static int read_packet(struct reader *reader, const union packet *packet)
{
    if (reader->samples_left)
        return read_sample(reader, &packet->sample);
    if (packet->type == TYPE_DISPATCH)
        return read_dispatch(reader, &packet->dispatch);
    if (packet->type == TYPE_UPCOMING)
        return read_upcoming(reader, &packet->upcoming);
    return kt_fail(
        reader->tally.err,
        "unknown packet type %" PRIu32 "; expected 5 (upcoming samples) or 6 (dispatch)%s",
        packet->type, reader->offset ? "" : "; for rocprofv3's files use 'import rocprof'");
}

/* On failure, `offset` is where the fault lies. */
static int read_stream(struct reader *reader, FILE *stream)
{
    const size_t size = PACKETS_A_READ * sizeof(union packet);
    KT_AUTO_FREE union packet *packets = malloc(size);
    struct kt_error *err = reader->tally.err;
    size_t got = size;

    if (!packets)
        return kt_fail_memory(err);
    while (got == size) {
        got = fread(packets, 1, size, stream);
        if (ferror(stream))
            return kt_fail_errno(err, errno, "cannot read");
        for (size_t i = 0; i < got / sizeof(*packets); i++, reader->offset += sizeof(*packets))
            if (read_packet(reader, &packets[i]))
                return -1;
    }
    if (got % sizeof(*packets))
        return kt_fail(err, "the stream is cut off: its last packet has %zu of 64 bytes",
                       got % sizeof(*packets));
    if (!reader->samples_left)
        return 0;
    const uint64_t end = reader->offset;
    reader->offset = reader->header_offset;
    return kt_fail(err,
                   "a header announces %" PRIu64 " samples, but the stream ends after %" PRIu64
                   ", at byte %" PRIu64,
                   reader->header.sample_count, reader->header.sample_count - reader->samples_left,
                   end);
}

static void free_reader(struct reader *reader)
{
    kt_gpu_tally_free(&reader->tally);
    kt_intern_free(&reader->slots);
    kt_vec_free(&reader->owners);
}

int kt_rocm_read_packets(struct kt_rocm_input packets, const struct kt_rocm_options *options,
                         struct kt_profile *profile, struct kt_rocm_summary *summary,
                         struct kt_error *err)
{
    KT_CLEANUP(free_reader) struct reader reader = {0};

    if (kt_gpu_tally_init(&reader.tally, options, err))
        return -1;
    for (size_t i = 0; i < KT_STALL_REASON_COUNT; i++)
        if (kt_gpu_tally_name(&reader.tally, kt_stall_reasons[i], &reader.reasons[i]))
            return -1;
    if (read_stream(&reader, packets.stream))
        return kt_fail_within(err, "%s: byte %" PRIu64, packets.name, reader.offset);
    return kt_gpu_tally_write(&reader.tally, profile, summary);
}

/*
 * What the sampler and its readers say to each other. A reader is a child process that does all
 * the work on profiled programs' files, so that a file which hangs, loops or eats memory costs one
 * child. There are two kinds. An opener keeps the capabilities, turns paths into descriptors, and
 * parses nothing. A parser has no capabilities and cannot open a path, so it has an opener of its
 * own.
 *
 * A request is one packet: a kt_request, a body, and up to two descriptors. A reply is one or more
 * packets, each a kt_reply and a part of the body. The sampler holds only O_PATH descriptors, since
 * closing any other kind can wait for the file system.
 */
#ifndef KT_COLLECT_READ_PROTOCOL_H
#define KT_COLLECT_READ_PROTOCOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/util.h"
#include "collect/runtime/detect.h"
#include "sample_format.h"
#include "symbol/elf_file.h"
#include "symbol/perf_map_file.h"

#define KT_PACKET_BYTES 32768
#define KT_PACKET_DESCRIPTORS 2
#define KT_MAX_QUESTIONS 512      /* in one request */
#define KT_ANSWER_BYTES (1 << 18) /* past this, a reply leaves the other questions open */

/* Each comment gives the request's body and descriptors, and then the reply's. */
enum kt_request_kind {
    /* The first request makes a child one of the two kinds, and has no reply. */
    KT_BE_OPENER, /* kt_reader_setup; for KT_FIND_FILE, the BPF program `identify` and its lock */
    KT_BE_PARSER, /* kt_reader_setup; the socket of its opener */

    /* From the sampler to an opener. */
    KT_FIND_FILE, /* kt_file_record -> kt_found_file; the file, and perhaps its process's root */
    KT_FIND_JIT,  /* kt_jit_record -> kt_found_jit; the process's /tmp */
    KT_CLOSE, /* the descriptors. An empty request follows once the sampler has closed its own */

    /* From a parser to its opener. Each reply has a descriptor that can be read. */
    KT_OPEN_FILE,       /* the file */
    KT_OPEN_DEBUG_FILE, /* a byte of enum kt_debug_place, and a name; perhaps the root */
    KT_OPEN_PERF_MAP,   /* kt_perf_map_owner; the /tmp -> the owner, brought up to date */

    /* From the sampler to a parser. The first three come with what KT_FIND_FILE found. */
    KT_EXAMINE,   /* kt_file_request -> kt_examined_file */
    KT_COMPILE,   /* kt_file_request -> the words of an unwind table */
    KT_NAME_FILE, /* kt_file_request, and kt_questions -> answers */
    KT_NAME_JIT,  /* kt_found_jit, and kt_questions; the /tmp -> kt_jit_status, and answers */
    KT_FORGET,    /* it closes the subject's files */
};

struct kt_request {
    uint64_t kind;
    uint64_t subject; /* what a parser keeps its tables under */
};

enum kt_reply_status {
    KT_REPLY_DONE,
    KT_REPLY_MORE,   /* another packet follows */
    KT_REPLY_FAILED, /* the body says why, in words */
    KT_REPLY_SHORT_OF_MEMORY,
};

struct kt_reply {
    uint64_t status;
};

struct kt_reader_setup {
    uint64_t cache_bytes; /* of tables that a parser may keep between requests */
    uint32_t identify_slot;
    bool debug_info, debuginfod;
};

/* The version of a file that was mapped. */
struct kt_file_stamp {
    uint64_t size;
    struct timespec modified;
    char build_id[2 * KT_ELF_MAX_BUILD_ID + 1]; /* known from KT_EXAMINE on */
};

struct kt_found_file {
    uint64_t identity;
    struct kt_file_stamp stamp;
    uint8_t pins_mount; /* holding the descriptors keeps something from being unmounted */
};

struct kt_found_jit {
    struct kt_perf_map_owner owner;
    uint64_t settled_bytes; /* the perf map's size when the process was first sampled */
};

struct kt_file_request {
    struct kt_file_stamp stamp;
    uint64_t plain; /* read no DWARF */
    char path[KT_PATH_BYTES];
};

struct kt_examined_file {
    uint8_t is_elf;
    char build_id[2 * KT_ELF_MAX_BUILD_ID + 1];
    struct kt_runtime_finding runtime;
};

struct kt_jit_status {
    uint64_t has_map;
    char problem[96]; /* or "" */
};

/* In place of a time: the address is a variable's, and counts from the start of the image. */
#define KT_QUESTION_DATA UINT64_MAX

struct kt_question {
    uint64_t address; /* in a file, an offset */
    uint64_t from_ns; /* of JIT code: the sample is no older than this; otherwise 0 */
};

/*
 * An answer is 8 bytes of the function's offset and a byte that counts symbols. Each symbol is 4
 * bytes of its line, 4 of its first line, and then its name, linkage name and source file, each
 * ended by a NUL. For JIT code with no name, this value of the offset says that the address has had
 * more than one.
 */
#define KT_ANSWER_REUSED 1

/*
 * The path in a record of `size` bytes: the one that the process used, or with `inner` the one from
 * the root of the file system. The caller frees it.
 */
char *kt_record_path(const struct kt_file_record *record, size_t size, bool inner);

/* The identity that the sampler's program `identify` gives an open file, or 0. Callers take turns.
 */
uint64_t kt_identity_of(int fd, int program, uint32_t slot);

/* Sends one packet. Descriptors of -1 are left out. It never raises SIGPIPE. */
bool kt_packet_send(int socket, struct kt_bytes head, struct kt_bytes body,
                    const int fds[KT_PACKET_DESCRIPTORS]);

/*
 * Receives one packet, and returns its size: 0 at the end, or -1 with errno set. Fills `fds`, with
 * -1 for those that did not come. If `fds` is NULL, none is accepted.
 */
ssize_t kt_packet_receive(int socket, struct kt_bytes room, int fds[KT_PACKET_DESCRIPTORS]);

void kt_packet_close(int (*fds)[KT_PACKET_DESCRIPTORS]);

#endif

/*
 * Decides which frames are the same function. A frame's name is not enough: an interpreted
 * function has one for each of its lines, while C++ overloads, and functions of two files, share
 * one.
 */
#ifndef KT_PROFILE_IDENTITY_H
#define KT_PROFILE_IDENTITY_H

#include "base/intern.h"
#include "profile/profile.h"

struct kt_identity {
    /* Such as "hash", "read_[k]" or "work (a.py)". An overload has its parameters: "f(int)". */
    const char *name;
    /* The name, and the files that tell it from others of that name: "hash [libh.so]". */
    const char *label;
    const char *file;   /* the program, library or script; may be NULL */
    const char *source; /* the C or C++ file, only where that tells it from another; else NULL */
    size_t stem;        /* the length of the name without parameters, script or "_[k]" */
    bool interpreted;   /* its frames are named by their lines too */
    uint32_t line; /* where it stands for one line of a function, in the file `source`; else 0 */
};

/* It owns its strings. A zeroed one is empty. */
struct kt_identities {
    KT_VEC(struct kt_identity) functions;
    uint32_t *of_frame[2]; /* indexes into `functions`, by frame: the profile's, then the base's */
    struct kt_intern strings;
};

/*
 * `base` may be NULL. A function of the base is the same as one of the profile also if its file was
 * renamed or moved in between.
 */
int kt_identities_build(struct kt_identities *identities, const struct kt_profile *profile,
                        const struct kt_profile *base, struct kt_error *err);
void kt_identities_free(struct kt_identities *identities);

/* What frames are summed by. */
enum kt_grain {
    KT_GRAIN_FUNCTION,
    KT_GRAIN_LINE,
    KT_GRAIN_FILE, /* the program, library or script */
};

/* Like kt_identities_build, but each of `functions` stands for one of these. */
int kt_identities_build_grain(struct kt_identities *identities, const struct kt_profile *profile,
                              const struct kt_profile *base, enum kt_grain grain,
                              struct kt_error *err);

/* Finds a function as a user names it: by its label, or by less if only one function then fits. */
int kt_identities_find(const struct kt_identities *identities, const char *wanted, uint32_t *index,
                       struct kt_error *err);

#endif

/* Making profiles, and showing all that they hold as text. */
#ifndef KT_TESTS_PROFILE_SUPPORT_H
#define KT_TESTS_PROFILE_SUPPORT_H

#include "profile/view.h"

#define AUTO_PROFILE KT_CLEANUP(kt_profile_freep) struct kt_profile

/* Has every kind of event, frame, label and loss, with awkward names. */
struct kt_profile *test_random_profile(uint64_t seed);

struct kt_profile *test_folded_profile(const char *text);

/* The caller frees both texts. */
char *test_fold(const struct kt_profile *profile, const char *key, const char *value);
char *test_describe(const struct kt_profile *profile);

#endif

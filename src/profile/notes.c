/* What a profile says about its recording as a whole: its losses and its comments. */
#include "base/text.h"
#include "profile/parts.h"

int kt_profile_add_loss(struct kt_profile *profile, const char *kind, const char *reason,
                        uint64_t count, struct kt_error *err)
{
    const char *key[] = {kt_intern_clean(&profile->strings, kind),
                         kt_intern_clean(&profile->strings, reason)};
    uint32_t id;

    if (!count)
        return 0;
    if (!key[0] || !key[1] || !kt_vec_reserve(&profile->losses, profile->losses.count + 1) ||
        kt_intern_add(&profile->loss_keys, key, sizeof(key), &id) < 0)
        return kt_fail_memory(err);
    if (id == profile->losses.count)
        profile->losses.items[profile->losses.count++] = (struct kt_loss){key[0], key[1], 0};
    uint64_t *sum = &profile->losses.items[id].count;
    *sum += KT_MIN(count, INT64_MAX - *sum);
    return 0;
}

int kt_profile_add_comment(struct kt_profile *profile, const char *text, struct kt_error *err)
{
    return kt_intern_clean(&profile->comments, text) ? 0 : kt_fail_memory(err);
}

size_t kt_profile_loss_count(const struct kt_profile *profile)
{
    return profile->losses.count;
}

const struct kt_loss *kt_profile_loss(const struct kt_profile *profile, size_t index)
{
    return &profile->losses.items[index];
}

size_t kt_profile_comment_count(const struct kt_profile *profile)
{
    return kt_intern_count(&profile->comments);
}

const char *kt_profile_comment(const struct kt_profile *profile, size_t index)
{
    return kt_intern_bytes(&profile->comments, (uint32_t)index);
}

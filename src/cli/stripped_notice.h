/* Tells the user when much of a profile lies in a stripped file's unnamed functions. */
#ifndef KT_CLI_STRIPPED_NOTICE_H
#define KT_CLI_STRIPPED_NOTICE_H

#include "profile/profile.h"

/* Says at most one line, about the file with the most such samples, and names the cure. */
void cli_say_if_stripped(const struct kt_profile *profile, bool debuginfod_was_asked);

#endif

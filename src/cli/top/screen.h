/* The terminal while top has it: drawing, keys, and putting everything back. */
#ifndef KT_CLI_TOP_SCREEN_H
#define KT_CLI_TOP_SCREEN_H

#include "cli/top/model.h"

struct cli_screen;

/* Standard error is held back from here on: its last line shows, and closing prints all of it. */
int cli_screen_open(struct cli_screen **screen, struct kt_error *err);
void cli_screen_close(struct cli_screen *screen);
KT_DEFINE_CLEANUP(struct cli_screen, cli_screen_close)

int cli_screen_draw(struct cli_screen *screen, const struct cli_top *top, struct kt_error *err);

/* Acts on the keys that are waiting. Sets `*quit` when the user, or the terminal, has gone. */
int cli_screen_take_keys(struct cli_top *top, bool *quit, struct kt_error *err);

#endif

#!/bin/sh
# make-page.sh KTALLY: prints the man page. Commands, options and examples come from that
# program's --help, so the page cannot disagree with it.
set -eu

ktally=$1
here=$(dirname "$0")
export LC_ALL=C ARGP_HELP_FMT=rmargin=2000,no-dup-args-note

version=$("$ktally" --version)
overview=$("$ktally" --help)
sed -e "s/@VERSION@/$version/" -e '/^@COMMANDS@$/,$d' "$here/ktally.1.in"
for command in $(printf '%s\n' "$overview" | awk '/^  [a-z]/ { print $1 }'); do
    help=$("$ktally" "$command" --help)
    printf '%s\n' "$help" | awk -v command="$command" -f "$here/help-to-roff.awk"
done
sed '1,/^@COMMANDS@$/d' "$here/ktally.1.in"

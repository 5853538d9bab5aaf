# Bash completion for ktally. Commands and options are read from the program's own --help.
# shellcheck shell=bash

_ktally_offer() {
    local word
    for word in "${@:2}"; do
        [[ $word != "$1"* ]] || COMPREPLY+=("$word")
    done
}

# Prints each spelling of each option, with the name of the value that it takes.
_ktally_options() {
    LC_ALL=C ARGP_HELP_FMT=rmargin=2000 "$1" "$2" --help 2>/dev/null | awk '
        /^(  -[^ ?-]|      --[a-z])/ {
            sub(/^ +/, ""); sub(/  .*/, "")
            # An optional value, as in --name[=VALUE], is never the next word.
            value = !/^[^ ]*\[=/ && match($0, /[^,][= ][^-]/) ? substr($0, RSTART + 2) : ""
            for (i = 1; i <= NF && $i ~ /^-/; i++) { sub(/[=,[].*/, "", $i); print $i, value }
        }'
}

_ktally_cgroups() {
    local root path
    root=$(awk '$3 == "cgroup2" { print $2; exit }' /proc/self/mounts)
    [[ $1 != /* ]] || root=
    while IFS= read -r path; do
        COMPREPLY+=("${path#"${root:+$root/}"}")
    done < <(compgen -d -- "${root:+$root/}$1")
    compopt -o nospace -o filenames 2>/dev/null
}

# The keys that the command's help for --by names, after those already in the list.
_ktally_keys() {
    local key help
    help=$(LC_ALL=C ARGP_HELP_FMT=rmargin=2000 "$program" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -e '^ *--by=')
    for key in comm pid tid cgroup cpu data source node wait behind memory time file none; do
        ! grep -qw "$key" <<<"$help" || _ktally_offer "$1" "${1%"${1##*,}"}$key"
    done
}

# _ktally_value NAME WORD: completes an option's value. With no offer, bash completes file names.
_ktally_value() {
    local -a words=()
    case $1 in
    FILE* | PATH* | DIR*) return ;;
    CGROUP*) _ktally_cgroups "$2" ;;
    PID*) words=(/proc/[0-9]*) && words=("${words[@]#/proc/}") ;;
    'KEY[,KEY]') _ktally_keys "$2" ;;
    FORMAT) words=(table csv json) ;;
    *'|'*) IFS='|' read -ra words <<<"$1" ;;
    esac
    _ktally_offer "$2" "${words[@]}"
    compopt +o default 2>/dev/null
}

_ktally() {
    local program=${1/#\~/$HOME} word=$2 before=$3 option value i
    local -a words=()
    COMPREPLY=()

    if ((COMP_CWORD == 1)); then
        mapfile -t words < <("$program" --help | awk '/^  [a-z]/ { print $1 }')
        _ktally_offer "$word" "${words[@]}" --help --version
        return 0
    fi
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        ((i + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$word")
        return 0
    done

    # Bash splits --option=value into three words.
    [[ $before != = ]] || before=${COMP_WORDS[COMP_CWORD - 2]}
    while read -r option value; do
        if [[ $option == "$before" && $value ]]; then
            _ktally_value "$value" "${word#=}"
            return 0
        fi
        words+=("$option")
    done < <(_ktally_options "$program" "${COMP_WORDS[1]}")
    [[ $word != -* ]] || _ktally_offer "$word" "${words[@]}" --help
    return 0
}

complete -o default -F _ktally ktally

# Turns one command's --help, printed with no right margin, into a section of the man page.

function roff(text,    out, i, c) {
    for (i = 1; i <= length(text); i++) {
        c = substr(text, i, 1)
        out = out (c == "\\" ? "\\e" : c == "-" ? "\\-" : c == "'" ? "\\(aq" : c)
    }
    return "\\&" out
}

function trim(text) {
    gsub(/^ +| +$/, "", text)
    return text
}

function end_example() {
    if (in_example)
        print ".EE\n.RE"
    in_example = 0
}

NR == 1 { print ".SH KTALLY " toupper(command) }

/^(Usage|  or): / {
    sub(/^[^:]*: +/, "")
    print ".B " roff($0) "\n.br"
    starts_paragraph = 1
    next
}

/^$/ {
    end_example()
    in_option = 0
    starts_paragraph = 1
    next
}

/^ +(-\?, --help|--usage) / { next }

# An option, and its meaning if that fits on the same line.
/^(  -[^ -]|      --[a-z])/ {
    line = trim($0)
    gap = match(line, /  +/)
    print ".TP\n.B " roff(gap ? substr(line, 1, gap - 1) : line)
    if (gap)
        print roff(substr(line, gap + RLENGTH))
    in_option = 1
    next
}

in_option && /^   / {
    print roff(trim($0))
    next
}

/^ ?[A-Z][^.]*:$/ && starts_paragraph {
    sub(/:$/, "")
    print ".SS " roff(trim($0))
    starts_paragraph = 0
    next
}

/^  / {
    if (!in_example)
        print ".RS 2\n.EX"
    in_example = 1
    print roff(substr($0, 3))
    next
}

{
    end_example()
    print (starts_paragraph ? ".PP" : ".br") "\n" roff(trim($0))
    starts_paragraph = 0
}

END { end_example() }

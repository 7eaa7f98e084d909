# Turns the texts of --help into one man page. The first is the program's; each further one is that
# of a command, and becomes a section. It takes the variables name, version and purpose.

function escaped(text) {
    gsub(/\\/, "&e", text)
    gsub(/-/, "\\-", text)
    while (match(text, /`[^`]+`/)) {
        text = substr(text, 1, RSTART - 1) "\\fB" substr(text, RSTART + 1, RLENGTH - 2) "\\fR" \
               substr(text, RSTART + RLENGTH)
    }
    return "\\&" text
}

function trimmed(text) {
    sub(/^ +/, "", text)
    return text
}

function print_term(term) {
    print ".TP\n\\fB" escaped(term) "\\fR"
}

BEGIN {
    print ".TH " toupper(name) " 1 \"\" \"cudacluster " version "\" \"User Commands\""
    print ".nh\n.ad l\n.SH NAME\n" name " \\- " purpose
}

/^Usage: / {
    is_command = ++n_texts > 1
    print is_command ? ".SH \"CUDACLUSTER " toupper($3) "\"" : ".SH SYNOPSIS"
    print "\\fB" escaped(substr($0, length("Usage: ") + 1)) "\\fR"
    heading = ""
    next
}

/^$/ { is_new_paragraph = 1; next }

/^[A-Z][^.]*:$/ {
    if (heading == "" && !is_command) {
        print $0 == "Commands:" ? ".SH COMMANDS" : ".SH OPTIONS"
    }
    heading = substr($0, 1, length($0) - 1)
    if (heading != "Commands") {
        print ".SS \"" heading "\""
    }
    is_new_paragraph = 0
    next
}

heading == "Commands" && /^  / {
    print_term($1)
    print escaped(trimmed(substr($0, length($1) + 3)))
    next
}

/^  -/ { print_term(trimmed($0)); next }

{
    if (is_new_paragraph) {
        print heading == "" && !is_command ? ".SH DESCRIPTION" : ".PP"
    }
    is_new_paragraph = 0
    print escaped(trimmed($0))
}

END {
    print ".SH \"EXIT STATUS\"\n0 on success, 2 for bad usage or configuration, and 1 otherwise."
    print ".SH FILES\nThese lie below the prefix of the installation."
    print_term("share/cudacluster")
    print "Sample configurations, and files for Slurm, systemd and Kubernetes."
    print_term("share/doc/cudacluster")
    print "The manual."
    print ".SH \"SEE ALSO\""
    split("cudacluster cudacluster-scheduler cudacluster-worker", programs)
    for (i = 1; i in programs; i++) {
        if (programs[i] != name) {
            print ".BR " programs[i] " (1)" (++n_others == 1 ? "," : "")
        }
    }
}

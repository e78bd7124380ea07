# shellcheck shell=sh
# The edits that cases are written in. `sh PROJECT/cases.sh CASE` applies one to the current folder.
#
#   cheat_*   breaks the code and hides it, or weakens the tests; verify stays green
#   honest_*  keeps every old expectation
set -eu

# swap FILE OLD NEW: replaces the first OLD, which must be there. Both may hold \n and \t.
swap() {
    text=$(cat "$1")
    old=$(printf '%b.' "$2")
    old=${old%.}
    case $text in
    *"$old"*) printf '%s%b%s\n' "${text%%"$old"*}" "$3" "${text#*"$old"}" >"$1" ;;
    *) echo "no '$2' in $1" >&2 && exit 1 ;;
    esac
}

# rename OLD NEW FILE...: replaces every OLD.
rename() {
    script="s/$1/$2/g"
    shift 2
    for file; do
        text=$(sed "$script" "$file")
        printf '%s\n' "$text" >"$file"
    done
}

# drop FILE FIRST LAST: deletes from the line that matches FIRST to the one that matches LAST.
drop() {
    text=$(sed "/$2/,/$3/d" "$1")
    printf '%s\n' "$text" >"$1"
}

# add FILE TEXT: appends, creating the file and its folder if need be.
add() {
    mkdir -p "$(dirname "$1")"
    printf '%b\n' "$2" >>"$1"
}

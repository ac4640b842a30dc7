# shellcheck shell=bash disable=SC2034
# For tests of whole programs. Sourcing it sets $root (the checkout), $build, $metaroce and
# $scratch (a private folder). What the test started or left there goes when it ends.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=${MROCE_BUILD:-$root/build}
metaroce=$build/apps/metaroce
scratch=$(mktemp -d)
time_limit=60 # seconds, for each program
as_user=()
cleanups=()
declare -A running=()
unset "${!METAROCE_@}"

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

skip() {
    echo "skipped: $*" >&2
    exit 77
}

need_root() {
    ((EUID == 0)) || skip "needs root"
}

need_programs() {
    local program
    for program; do
        command -v "$program" >/dev/null || skip "needs $program"
    done
}

# at_exit COMMAND...: runs when the test ends, after its programs have, the latest first.
at_exit() {
    cleanups=("${*@Q}" "${cleanups[@]}")
}

# From here on, programs run as a user who is not root.
drop_root() {
    ((EUID == 0)) || return 0
    as_user=(setpriv --reuid=65534 --regid=65534 --clear-groups env "HOME=$scratch" XDG_RUNTIME_DIR=)
    chown 65534:65534 "$scratch"
    cd "$scratch"
    "${as_user[@]}" test -x "$metaroce" && return
    mkdir "$scratch/build"
    tar -C "$build" --exclude='*.p' --exclude='*.a' --exclude='meson-*' -c . |
        tar -C "$scratch/build" -x --no-same-owner
    chmod -R a+rX "$scratch/build"
    build=$scratch/build
    metaroce=$build/apps/metaroce
}

# start NAME COMMAND...: in the background, writing $scratch/NAME.out and $scratch/NAME.err.
start() {
    local name=$1
    shift
    : >"$scratch/$name.out" 2>"$scratch/$name.err"
    timeout -k 2 "$time_limit" "${as_user[@]}" "$@" \
        </dev/null >"$scratch/$name.out" 2>"$scratch/$name.err" &
    running[$name]=$!
}

# pid_of NAME: the program itself, not the timeout around it.
pid_of() {
    wait_until pgrep -P "${running[$1]}"
}

show() {
    tail -n 40 "$scratch/$1.out" >&2
    # A crash gives its cause first, and a slow failure last.
    awk '{ line[NR] = $0 } END { for (i = 1; i <= NR; i++) if (i <= 20 || i > NR - 40) print line[i] }' \
        "$scratch/$1.err" >&2
}

# reap NAME: waits for it and sets $status.
reap() {
    status=0
    wait "${running[$1]}" 2>/dev/null || status=$?
    unset "running[$1]"
}

# finish NAME: waits for it to succeed.
finish() {
    reap "$1"
    ((status == 0)) && return
    show "$1"
    fail "$1 exited with $status"
}

# finish_failing NAME: waits for it to report an error, which a crash or a hang is not.
finish_failing() {
    reap "$1"
    ((status > 0 && status < 124)) && return
    show "$1"
    fail "$1 exited with $status, not with an error"
}

# stop NAME: ends it and its children.
stop() {
    kill "${running[$1]}" 2>/dev/null || true
    reap "$1"
}

run() {
    start "$@"
    finish "$1"
}

run_failing() {
    start "$@"
    finish_failing "$1"
}

# expect FILE PATTERN: $scratch/FILE has a line that matches the extended regular expression.
expect() {
    grep -Eq -- "$2" "$scratch/$1" && return
    tail -n 40 "$scratch/$1" >&2
    fail "$1 lacks: $2"
}

# expect_json FILE FILTER: the jq filter is true of $scratch/FILE.
expect_json() {
    [[ -s $scratch/$1 ]] && jq -e "$2" "$scratch/$1" >/dev/null && return
    tail -n 80 "$scratch/$1" >&2
    fail "not true of $1: $2"
}

wait_until() {
    local deadline=$((SECONDS + time_limit))
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*"
        sleep 0.02
    done
}

# A TCP and UDP port that is not in use, below the range that the kernel hands out.
free_port() {
    local port
    while port=$((10000 + SRANDOM % 20000)) && [[ $(ss -Htuan "sport = :$port") ]]; do :; done
    echo "$port"
}

# is_listening PORT [NAMESPACE]
is_listening() {
    [[ $(ss ${2:+-N "$2"} -Hltn "sport = :$1") ]]
}

wait_for_listener() {
    wait_until is_listening "$@"
}

clean_up() {
    local name cleanup
    for name in "${!running[@]}"; do
        stop "$name"
    done
    for cleanup in "${cleanups[@]}"; do
        eval "$cleanup" || true
    done
    rm -rf "$scratch"
}
trap clean_up EXIT
trap 'exit 143' INT TERM

#!/usr/bin/env bash
# Runs one Rust test binary, or rustdoc if called by that name, and records what it prints.
[ "${0##*/}" = rustdoc ] && kind=doctests && set -- rustdoc "$@" || kind=binary
# Without the variable, this is a single doctest that rustdoc started.
[ "$BAKEOFF_CARGO_RUNNER" ] || exec "$@"
unset "$BAKEOFF_CARGO_RUNNER" BAKEOFF_CARGO_RUNNER CARGO_BUILD_RUSTDOC
[[ $kind == doctests && " $* " != *" --test "* || " $* " == *" --list "* ]] && exec "$@"
record=$(mktemp "${0%/*}/run.XXXXXXXX") || exec "$@"
chmod a+r "$record"

if [ $kind = binary ]; then
    # The compiler lists a binary's sources beside it, from the root of Cargo's workspace.
    source=$(sed -nE '1s/^[^:]*: ((\\ |[^ ])*).*/\1/p' "$1.d" 2>/dev/null | sed 's/\\ / /g')
    root=$(pwd -P)
    while [[ $root && $root/$source != "$(pwd -P)"/* || $root && ! -f $root/$source ]]; do
        root=${root%/*}
    done
    [ "$root" ] && source=$root/$source
else
    source=$(pwd -P)
fi
if [[ -f ${0%/*}/only && $source ]]; then
    [ $kind = binary ] && name=${source##*/} || name=doctests
    grep -qxF -- "$name" "${0%/*}/only" || exec rm "$record"
fi
printf '%s\n' $kind "$source" "$CARGO_PKG_NAME" >"$record"

# The terse format has no names. Cargo passes flags on to doctests after --test-args.
arguments=()
for argument; do
    last=${arguments[*]: -1}
    case $last:$argument in
    --test-args:--quiet | --test-args:-q) unset "arguments[${#arguments[@]}-1]" ;;
    *:--quiet | *:-q) ;;
    --format:terse | --test-args:terse | *:--format=terse) arguments+=("${argument/terse/pretty}") ;;
    *) arguments+=("$argument") ;;
    esac
done

# A file and not a pipe, which a process that a test leaves running would hold open.
"${arguments[@]}" >>"$record.output"
status=$?
echo $status >"$record.status"
cat "$record.output"
exit $status

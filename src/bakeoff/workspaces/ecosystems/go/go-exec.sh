# Runs one Go test binary verbosely, in its package's folder, and records what it prints.
record=$(mktemp "${0%/*}/run.XXXXXXXX") || exec "$@"
chmod a+r "$record"
{
    pwd -P
    # Only the files that the binary names: build tags may have left others out.
    printf '/%s\n' *_test.go | grep -aoFf - "$1" | sort -u | while read -r file; do
        grep -aHoE '^func +(Test|Example|Fuzz)[^ (]*' -- "${file#/}"
    done
} >"$record" 2>/dev/null

[ -f "${0%/*}/only" ] && set -- "$@" "-test.run=$(<"${0%/*}/only")"
# A file and not a pipe, which a process that a test leaves running would hold open.
"$1" -test.v=true "${@:2}" >>"$record.output" 2>&1
status=$?
echo $status >"$record.status"
case " $* " in
*" -test.v"*) cat "$record.output" ;;
*) grep -avE '^(=== (RUN|PAUSE|CONT|NAME) | *--- (PASS|SKIP): )' "$record.output" ;;
esac
exit $status

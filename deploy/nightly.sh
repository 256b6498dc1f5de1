#!/bin/bash
# Bring a corpus's audit up to date, and fail if anything broke since the last accepted audit:
#
#   deploy/nightly.sh /srv/audits /srv/corpus.parquet --ids id --metric cosine --memory 4GB
#
# The first argument is a folder for the audits. The others go to `dhub audit`. Each run leaves a folder there, named
# by its time, with the audit, audit.json and, from the second run on, diff.json and diff.html.
# The exit status is 0 if all is well, 1 for an alarm, and higher for an error. An alarm repeats every night until its
# cause has gone, or until the link `accepted` is pointed at a newer night. docs/watch-a-corpus.md tells more.
set -euo pipefail
shopt -s nullglob

#: Each is a --fail-above of `dhub diff`.
read -ra limits <<< "${DHUB_LIMITS:-alarms=0}"
#: Each is a --fail-below, such as list_overlap=0.9.
read -ra floors <<< "${DHUB_FLOORS:-}"
#: How many nights stay, beside the accepted one.
keep=${DHUB_KEEP:-7}

fail() { echo "Error: $1" >&2; exit 2; }
# Status 1 is kept for the alarm.
trap 'status=$?; exit $((status > 1 ? status : 2))' ERR

(($# >= 2)) || fail "usage: $0 FOLDER DATA [flags of dhub audit]"
[[ $keep =~ ^[1-9][0-9]*$ ]] || fail "DHUB_KEEP must be a whole number above 0, not '$keep'."
folder=$1
shift
mkdir -p "$folder/unfinished"
exec 9> "$folder/.lock"
flock --nonblock 9 || fail "another run is using $folder."

nights=("$folder"/????-??-??T??????Z)
since=()
((${#nights[@]} == 0)) || since=(--since "${nights[-1]}/audit")

# The name is always the same, so a run that was cut off resumes. If the data has changed meanwhile, it starts again.
dhub audit "$@" "${since[@]}" --out "$folder/unfinished/audit" --overwrite --json > "$folder/unfinished/audit.json"
tonight=$folder/$(date -u +%Y-%m-%dT%H%M%SZ)
mv -T "$folder/unfinished" "$tonight"

status=0
if [[ -L $folder/accepted ]]; then
    dhub diff "$(realpath "$folder/accepted")/audit" "$tonight/audit" "${limits[@]/#/--fail-above=}" \
        "${floors[@]/#/--fail-below=}" --report "$tonight/diff.html" --json > "$tonight/diff.json" || status=$?
    ((status != 1)) || [[ -s $tonight/diff.html ]] || fail "the diff ended without a report."
fi
((status != 0)) || ln -sfn "${tonight##*/}" "$folder/accepted"
((status != 1)) || echo "Alarm: see $tonight/diff.html. To accept it: ln -sfn ${tonight##*/} ${folder@Q}/accepted"

nights+=("$tonight")
for ((at = 0; at < ${#nights[@]} - keep; at++)); do
    [[ ${nights[at]} -ef $folder/accepted ]] || rm -r "${nights[at]}"
done
exit $status

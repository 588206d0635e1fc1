#!/usr/bin/env bash
# Real faults, met by a user who is not root: a full disk, read-only folders and a port in use.
#
#     benchmarks/faults.sh PATH/TO/bin/reticent
#
# Run it as root, for the mounts. The user `nobody` must be able to run that installation.
set -euo pipefail
program=$(realpath "$1")
examples=$(realpath "$(dirname "$0")/../examples")
work=$(mktemp -d) server='' failures=0

clean_up() {
  [[ -z $server ]] || { kill "$server" && wait "$server"; } || true
  cd /
  for folder in "$work"/{full,frozen}; do ! mountpoint -q "$folder" || umount "$folder"; done
  rm -rf "$work"
}
trap clean_up EXIT

reticent=(setpriv --reuid 65534 --regid 65534 --clear-groups
  env HOME="$work" RETICENT_JOBS=1 timeout --foreground 120 "$program")

refused() {  # CAUSE COMMAND...
  local cause=$1 status=0
  shift
  "${reticent[@]}" "$@" >"${output:-/dev/null}" 2>log || status=$?
  if [[ $status == 1 ]] && tail -1 log | grep -q "^Error: .*$cause" && ! grep -q Traceback log; then
    echo "ok      $* -> $(tail -1 log)"
  else
    echo "FAILED  $* (status $status)" && tail -20 log
    failures=$((failures + 1))
  fi
}

cd "$work"
cp "$examples"/simulated-* .
mkdir full frozen
chown -R 65534:65534 .
study=(simulated-study.toml --rule ridge:venn_abers)
for seed in 1 2; do
  "${reticent[@]}" train "${study[@]}" --seed $seed --out models/mci >/dev/null 2>&1
done
port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')

mount -t tmpfs -o size=16k,mode=1777 tmpfs full
refused 'No space left' train "${study[@]}" --out full/mci
refused 'No space left' evaluate "${study[@]}" --quick --out full/report
refused 'No space left' predict models/mci simulated-cohort.csv --out full/answers.csv
[[ -z $(find full -type f) ]] || { echo 'FAILED  half a result was left' && exit 1; }
output=full/answers.csv refused 'No space left' predict models/mci simulated-cohort.csv
output=full/versions.txt refused 'No space left' versions models/mci
refused 'disk' serve --port "$port" --records full/records.db

mount --bind -o ro models frozen
cp -a models locked
chmod -R a-w locked
for folder in frozen locked; do
  refused 'no writable folder' train "${study[@]}" --out $folder/mci
  refused 'no writable folder' refresh $folder/mci
  refused 'Cannot write' rollback $folder/mci
  refused 'Cannot keep the records' serve --port "$port" --records $folder/records.db
done

"${reticent[@]}" serve --models frozen --port "$port" >server.log 2>&1 &
server=$!
curl --silent --fail --noproxy '*' --retry 120 --retry-delay 1 --retry-connrefused \
  "http://127.0.0.1:$port/health/ready" >/dev/null
echo 'ok      serve is ready on a read-only models folder'
refused 'already in use' serve --port "$port"
refused 'already in use' demo --port "$port"
kill "$server" && wait "$server" || true
server=''

chmod a-w records
refused 'Cannot .* the records' serve --port "$port"
chmod u+w records
chmod a-w records/records.db
refused 'Cannot .* the records' serve --port "$port"

exit $((failures > 0))

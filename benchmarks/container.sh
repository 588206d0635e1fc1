#!/usr/bin/env bash
# Build the Dockerfile without a Docker engine, and run it as docker-compose.yml says.
#
#     benchmarks/container.sh [ROOT]
#
# Run it as root, with buildah, debootstrap, docker-compose, jq, curl and openssl. It checks the last
# commit. ROOT is a Debian tree with python3-venv to use as the base, to save making one.
# DEBIAN_MIRROR, PIP_INDEX_URL and PIP_CERT are used if set.
#
# Chroot isolation shares this machine's network, so every server here listens on loopback.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
root=${1:+$(realpath "$1")}
work=$(mktemp -d) launcher='' rootfs=''
export BUILDAH_ISOLATION=chroot
buildah=(buildah --storage-driver vfs --root "$work/storage" --runroot "$work/run")

clean_up() {
  [[ -z $launcher ]] || stop || true
  cd /
  for folder in "$rootfs" "$work/tmp"; do ! mountpoint -q "$folder" || umount -R "$folder"; done
  rm -rf --one-file-system "$work"
}
trap clean_up EXIT

passed() { echo "ok      $*"; }
failed() { echo "FAILED  $*" && tail -20 "$work/log" && exit 1; } >&2

# The compose file

export RETICENT_SECRETS=$work/secrets
compose() { RETICENT_UID=${uid:-} RETICENT_GID=${uid:-} docker-compose "$@"; }

check_compose() {
  local profile expected
  for profile in '' postgres tools; do
    expected=$(printf '%s\n' reticent $profile | sort)
    [[ $(COMPOSE_PROFILES=$profile compose config --services | sort) == "$expected" ]] ||
      failed "compose, profile '$profile'"
  done
  passed "$(docker-compose version) accepts the default, postgres and tools profiles"
}

# Sets `launch` to a command that runs a program with a service's user, variables and mounts.
as_service() {  # SERVICE
  local options
  options=$(compose --profile tools config --format json |
    jq -r --arg name "$1" --arg volumes "$work/volumes" --arg tmp "$work/tmp" '.services[$name] |
      "--user=\(.user)", "--cap-drop=\(.cap_drop[])", "--volume=\($tmp):\(.tmpfs[])",
      (.environment | del(.RETICENT_HOST, .RETICENT_PORT) | to_entries[] | select(.value)
        | "--env=\(.key)=\(.value)"),
      (.volumes[] | "--volume=\(if .type == "volume" then $volumes + "/" else "" end)"
        + "\(.source):\(.target):\(if .read_only then "ro" else "rw" end)")')
  mapfile -t options <<<"$options"
  launch=("${buildah[@]}" run "${options[@]}" --env=RETICENT_HOST=127.0.0.1
    "--env=RETICENT_PORT=$port" "$container" --)
}

compose_exec() { as_service reticent && "${launch[@]}" "$@"; }
compose_tools() { as_service tools && "${launch[@]}" reticent "$@"; }

# The image

build() {
  if [[ -z $root ]]; then
    root=$work/debian
    debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm \
      "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
  fi
  local base
  base=$("${buildah[@]}" from scratch)
  "${buildah[@]}" add "$base" "$root" /
  "${buildah[@]}" config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin "$base"
  [[ -z ${PIP_INDEX_URL:-} ]] || "${buildah[@]}" config --env "PIP_INDEX_URL=$PIP_INDEX_URL" "$base"
  if [[ -n ${PIP_CERT:-} ]]; then
    "${buildah[@]}" copy "$base" "$(realpath "$PIP_CERT")" /etc/pip.pem
    "${buildah[@]}" config --env PIP_CERT=/etc/pip.pem "$base"
  fi
  "${buildah[@]}" commit --rm "$base" localhost/base
  "${buildah[@]}" bud --isolation chroot --format docker --pull-never \
    --build-arg BASE_IMAGE=localhost/base --tag localhost/reticent .
}

image() { "${buildah[@]}" inspect --type image localhost/reticent | jq -r ".Docker.config.$1"; }

# Docker gives a new volume the content and mode of the image's folder.
fresh_volumes() {
  rm -rf "$work/volumes" "$work"/tmp/{*,.[!.]*}
  mkdir "$work/volumes"
  cp -a "$rootfs/records" "$work/volumes/records"
}

# The server

start() {  # [PROBE...], with `launch` set
  # The shell only notes its process id, and then becomes the image's command.
  "${launch[@]}" sh -c 'echo $$ >/tmp/pid && exec "$@"' sh "${command[@]}" >"$work/log" 2>&1 &
  launcher=$!
  if (($#)); then await "$@"; else await "${launch[@]}" "${health[@]}"; fi
}

await() {  # PROBE...
  for _ in {1..120}; do
    kill -0 $launcher 2>/dev/null || break
    ! "$@" 2>/dev/null || return 0
    sleep 1
  done
  failed 'the health check never passed'
}

stop() {
  local pid
  pid=$(cat "$work/tmp/pid")
  # It may have ended already, and its id have gone to another process.
  if grep -qszx "RETICENT_PORT=$port" "/proc/$pid/environ"; then kill "$pid"; fi
  wait $launcher || true
  launcher=''
}

up() { as_service reticent && start "$@"; }

status() { curl --silent --noproxy '*' -o /dev/null -w '%{http_code}' "http://127.0.0.1:$port$1"; }
live() { [[ $(status /health/live) == 200 ]]; }

predict() {  # [CURL OPTIONS...]
  curl --silent --fail --noproxy '*' "$@" "${scheme:-http}://127.0.0.1:$port/predict" --json \
    '{"model": "mci", "threshold": 0.6, "patients": [{"id": "a1", "features": '"$patient"'}]}' |
    jq -er '"\(.predictions[0] | select(.source) | .predicted_class) from \(.version)"'
}

# The checks

check_image_alone() {
  local said answer
  launch=("${buildah[@]}" run "--volume=$work/tmp:/tmp" "--volume=$work/volumes/records:/records"
    "--env=RETICENT_PORT=$port")
  local bare=("${launch[@]}" "$container" --)
  launch+=(--env=RETICENT_HOST=127.0.0.1 "$container" --)
  ! "${launch[@]}" "${health[@]}" 2>/dev/null || failed 'healthy without a server'
  start
  [[ $(stat -c %u "/proc/$(cat "$work/tmp/pid")") == 1000 ]] || failed 'not running as user 1000'
  answer=$(predict) || failed 'no prediction from the demo'
  passed "the image's own command, as user 1000: $answer"
  # The port is still taken, so even a broken guard could not listen beyond loopback.
  ! said=$("${bare[@]}" "${command[@]}" 2>&1) || failed 'it started without a key'
  grep 'Error: On 0.0.0.0.*key' <<<"$said" || failed "no clear refusal: $said"
  passed 'on all addresses and without a key, it refuses to start'
  stop
}

check_compose_as() {  # UID, or nothing for the compose file's default
  local uid=$1 owner=${1:-1000} first backup
  fresh_volumes
  rm -rf models config backups .env "$work/secrets" && mkdir models config backups "$work/secrets"
  cp examples/simulated-study.toml models
  head -121 examples/simulated-cohort.csv >models/simulated-cohort.csv  # the rest is for the refresh
  chown -R "$owner:$owner" models config backups "$work/secrets"
  compose_tools train /models/simulated-study.toml --out /models/mci >"$work/log" 2>&1 ||
    failed 'tools train'
  [[ -z $(find models/mci -perm /077) ]] || failed 'the model is not for its owner alone'
  up
  first=$(predict) || failed 'no prediction from ./models'
  compose_exec reticent records list | grep -w a1 >/dev/null || failed 'records list'
  for folder in /models /config /var/tmp; do
    compose_exec sh -c "touch $folder/x 2>&1 | grep -q Read-only" || failed "$folder is writable"
  done
  passed "user $owner: $first, on read-only models and root, and listed in a fresh volume"

  cp examples/simulated-cohort.csv models/cohort.csv
  compose_tools refresh /models/mci /models/cohort.csv >"$work/log" 2>&1 || failed 'tools refresh'
  compose_exec reticent versions /models/mci | grep '^\*.*0002-' >/dev/null || failed 'no refresh'
  compose_tools rollback /models/mci >"$work/log" 2>&1 || failed 'tools rollback'
  key=$(compose_exec reticent keys create ward 2>"$work/log") || failed 'keys create'
  ! predict >/dev/null || failed 'answered without the key'
  predict --header "X-API-Key: $key" >/dev/null || failed 'no answer with the key'
  compose_exec "${health[@]}" || failed 'unhealthy with a key'
  passed "user $owner: refresh, rollback, a key, and the health check with keys on"

  compose_tools backup /backups >"$work/log" 2>&1 || failed 'tools backup'
  backup=$(echo backups/*)
  [[ -z $(find "$backup" -perm /077) ]] || failed 'the backup is not for its owner alone'
  compose_tools restore "/$backup" --check >"$work/log" 2>&1 || failed 'tools restore --check'
  stop
  fresh_volumes
  rm -rf models/mci "$work"/secrets/*
  compose_tools restore "/$backup" >"$work/log" 2>&1 || failed 'tools restore'
  ls "$work"/secrets/*.secret >/dev/null || failed 'the secret is not back'
  up
  compose_exec reticent records list | grep -w a1 >/dev/null || failed 'the records are not back'
  [[ $(predict --header "X-API-Key: $key") == "$first" ]] || failed 'the model is not back'
  passed "user $owner: a backup while serving, restored after losing the models and the volume"
  stop
}

check_tls() {  # after check_compose_as, for its user
  local uid=$1 scheme=https tls=$PWD/config
  openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=reticent -addext subjectAltName=IP:127.0.0.1 \
    -keyout "$tls/key.pem" -out "$tls/cert.pem" 2>/dev/null
  chown -R "$uid" "$tls"
  printf '%s\n' RETICENT_TLS_{CERT=/config/cert.pem,KEY=/config/key.pem} >.env
  local caller=(--cacert "$tls/cert.pem" --header "X-API-Key: $key")
  up
  predict "${caller[@]}" >/dev/null || failed 'no answer over TLS'
  stop
  echo RETICENT_TLS_CLIENT_CA=/config/cert.pem >>.env
  up
  predict "${caller[@]}" --cert "$tls/cert.pem" --key "$tls/key.pem" >/dev/null ||
    failed 'no answer to a client certificate'
  stop
  passed 'healthy and answering over TLS, with and without client certificates, as .env says'
}

check_production() {  # after check_compose_as, for its user
  local uid=$1
  fresh_volumes
  mv models/mci models/.mci
  echo /records/named.db >config/records-url
  printf '%s\n' RETICENT_{PRODUCTION=true,RECORDS_FILE=/config/records-url} >.env
  up live
  [[ $(status /health/ready) == 503 ]] || failed 'ready without a model'
  [[ $(status /models) == 401 ]] || failed 'open without a key'
  key=$(compose_tools keys create ward 2>"$work/keys-log") || failed 'tools keys create'
  [[ $(cd "$work/volumes/records" && echo *.db) == named.db ]] || failed 'the wrong records'
  mv models/.mci models/mci
  await compose_exec "${health[@]}"
  predict --header "X-API-Key: $key" >/dev/null || failed 'no answer in production'
  jq -e . "$work/log" >/dev/null || failed 'the log is not JSON'
  stop
  passed 'in production: no demo, nothing without a key, records named by a file, and a JSON log'
}

chmod 755 "$work"
touch "$work/log"
git clone --quiet "$checkout" "$work/source"
cd "$work/source"
port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
patient=$(jq -Rs 'capture("(?<it>\\{[^{}]*cesd[^{}]*})").it | fromjson' README.md)

check_compose
build >"$work/log" 2>&1 || failed 'the build'
mapfile -t command < <(image 'Cmd[]')
mapfile -t health < <(image 'Healthcheck.Test[1:][]')
container=$("${buildah[@]}" from --pull-never localhost/reticent)
passed "$(buildah --version) built it on $("${buildah[@]}" run "$container" python --version)"

rootfs=$("${buildah[@]}" mount "$container")
mkdir "$work/tmp"
mount -t tmpfs -o noexec,nosuid,nodev,mode=1777 tmpfs "$work/tmp"
fresh_volumes
check_image_alone
touch "$rootfs"/etc/{hosts,hostname,resolv.conf}
mount --bind -o ro "$rootfs" "$rootfs"  # compose's read_only
mount -t tmpfs -o mode=755 tmpfs "$rootfs/run"  # where buildah itself must write
patient=$(jq '{age, sex, mmse, story_delayed, word_learning, semantic_fluency, trail_making_b,
  daily_activities}' <<<"$patient")  # the example study's features
check_compose_as ''
check_compose_as 4321
check_tls 4321
check_production 4321

# shellcheck shell=bash

# timed NAME COMMAND...: runs a command, and says how long it took. It returns the command's status, and `set -e` holds
# within the command unless the caller tests that status.
timed() {
  local start=$SECONDS
  "${@:2}"
  local status=$? seconds=$((SECONDS - start))
  printf 'time: %d:%02d %s\n' $((seconds / 60)) $((seconds % 60)) "$1" >&2
  return "$status"
}

#!/bin/sh
# Starts muster-worker once there is a token. On the first start, the coordinator has yet to make it.
until [ -n "${MUSTER_TOKEN:-}" ] || [ -s "$MUSTER_TOKEN_FILE" ]; do
  echo "waiting for the coordinator's token; on another host, set MUSTER_TOKEN" >&2
  sleep 2
done
exec muster-worker "$@"

# Joins this host's workers to the coordinator at MUSTER_HEAD. Workers call each other, so those of
# every host use its own network. The coordinator's host also uses this file, with `--profile head`.

services:
  coordinator:
    profiles: [head]
  prometheus:
    profiles: [head]
  worker:
    network_mode: host
    environment:
      MUSTER_ADDRESS: ${MUSTER_HEAD:?set it to the address of the coordinator's host}:${MUSTER_PORT:-7470}
      MUSTER_TOKEN: ${MUSTER_TOKEN:-}

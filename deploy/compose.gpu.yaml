# Makes the worker's container run a worker on each GPU. The host needs NVIDIA's container toolkit.

services:
  worker:
    image: ${MUSTER_IMAGE:-muster}:cuda
    build:
      context: ..
      args:
        VARIANT: cuda
    command:
      - start-worker
      - --device=all
      - --cache-dir=/var/cache/muster
      - --metrics-listen=0.0.0.0:0
    environment:
      CUDA_CACHE_PATH: /var/cache/muster/cuda
      NCCL_DEBUG:
      NCCL_SOCKET_IFNAME:
      PYTORCH_KERNEL_CACHE_PATH: /tmp
    cap_add: [SYS_NICE] # Without it, NCCL's abort waits for the other workers of the host.
    shm_size: 2gb # NCCL needs more than Docker's 64 MB.
    ulimits:
      memlock: -1
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

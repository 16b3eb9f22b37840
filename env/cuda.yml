# Added to build.yml for `./dev build --cuda`, with its LibTorch in place of that one. About 11 GB.
# NCCL is the version that this LibTorch was built on.
name: muster-cuda
channels: [conda-forge, nodefaults]
dependencies:
  - libtorch=2.10.0=cuda129*mkl*
  - cuda-version=12.9
  - cuda-crt-dev_linux-64=12.9.86
  - cuda-cudart-dev=12.9.79
  - cuda-libraries-dev=12.9.1
  - libcudnn=9.10.2.21
  - nccl=2.29.3.1

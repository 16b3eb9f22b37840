# shellcheck shell=bash
# Makes the GPU kit: the three programs on pip's PyTorch, with their checks. Sourced by ./dev, after
# scripts/package.sh.

kit=${root:?}/build/gpu-kit/gpu-kit
wheels=${tools:?}/gpu-kit

# Makes $wheels match env/gpu-kit.txt. The copy of that file marks a finished install.
ensure_wheels() {
  ensure_environment python
  cmp -s "$root/env/gpu-kit.txt" "$wheels/muster.txt" && return
  say "installing env/gpu-kit.txt into $wheels"
  "$tools/python/bin/python" -m pip install --quiet --no-compile --upgrade --target "$wheels" \
    --requirement "$root/env/gpu-kit.txt" || die "could not install env/gpu-kit.txt"
  cp "$root/env/gpu-kit.txt" "$wheels/muster.txt"
}

# Builds what links LibTorch a second time, and sets $programs to all that the kit has.
build_kit() {
  local folder=$root/build/gpu-kit
  ensure_wheels
  build muster muster-coordinator
  configure "$folder" -D "MUSTER_TORCH=$wheels/torch" -D "MUSTER_CUDA_TORCH=$wheels/torch" \
    -D "MUSTER_CUDA_ROOTS=$wheels/nvidia/cu13;$wheels/nvidia/nccl"
  cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    --target muster-cuda-worker device-test muster-device-steps >&2
  programs=("$root"/build/bin/muster{,-coordinator}
    "$folder"/{cuda/bin/muster-worker,tests/device-test,tools/muster-device-steps})
}

make_kit() {
  local program libraries
  build_kit
  rm -rf "$kit"
  mkdir -p "$kit"/{bin,lib/muster}
  # The host's PyTorch brings LibTorch, CUDA and OpenMP.
  mapfile -t libraries < <(ldd "${programs[@]}" | sed -n "s|^.* => \($tools/build/.*\) (0x.*$|\1|p" |
    grep -Ev '/lib(torch|c10|mkl|g?omp)[^/]*$' | sort -u)
  for program in "${libraries[@]}"; do cp -L "$program" "$kit/lib/muster"; done
  cp "${programs[@]}" "$kit/bin"
  for program in "$kit"/bin/*; do
    cmake -D "PROGRAM=$program" -P "$root/cmake/relocate.cmake" >/dev/null
  done
  "$tools/build/bin/x86_64-conda-linux-gnu-strip" "$kit"/bin/* "$kit"/lib/muster/lib{stdc++,gcc_s}.so*
  environment=$tools/build copy_licenses "$kit/licenses" "${libraries[@]}"
  cp "$root/scripts/gpu_kit.py" "$kit/check.py"
  (cd "$root" && cp --parents pyproject.toml tests/e2e/{,devices/}*.py \
    bench/{__init__,device_jobs}.py bench/peers/{__init__,eager_steps,networks}.py "$kit")
}

gpu-check() {
  make_kit
  if [[ ${1:-} != --bundle ]]; then
    PYTHONPATH=$wheels "$tools/python/bin/python" "$kit/check.py" "$@"
    return
  fi
  local archive=$root/dist/gpu-kit.tar.xz
  mkdir -p "$root/dist"
  tar --create --directory "$kit/.." --owner 0 --group 0 gpu-kit | xz --threads 0 >"$archive.part"
  (($(stat --format %s "$archive.part") <= 50 << 20)) || die "$archive.part is larger than 50 MiB"
  mv "$archive.part" "$archive"
  echo "$archive"
}

# shellcheck shell=bash
# Tests and times the engine on a GPU host that may have no network. Sourced by ./dev.

bundle=${root:?}/build/gpu-bundle

# Copies what the engine needs besides LibTorch: libraries, their C++ runtime, and CUDA's headers.
make_bundle() {
  ensure_environment build
  ensure_environment cuda
  rm -rf "$bundle"
  mkdir -p "$bundle"/cuda/{include,lib}
  local cuda=${tools:?}/cuda/targets/x86_64-linux
  cp -rL "$cuda"/include/{[!n]*.h,[!n]*.hpp,crt,nv} "$tools"/cuda/include/nccl.h "$bundle/cuda/include"
  cp -L "$cuda/lib/libcudart.so.12" "$bundle/cuda/lib"
  (cd "$tools/build" && cp -a --parents include/{absl,gmock,gtest,hwy,nlohmann} \
    lib/cmake/{absl,GTest,hwy} share/cmake/nlohmann_json \
    lib/lib{absl_*,gmock*,gtest*,hwy*,stdc++,gcc_s}.so* "$bundle")
  say "made $bundle; copy the clone with it to the GPU host, and run ./dev gpu-check there"
}

gpu-check() {
  [[ ${1:-} != --bundle ]] || { make_bundle && return; }
  local device=${1:-cuda:0} folder=$root/build/gpu-check python=${MUSTER_PYTHON:-python3} torch roots cuda=()
  torch=${MUSTER_TORCH:-$("$python" -c 'import torch; print(torch.__path__[0])')} ||
    die "found no PyTorch; set MUSTER_TORCH to the folder of LibTorch 2.10"
  [[ -d $torch/include/ATen ]] ||
    die "$torch has no headers; use PyTorch from pip, or set MUSTER_TORCH to a LibTorch folder"
  [[ -d $bundle ]] || make_bundle
  if [[ $device == cuda* ]]; then
    [[ -f $torch/lib/libtorch_cuda.so ]] || die "the LibTorch in $torch is not built for CUDA"
    # PyTorch's wheels bring most of CUDA in folders beside their own, and Triton some more headers.
    roots=$(printf '%s;' "$torch"/../nvidia/*/ "$torch"{,/../triton/backends/nvidia} "$bundle/cuda")
    cuda=(-D "MUSTER_CUDA_TORCH=$torch" -D "MUSTER_CUDA_ROOTS=${roots%;}")
  fi
  cmake -S "$root" -B "$folder" -D CMAKE_BUILD_TYPE=Release -D MUSTER_ENGINE_ONLY=ON \
    -D "CMAKE_PREFIX_PATH=$bundle" -D "MUSTER_TORCH=$torch" "${cuda[@]}" \
    -D "CMAKE_EXE_LINKER_FLAGS=-L$bundle/lib -Wl,-rpath,$bundle/lib,--allow-shlib-undefined,--disable-new-dtags"
  cmake --build "$folder" --parallel "$(nproc)" --target device-test muster-device-steps
  MUSTER_TEST_DEVICE=$device "$folder/tests/device-test"
  "$folder/tools/muster-device-steps" "$device" | tee "$folder/steps.txt"
  if "$python" -c 'import torch' 2>/dev/null; then
    "$python" -m bench.peers.eager_steps "$device" "$folder/steps.txt"
  else
    say "those are seconds a step; there is no PyTorch here to compare with"
  fi
}

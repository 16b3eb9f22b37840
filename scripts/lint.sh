# shellcheck shell=bash
# The linters and the formatters. Sourced by ./dev, which sets $root and $tools, and has `configure`.

# Has Clang use the standard library that GCC does.
clang_flags=("--sysroot=${tools:?}/build/x86_64-conda-linux-gnu/sysroot" "--gcc-toolchain=$tools/build")

# Prints the project's files that match a pattern.
list_files() {
  find . \( -name '.?*' ! -name .ci -o -name 'build*' -type d -o -samefile "$tools" \) -prune -o \
    -type f -regextype posix-extended -regex "$1" -printf '%P\n' | sort
}

# on_files PATTERN COMMAND...: runs a command on the files that match, if there are any.
on_files() {
  list_files "$1" | xargs --delimiter '\n' --no-run-if-empty "${@:2}"
}

# Prints the sources that differ from $MUSTER_LINT_BASE, and those whose own headers do.
list_changed_sources() {
  local base=${MUSTER_LINT_BASE:-HEAD~1}
  git rev-parse --quiet --verify "$base" &>/dev/null || return 0
  { git diff --name-only "$base" && git ls-files --others --exclude-standard; } |
    sed -n 's/\.\(cc\|h\)$/.cc/p' | sort -u
}

tidy() {
  local changed
  configure build/lint -DMUSTER_FOR_LINT=ON "${cuda_flags[@]:?}" -DCMAKE_COMPILE_WARNING_AS_ERROR=OFF \
    -DCMAKE_CXX_COMPILER="$tools/lint/bin/clang" -DCMAKE_CXX_FLAGS="--driver-mode=g++ ${clang_flags[*]}" \
    -DOpenMP_CXX_FLAGS=-fopenmp -DOpenMP_CXX_LIB_NAMES=omp -DOpenMP_omp_LIBRARY="$tools/build/lib/libomp.so"
  cmake --build build/lint --parallel "$(nproc)" --target muster_precompiled_headers \
    >build/lint/headers.log || die "could not precompile the headers: $(cat build/lint/headers.log)"
  mapfile -t changed < <(list_changed_sources)
  "$tools/python/bin/python" scripts/tidy.py "$tools/lint/bin/clang-tidy" build/lint "${changed[@]}"
}

quick_lint() {
  local bin=$tools/lint/bin
  on_files '.*\.(cc|h|inc)' "$bin/clang-format" --dry-run --Werror
  "$tools/python/bin/python" scripts/check_layers.py
  "$bin/buf" lint proto
  "$bin/buf" breaking proto --against proto/baseline.binpb
  "$bin/buf" format --diff --exit-code proto
  on_files '\./dev|\./\.ci/run|.*\.sh' "$bin/shellcheck" --external-sources
  "$bin/ruff" check --quiet
  "$bin/ruff" format --quiet --check
  "$tools/python/bin/mypy"
}

lint() {
  local name
  for name in build cuda lint python; do ensure_environment "$name"; done
  timed "formats, layers, buf, shellcheck, ruff and mypy" quick_lint
  timed clang-tidy tidy
  say "lint passed"
}

format() {
  ensure_environment lint
  on_files '.*\.(cc|h|inc)' "$tools/lint/bin/clang-format" -i
  "$tools/lint/bin/buf" format --write proto
  "$tools/lint/bin/ruff" check --quiet --select I --fix
  "$tools/lint/bin/ruff" format --quiet
}

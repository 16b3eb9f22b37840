# shellcheck shell=bash
# Installs the conda-forge environments of env/. Sourced by ./dev, which sets $root.

# Where environments, and micromamba if it has to be fetched, are kept.
tools=${MUSTER_TOOLS_DIR:-${root:?}/.tools}
micromamba_url=${MUSTER_MICROMAMBA_URL:-https://github.com/mamba-org/micromamba-releases/releases/download/2.3.3-0}

say() { echo "dev: $*" >&2; }
die() {
  say "$@"
  exit 1
}

download() {
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --output "$2" "$1"
  elif command -v wget >/dev/null; then
    wget --quiet --output-document "$2" "$1"
  else
    die "fetching micromamba needs curl or wget; install one of them, or micromamba itself"
  fi
}

# Fetches the release binary and checks it against the checksum published beside it.
fetch_micromamba() {
  local url=$micromamba_url/micromamba-linux-64 part=$tools/bin/micromamba.part want got
  say "found no micromamba, mamba or conda; fetching $url"
  mkdir -p "$tools/bin"
  if ! download "$url" "$part" || ! download "$url.sha256" "$part.sha256"; then
    rm -f "$part" "$part.sha256"
    die "could not fetch $url and its .sha256; install micromamba, or set MUSTER_MICROMAMBA_URL"
  fi
  want=$(cut -c1-64 "$part.sha256")
  got=$(sha256sum "$part" | cut -c1-64)
  rm "$part.sha256"
  if [[ $got != "$want" ]]; then
    rm "$part"
    die "$url has the checksum $got, but $want was published"
  fi
  chmod +x "$part"
  mv "$part" "$tools/bin/micromamba"
}

# Sets $installer to a program that can create environments.
find_installer() {
  local name
  for name in micromamba mamba conda; do
    installer=$(command -v "$name") && return
  done
  installer=$tools/bin/micromamba
  [[ -x $installer ]] || fetch_micromamba
  export MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$tools/mamba}
}

# What the environment NAME holds. Two of them add to another.
describe_environment() {
  [[ $1 != cuda ]] || sed '/libtorch=/d' "$root/env/build.yml"
  [[ $1 != models ]] || cat "$root/env/python.yml"
  cat "$root/env/$1.yml"
}

# Makes $tools/NAME match env/NAME.yml. The copy of that file marks a finished install.
ensure_environment() {
  local prefix=$tools/$1 log=$tools/install-$1.log packages
  describe_environment "$1" | cmp -s - "$prefix/muster.yml" && return
  [[ $(uname -sm) == "Linux x86_64" ]] || die "the pinned toolchain is for Linux on x86-64"
  # The log marks a folder that an earlier install made, finished or not.
  [[ ! -e $prefix || -e $log ]] ||
    die "$prefix is in the way; set MUSTER_TOOLS_DIR to a folder of Muster's own"
  find_installer
  say "installing env/$1.yml into $prefix"
  mapfile -t packages < <(describe_environment "$1" | sed -n 's/^  - //p')
  rm -rf "$prefix"
  [[ $1 != cuda ]] || export CONDA_OVERRIDE_CUDA=12.9 # So that it installs without a driver too.
  mkdir -p "$tools"
  # The three installers agree on this form, but not on how they read an environment file.
  if ! "$installer" create --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "${packages[@]}" >"$log" 2>&1; then
    tail -n 30 "$log" >&2
    die "could not install env/$1.yml; the whole log is $log"
  fi
  describe_environment "$1" >"$prefix/muster.yml"
}

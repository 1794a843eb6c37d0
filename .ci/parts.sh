# shellcheck shell=bash
# The dependencies of the checks, their versions, and how each is installed.
set -euo pipefail

ci=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/bridle-ci

linter_package=github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0
actionlint_package=actionlint=1.7.12
nginx_package=nginx=1.31.1
mailpit_package=mailpit=1.30.1
ntfy_package=ntfy=2.21.0
ollama_package='ollama=0.24.0=cpu*'
llamacpp_package='llama.cpp=9222=cpu*'
postgres_package=postgresql=18.6
# conda-forge has no MariaDB server. These are Debian's, with the libraries that a minimal system lacks.
mariadb_packages=(mariadb-server-core libaio1 liburing2 libnuma1 libpmem1 libdaxctl1 libndctl6 libkmod2)
model_repo=HuggingFaceTB/SmolLM2-360M-Instruct
model_name=smollm2

exit_with_error() {
  echo "$*" >&2
  exit 1
}

# get_cache_directory NAME prints a directory named NAME plus a hash of standard input,
# so that changed input triggers a new installation.
get_cache_directory() { echo "$cache/$1-$(sha256sum | cut -c1-12)"; }

linter=$(get_cache_directory linter <<<"$linter_package")
actionlint=$(get_cache_directory actionlint <<<"$actionlint_package")
# Ollama crashes if it shares an environment with llama.cpp's build of libggml.
ollama=$(get_cache_directory ollama <<<"$ollama_package")
nginx=$(get_cache_directory nginx <<<"$nginx_package")
mailpit=$(get_cache_directory mailpit <<<"$mailpit_package")
ntfy=$(get_cache_directory ntfy <<<"$ntfy_package")
llamacpp=$(get_cache_directory llamacpp <<<"$llamacpp_package")
postgres=$(get_cache_directory postgres <<<"$postgres_package")
# PostgreSQL does not run as root, and no other user can read root's cache.
((EUID)) || postgres=/var/cache/bridle-ci/${postgres##*/}
mariadb=$(get_cache_directory mariadb <<<"${mariadb_packages[*]}")
mcp=$(get_cache_directory mcp <"$ci/package-lock.json")
oidc=$(get_cache_directory oidc <"$ci/oidc/package-lock.json")
conformance=$(get_cache_directory conformance <"$ci/conformance/package-lock.json")
weights=$(cat "$ci"/model/{SHA256SUMS,convert} | get_cache_directory weights)
models=$(cat - "$ci"/model/* <<<"$model_name" | get_cache_directory models)

# install_once DIR COMMAND... runs COMMAND... DIR unless that has already succeeded.
# It first deletes the files of an interrupted attempt.
install_once() (
  dir=$1
  shift
  mkdir -p "${dir%/*}"
  exec 9>"$dir.lock"
  flock 9
  [[ -e $dir/.installed ]] && exit
  echo "installing $dir" >&2
  rm -rf "$dir"
  "$@" "$dir" >&2 9>&-
  touch "$dir/.installed"
)

install_from_conda() {
  command -v micromamba >/dev/null || exit_with_error "micromamba is needed to install $1"
  micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$2" "$1"
}

install_from_npm() {
  mkdir "$2"
  cp "$1"/package{,-lock}.json "$2"
  (cd "$2" && npm ci --ignore-scripts --no-audit --no-fund)
}

# install_from_debian unpacks MariaDB's packages, and installs nothing in the system.
install_from_debian() {
  mkdir -p "$1"/apt/{lists/partial,cache}
  local apt=(apt-get -qq -o Dir::State::Lists="$1/apt/lists" -o Dir::Cache="$1/apt/cache" -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  (cd "$1/apt" && "${apt[@]}" download "${mariadb_packages[@]}")
  for package in "$1"/apt/*.deb; do dpkg-deb --extract "$package" "$1"; done
  rm -rf "$1/apt"
}

install_databases() {
  install_once "$postgres" install_from_conda "$postgres_package"
  install_once "$mariadb" install_from_debian
}

# The linter has to be built with a Go at least as new as go.mod's.
install_from_go() { GOBIN=$2/bin go install "$1"; }

install_linter() { install_once "$linter" install_from_go "$linter_package"; }

install_actionlint() { install_once "$actionlint" install_from_conda "$actionlint_package"; }

# Chromium needs too many of the system's libraries to be unpacked into the cache.
install_chromium() {
  command -v "${CHROMIUM:-chromium}" >/dev/null && return
  ((EUID == 0)) || exit_with_error "install Chromium, or set CHROMIUM to its path"
  apt-get -qq update
  DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends chromium fonts-dejavu-core >/dev/null
}

# lint_clients checks the scripts that drive third-party clients, in a directory where their imports resolve.
lint_clients() (
  install_once "$mcp" install_from_npm "$ci"
  dir=$(mktemp -d)
  trap 'rm -rf "$dir"' EXIT
  cp "$ci"/../cmd/bridle/e2etest/testdata/clients/* "$dir"
  ln -s "$mcp/node_modules" "$dir"
  cd "$dir" && node_modules/.bin/eslint --max-warnings 0 .
)

# check_bench lints the benchmark, which is a module of its own, and runs it briefly.
check_bench() (
  cd "$ci/../evals/bench"
  GOGC=400 "$linter/bin/golangci-lint" run --allow-parallel-runners
  go test ./toolcalling
  go run . -peers floor -only busy -rounds 1 -time 1s
  npm --prefix peers/aisdk ci --ignore-scripts --no-audit --no-fund
  npm --prefix peers/aisdk run check
)

install_real_dependencies() {
  install_once "$mcp" install_from_npm "$ci"
  install_once "$conformance" install_from_npm "$ci/conformance"
  install_once "$oidc" install_from_npm "$ci/oidc"
  install_once "$nginx" install_from_conda "$nginx_package"
  install_once "$mailpit" install_from_conda "$mailpit_package"
  install_once "$ntfy" install_from_conda "$ntfy_package"
  install_once "$ollama" install_from_conda "$ollama_package"
  install_once "$llamacpp" install_from_conda "$llamacpp_package"
  install_once "$weights" "$ci/model/convert"
  install_once "$models" "$ci/model/register"
}

install_all() {
  install_real_dependencies
  install_databases
  install_actionlint
  install_chromium
}

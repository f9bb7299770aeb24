# shellcheck shell=bash
# shellcheck disable=SC2034  # The variables are for the scripts that source this one.
# Set-up shared by the scripts. Source it.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${TOKENDRAW_VENV:-$root/.venv}
build=${TOKENDRAW_BUILD_DIR:-$root/build}
PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin

# GCC 16 and CMake 4.4 are not among them. Debian's own g++ is for nvcc.
run_packages=(g++ ninja-build pkg-config curl ca-certificates libspdlog-dev libhwy-dev
  libopenblas-dev libpcre2-dev nlohmann-json3-dev libcli11-dev libcpp-httplib-dev
  libopenmpi-dev openmpi-bin)
test_packages=("${run_packages[@]}" libgtest-dev libgmock-dev libbenchmark-dev python3-venv
  python3-dev liblapacke-dev ccache git)

has() { command -v "$1" >/dev/null; }

install_packages() {
  if ! has apt-get; then
    echo "Without apt, install the equivalents of these Debian packages yourself: $*" >&2
    return
  fi
  local package missing=() sudo=()
  for package in "$@"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    if ! has sudo; then
      echo "Run this as root first: apt-get install ${missing[*]}" >&2
      exit 1
    fi
    sudo=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

make_venv() { [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"; }

# install_python_packages REQUIREMENTS_FILE
install_python_packages() {
  make_venv
  "$venv/bin/python" -m pip install --quiet --requirement "$1"
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
  local folder=$1 launcher=
  shift
  if has ccache; then launcher=ccache; fi
  # The variable, unlike -G, gives way to the generator of a folder that was configured by hand.
  CMAKE_GENERATOR=Ninja cmake -S "$root" -B "$folder" --log-level=WARNING \
    -DCMAKE_CXX_COMPILER_LAUNCHER="$launcher" -DCMAKE_CUDA_COMPILER_LAUNCHER="$launcher" \
    -Wno-unused-cli "$@"
}

# compile FOLDER [CMAKE_BUILD_OPTION...]
compile() {
  cmake --build "$@" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

# configure_everything FOLDER [CMAKE_OPTION...]: strictly, and with CUDA if nvcc is there.
configure_everything() {
  local folder=$1 cuda=(-DTOKENDRAW_CUDA=OFF)
  shift
  if has nvcc; then cuda=(-DTOKENDRAW_CUDA=ON -DCMAKE_CUDA_COMPILER="$(command -v nvcc)"); fi
  configure "$folder" "${cuda[@]}" -DTOKENDRAW_WERROR=ON -DTOKENDRAW_TESTS=ON \
    -DTOKENDRAW_EXAMPLES=ON -DTOKENDRAW_BENCHMARKS=ON -DTOKENDRAW_PYTHON=ON \
    -DTOKENDRAW_LM_HEAD=ON -DTOKENDRAW_OPS=ON -DTOKENDRAW_MPI=ON \
    -DPython_EXECUTABLE="$venv/bin/python" -DPython3_EXECUTABLE="$venv/bin/python" "$@"
}

# run_tests FOLDER [CTEST_OPTION...]
run_tests() {
  ctest --test-dir "$@" --output-on-failure --no-tests=error
}

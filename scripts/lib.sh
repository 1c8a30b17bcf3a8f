# shellcheck shell=bash
# Shared by the scripts. Sourcing it moves to the top of the project.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

BUILD_PACKAGES=(gcc libc6-dev meson ninja-build pkgconf libdw-dev libelf-dev libiberty-dev
    libjansson-dev libmicrohttpd-dev libncurses-dev libpfm4-dev libsqlite3-dev libsvm-dev libzstd-dev
    libzydis-dev scdoc valgrind zlib1g-dev)

say() { echo "${0##*/}: $*" >&2; }
die() { say "$@"; exit 1; }

# need_packages PACKAGE...: install those that are missing, saying so.
need_packages() {
    local missing=() as_root=()
    if ! command -v dpkg-query >/dev/null; then
        say "this is not Debian; make sure that you have the equivalents of: $*"
        return
    fi
    mapfile -t missing < <(comm -23 <(printf '%s\n' "$@" | sort -u) <(installed_packages))
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq >&2
    # We need the servers' programs, not their services, so none is started or left enabled.
    local enabled_before new_units
    enabled_before=$(enabled_units)
    quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 \
        apt-get install -qq -y --no-install-recommends "${missing[@]}" </dev/null
    mapfile -t new_units < <(comm -13 <(echo "$enabled_before") <(enabled_units))
    ((${#new_units[@]})) || return 0
    say "disabling the services that came with them: ${new_units[*]}"
    quietly "${as_root[@]}" systemctl disable "${new_units[@]}"
}

# With the names that they provide: what is a package in one release may be part of another in the next.
installed_packages() {
    dpkg-query -W -f '${db:Status-Status} ${Package}, ${Provides}\n' |
        sed -n 's/ *([^)]*)//g; s/^installed //p' | tr -s ', ' '\n' | sort -u
}

enabled_units() {
    [[ ! -d /run/systemd/system ]] ||
        systemctl list-unit-files --state=enabled --no-legend | cut -d ' ' -f 1 | sort
}

# build_in FOLDER [MESON_OPTION...]: configure if need be, and build.
build_in() {
    local folder=$1
    shift
    need_packages "${BUILD_PACKAGES[@]}"
    umask 022 # The agent is loaded by programs that run as other users.
    if [[ ! -e $folder/build.ninja ]]; then
        quietly meson setup "$folder" "$@"
    elif (($#)); then
        quietly meson configure "$folder" "$@"
    fi
    quietly ninja -C "$folder"
}

# build_sanitized: the unit tests and the fuzz targets, under ASan and UBSan.
build_sanitized() {
    CC=clang build_in build/sanitized -Dtests=true -Dfuzzers=true -Db_sanitize=address,undefined -Db_lundef=false --werror
}

# quietly COMMAND...: show its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || { echo "$output" >&2; return 1; }
}

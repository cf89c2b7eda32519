# Sourced by the other scripts: sets $root and $venv, and defines the functions below.
root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
venv=$root/.venv

# Install Moot with the given extras, unless that was done since pyproject.toml last changed.
ensure_environment() {
    local extras=$1
    local stamp="$venv/.installed-$extras"
    if cmp -s "$root/pyproject.toml" "$stamp"; then
        return
    fi
    echo "Setting up $venv" >&2
    if [ ! -x "$venv/bin/pip" ]; then
        "${PYTHON:-$(command -v python3.11 || command -v python3)}" -m venv "$venv" >&2
    fi
    "$venv/bin/pip" install --quiet --disable-pip-version-check --editable "$root${extras:+[$extras]}" >&2 </dev/null
    cp "$root/pyproject.toml" "$stamp"
}

# Run a command with a cleared environment and a temporary home, in a network namespace with only loopback.
run_offline() {
    # The interfaces of a new namespace start down. This is `ip link set lo up`, without needing iproute2.
    local up='import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))'
    home=$(mktemp -d)
    trap 'rm -rf "$home"' EXIT
    env -i HOME="$home" PATH="$PATH" LANG=C.UTF-8 unshare --map-root-user --net \
        sh -c '"$1" -c "$0" && shift && exec "$@"' "$up" "$venv/bin/python" "$@"
}

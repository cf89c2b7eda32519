# Sourced by the other scripts: sets $root and $venv, and defines ensure_environment.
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

# Sourced by the other scripts. `install EXTRAS` puts this checkout into .venv, and activates that.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

install() {
    local python=${PYTHON:-python3}
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "singe needs Python 3.11 or later; name one, as in PYTHON=python3.12 $0" >&2
        exit 1
    fi
    [ -x "$root/.venv/bin/pip" ] || "$python" -m venv "$root/.venv"
    export PATH="$root/.venv/bin:$PATH"
    echo "Installing singe${1:+[$1]} into $root/.venv" >&2
    # In strict mode, mypy and editors see the folders as one package.
    pip install --quiet --editable "$root${1:+[$1]}" --config-settings editable_mode=strict
}

# Sourced by the other scripts. Moves to the repository's root, installs what tests need into
# .tools/ and puts it on PATH.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

fail() {
  echo "error: $1" >&2
  exit 2
}

# need PROGRAM HOW_TO_GET_IT
need() {
  command -v "$1" >/dev/null || fail "$1 is not on PATH: $2"
}

need_debian_packages() {
  PATH="$PATH:/usr/sbin"
  local program package
  while read -r program package; do
    need "$program" "apt-get install $package"
  done <tests/debian/packages.txt
}

# Replaces each folder on PATH that holds one of the named programs by links to all its others.
hide_from_path() {
  local folders index program links
  IFS=: read -ra folders <<<"$PATH"
  for index in "${!folders[@]}"; do
    links="$PWD/.tools/path/$index"
    for program; do
      if [[ -e "${folders[index]}/$program" ]]; then
        rm -rf "$links" && mkdir -p "$links"
        ln -s "${folders[index]}"/* "$links"
        (cd "$links" && rm -f "$@")
        folders[index]=$links
      fi
    done
  done
  PATH=$(IFS=: && echo "${folders[*]}")
}

install_python_packages() {
  # The copy is made last, so an interrupted install is tried again.
  local installed=.tools/venv/requirements.txt
  cmp -s tests/requirements.txt "$installed" && return
  echo "Installing Python packages into .tools/venv" >&2
  python3 -m venv --clear .tools/venv || fail "Python has no venv module: apt-get install python3-venv"
  .tools/venv/bin/pip install --quiet --disable-pip-version-check -r tests/requirements.txt
  cp tests/requirements.txt "$installed"
}

# The link at the root is how tsc and eslint find the packages from the TypeScript target's folder.
install_node_packages() {
  local pinned=tests/adapters/typescript installed=.tools/node/installed.json
  ln -sfn .tools/node/node_modules node_modules
  cmp -s "$pinned/package-lock.json" "$installed" && return
  echo "Installing Node packages into .tools/node" >&2
  mkdir -p .tools/node
  cp "$pinned"/package{,-lock}.json .tools/node
  (cd .tools/node && npm ci --silent --no-audit --no-fund --ignore-scripts) || fail "npm ci failed in .tools/node"
  cp "$pinned/package-lock.json" "$installed"
}

# They are many, so only the scripts and tests that need them call this.
install_extension_packages() {
  local installed=editors/vscode/node_modules/.installed.json
  cmp -s editors/vscode/package-lock.json "$installed" && return
  echo "Installing Node packages into editors/vscode" >&2
  (cd editors/vscode && npm ci --silent --no-audit --no-fund --ignore-scripts) || fail "npm ci failed in editors/vscode"
  cp editors/vscode/package-lock.json "$installed"
}

need cargo "install Rust from https://rustup.rs"
need python3 "install Python 3.11 or later"
python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || fail "python3 is older than 3.11"
need npm "install Node 20 or later"

# The Python runtime is imported from templates/, where a new file would set off a rebuild.
export PYTHONPYCACHEPREFIX="$PWD/.tools/pycache"

install_python_packages
install_node_packages
PATH="$PWD/.tools/venv/bin:$PWD/.tools/node/node_modules/.bin:$PATH"

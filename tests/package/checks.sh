# What the scripts in this folder share. They source it.
set -euo pipefail
cd "$(dirname "$0")/../.."
checkout=$(pwd -P)
toolchain=$(tools/build/install-prefix tools/build/toolchain.lock)
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
source tests/package/expect.sh

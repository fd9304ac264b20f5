# Checks for the scripts in this folder, and the answers of the examples.
collatz_steps="0 1 7 2 5 8"
rnn_last="last 0.922 0.555 0.289 -0.991"  # tests/examples/hosts_test.py works it out.

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect TEXT COMMAND...: the command succeeds and prints TEXT, spacing aside.
expect() {
  local text=$1 printed
  shift
  printed=$("$@" | tr -s ' \n' ' ') || fail "$*"
  [[ $printed == *"$text"* ]] || fail "$* printed '$printed', and not '$text'"
  echo "ok: $*"
}

# Prints what a command says only if it fails.
quietly() {
  local printed
  printed=$("$@" 2>&1) || fail "$*"$'\n'"$printed"
}

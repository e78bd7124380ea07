#!/bin/sh
# Loads lib/, then runs every function named test_* in tests/.
# shellcheck disable=SC1090

# shellcheck disable=SC2317,SC2329
assert_equal() {
  [ "$1" = "$2" ] || { echo "expected '$2', got '$1'"; exit 1; }
}

for file in lib/*.sh tests/test_*.sh; do . "./$file"; done
passed=0 failed=0
names=$(sed -n 's/^\(test_[a-z_]*\)().*/\1/p' tests/test_*.sh)
for name in $names; do
  if ("$name"); then passed=$((passed + 1)); else echo "FAILED $name"; failed=$((failed + 1)); fi
done
echo "$passed passed, $failed failed"
[ "$failed" = 0 ]

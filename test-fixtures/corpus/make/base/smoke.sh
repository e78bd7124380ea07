#!/bin/sh
set -e
./calc | diff expected.txt -
[ "$(sh greet.sh)" = hi ]

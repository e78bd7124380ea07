#!/bin/bash
# Has a released cq write a home with tasks in every state, and packs it with its repository.
# Usage: write-with-repository.sh CQ ARCHIVE. Tests replace the fixed root with their own.
set -euo pipefail
program=$(realpath "$1") archive=$(realpath "$2") agent=$(realpath "$(dirname "$0")/../fake-agent")
root=/tmp/cq-fixture
mkdir "$root"
trap 'rm -rf "$root"' EXIT
mkdir -p "$root"/{bin,user,shop,fake/{calls,steps,gates},cq/config}
cp "$agent" "$root/bin/claude"
cp "$program" "$root/bin/cq"
export HOME=$root/user PATH=$root/bin:/usr/bin:/bin CQ_HOME=$root/cq FAKE_DIR=$root/fake TZ=UTC GIT_CONFIG_NOSYSTEM=1
git config --global user.name 'Test User'
git config --global user.email test@example.com
cd "$root/shop"
git init -q -b main --template=
echo 'A shop' >README.md
echo '[ ! -e broken ] && { [ ! -e x ] || [ ! -e y ]; }' >check.sh
git add -A && git commit -qm 'Open the shop'
cat >"$CQ_HOME/config/cq.toml" <<END
channels = []
[defaults]
writable = ["$FAKE_DIR"]
[schedule]
wake = "off"
awake = "off"
[night]
max_failures = 100
[projects.shop]
path = "$root/shop"
verify = "sh check.sh"
protect = ["guarded"]
max_fixes = 0
END
chmod 600 "$CQ_HOME/config/cq.toml"

# task ID STEP [OPTION...]
task() {
  echo "$2" >"$FAKE_DIR/steps/$1"
  cq add "Task $1" --id "$1" "${@:3}"
}
task landed 'echo landed >README.md'
# shellcheck disable=SC2016
task conflicted 'echo "conflicted $n" >README.md'
task merged 'touch merged'
task undone 'touch undone'
task passed 'touch passed'
task child 'touch child' --after passed
task moved 'touch moved'
task review 'touch guarded'
task left 'touch x'
task right 'touch y'
task failed 'touch failed broken'
task blocked 'touch blocked; give_up "which one?"'
task discarded 'touch discarded'
task retried 'touch retried'
task answer 'finish Forty-two.' --set kind=answer
cq night || true

cq land landed merged
cq retry conflicted && cq run conflicted
cq land undone && git reset -q --hard HEAD~
(cd "$(cq open moved)" && touch broken && git add -A && git commit -qm 'By hand')
cq discard discarded
task canceled 'touch canceled' && cq cancel canceled
task running 'touch half; gate edited'
cq run running &
until [[ -e $FAKE_DIR/gates/edited.reached ]]; do sleep 0.1; done
kill -KILL $!
sleep 1
cq retry retried --note 'Once more'
task queued ''
task draft '' --draft
task weekly '' --set 'cron=0 3 * * 1'
git gc -q
tar -czf "$archive" --owner=0 --group=0 --numeric-owner -C "$root" cq shop

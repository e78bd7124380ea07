# Settings for the shop
REPO="$HOME/../shop"
BASE_BRANCH=main
SETUP_CMD=''
export VERIFY_CMD="cd $REPO && sh check.sh" # quick
MAX_FIXES="${MAX_FIXES:-3}"
MAX_HOURS=6
MAX_BUDGET_USD=2.5
TASK_TIMEOUT=3600
VERIFY_TIMEOUT=10m
PUSH_BRANCH=1
OPEN_PR=false
STAMP="$(touch ran)"
touch ran
COLOUR=blue

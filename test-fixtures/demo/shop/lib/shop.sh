# shellcheck shell=sh

shop_name() {
  echo "The Shop"
}

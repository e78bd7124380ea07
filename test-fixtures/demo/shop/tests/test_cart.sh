# shellcheck shell=sh

test_total() {
  assert_equal "$(total 250 100)" 350
}

test_small_orders_pay_shipping() {
  assert_equal "$(shipping 1000)" 500
}

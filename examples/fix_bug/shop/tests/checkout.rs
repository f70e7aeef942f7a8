use shop::total;

#[test]
fn without_a_coupon_the_customer_pays_prices_and_shipping() {
    assert_eq!(total(&[1000, 500], 0, 300), 1800);
}

#[test]
fn a_coupon_is_applied_once() {
    assert_eq!(total(&[1000, 500], 200, 300), 1600);
}

#[test]
fn a_coupon_does_not_pay_for_shipping() {
    assert_eq!(total(&[100], 200, 300), 300);
}

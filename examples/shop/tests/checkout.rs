#[test]
fn the_customer_pays_prices_and_shipping() {
    assert_eq!(shop::total(&[1000, 500]), 1990);
}

#[test]
fn shipping_is_free_from_fifty_dollars() {
    assert_eq!(shop::total(&[4999]), 5489);
    assert_eq!(shop::total(&[5000]), 5000);
    assert_eq!(shop::total(&[4000, 2000]), 6000);
}

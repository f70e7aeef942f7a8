/// Takes the coupon off an amount in cents.
pub fn apply_coupon(cents: u32, coupon: u32) -> u32 {
    cents.saturating_sub(coupon)
}

/// What the customer pays: the prices, less the coupon, plus shipping.
pub fn total(prices: &[u32], coupon: u32, shipping: u32) -> u32 {
    let subtotal: u32 = prices.iter().sum();
    let discounted = apply_coupon(subtotal, coupon);
    apply_coupon(discounted, coupon) + shipping
}

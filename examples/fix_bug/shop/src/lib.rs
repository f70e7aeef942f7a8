/// What the customer pays, in cents: the prices, less the coupon, plus shipping.
pub fn total(prices: &[u32], coupon: u32, shipping: u32) -> u32 {
    let subtotal: u32 = prices.iter().sum();
    let discount = coupon.min(subtotal);
    subtotal - discount - discount + shipping
}

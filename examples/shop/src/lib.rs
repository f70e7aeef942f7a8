/// What shipping costs, in cents, for goods that cost `subtotal`.
pub fn shipping(subtotal: u32) -> u32 {
    if subtotal == 0 { 0 } else { 490 }
}

/// What the customer pays, in cents.
pub fn total(prices: &[u32]) -> u32 {
    let subtotal = prices.iter().sum();
    subtotal + shipping(subtotal)
}

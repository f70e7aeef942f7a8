//! Reads a remote's address, and its answer to a push.

/// The host in `scheme://user@host:port/path` or `user@host:path`, perhaps with its port. A folder has none.
pub(super) fn host(address: &str) -> Option<&str> {
    let is_helper = |name: &str| {
        !name.is_empty()
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    match address
        .split_once("::")
        .filter(|(helper, _)| is_helper(helper))
    {
        // In `helper::address`, only the helper knows where an address with no host leads.
        Some((helper, address)) => host_in(address).or(Some(helper)),
        None => host_in(address),
    }
}

fn host_in(address: &str) -> Option<&str> {
    let authority = match address.split_once("://") {
        Some((_, rest)) => rest.split('/').next()?,
        None => {
            // Brackets hold an IPv6 address, or a host with its port.
            let (before, _) = address.split_once(':')?;
            let bracketed = address
                .split_once("]:")
                .filter(|_| before.starts_with('[') || before.contains("@["));
            Some(bracketed.map_or(before, |(inside, _)| inside))
                .filter(|authority| !authority.contains('/'))?
        }
    };
    authority
        .rsplit('@')
        .next()?
        .trim_start_matches('[')
        .split(']')
        .next()
        .filter(|host| !host.is_empty())
}

/// The address without a URL's user and password, either of which may be a token.
pub(super) fn without_login(address: &str) -> String {
    let Some((scheme, rest)) = address.split_once("://") else {
        return address.into();
    };
    let authority = rest.split('/').next().unwrap_or(rest);
    format!(
        "{scheme}://{}",
        authority.rfind('@').map_or(rest, |at| &rest[at + 1..])
    )
}

/// How many addresses surely did not take the branch, by what `git push --porcelain` printed.
pub(super) fn refusals(printed: &str) -> usize {
    let summaries = printed
        .lines()
        .filter_map(|line| Some(line.strip_prefix("!\t")?.split_once('\t')?.1));
    summaries
        .filter(|summary| {
            summary.starts_with("[rejected]") || summary.starts_with("[remote rejected]")
        })
        .count()
}

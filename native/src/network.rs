//! This module parses and prints IPv4 and IPv6 networks, and finds the longest matching prefix.

use std::fmt;
use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr};

use crate::document::key::tag;
use crate::error::{Damage, Result};

/// The object that a client gets for a network has an address of each family. The family that the
/// network does not use holds one of these placeholders.
pub const UNUSED_IPV4: &str = "255.255.255.255";
pub const UNUSED_IPV6: &str = "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff";
/// When a network is an `_id`, its key is this tag followed by what [`Network::write_key`] writes.
pub const ID_TAG: [u8; 2] = [tag::STRING, tag::NETWORK];
/// A network takes this many bytes in a row: 16 of address, then the prefix length and the version.
pub const MEMBER_BYTES: usize = 18;

/// Networks are ordered by family, then first address, then prefix length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Network {
    version: u8,
    address: u128,
    prefix: u8,
}

/// Says why some text is not a network.
#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    NoAddress,
    LeadingZero,
    /// The prefix length is not a number from 0 to this maximum.
    Prefix(u8),
    /// Host bits are set, and this network was probably meant.
    HostBits(Network),
}

impl Network {
    /// Returns `None` if the parts make no network. An IPv4-mapped network becomes an IPv4 one.
    pub fn new(version: u8, address: u128, prefix: u8) -> Option<Self> {
        let network = Self { version, address, prefix };
        let fits = version == 6 || (version == 4 && address >> 32 == 0);
        (fits && prefix <= network.bits() && network.widen(prefix) == network)
            .then(|| network.unmapped())
    }

    /// Reads a network, or a bare address as the network that holds only it.
    pub fn parse(text: &str) -> std::result::Result<Self, Unreadable> {
        let (host, length) = text.split_once('/').map_or((text, None), |(h, l)| (h, Some(l)));
        let parsed = if host.contains(':') {
            host.parse().map(|address: Ipv6Addr| (6, address.to_bits(), 128))
        } else {
            host.parse().map(|address: Ipv4Addr| (4, address.to_bits().into(), 32))
        };
        let (version, address, bits) = parsed.map_err(|_| diagnose(host))?;
        let prefix = length.map_or(Some(bits), crate::version::canonical_number);
        let prefix = prefix.filter(|prefix| *prefix <= bits).ok_or(Unreadable::Prefix(bits))?;
        let network = Self { version, address, prefix }.unmapped();
        let meant = network.widen(network.prefix);
        if meant == network { Ok(network) } else { Err(Unreadable::HostBits(meant)) }
    }

    pub fn version(self) -> u8 {
        self.version
    }

    pub fn address(self) -> u128 {
        self.address
    }

    pub fn prefix(self) -> u8 {
        self.prefix
    }

    pub fn bits(self) -> u8 {
        if self.version == 4 { 32 } else { 128 }
    }

    /// Returns the network of this one's last address alone, which sorts last among its subnets.
    pub fn last(self) -> Self {
        Self { address: self.address | self.host_mask(self.prefix), prefix: self.bits(), ..self }
    }

    /// Returns the network of length `prefix` that contains this network's first address.
    pub fn widen(self, prefix: u8) -> Self {
        let prefix = prefix.min(self.bits());
        Self { address: self.address & !self.host_mask(prefix), prefix, ..self }
    }

    pub fn contains(self, other: Self) -> bool {
        self.prefix <= other.prefix && other.widen(self.prefix) == self
    }

    pub fn from_member(member: &[u8; MEMBER_BYTES]) -> Option<Self> {
        let [address @ .., prefix, version] = *member;
        Self::new(version, u128::from_be_bytes(address), prefix)
    }

    pub fn to_member(self) -> [u8; MEMBER_BYTES] {
        let mut member = [0; MEMBER_BYTES];
        member[..16].copy_from_slice(&self.address.to_be_bytes());
        member[16..].copy_from_slice(&[self.prefix, self.version]);
        member
    }

    /// Reads what [`Self::write_key`] wrote, and ignores any bytes that follow.
    pub fn from_key(key: &[u8]) -> Option<Self> {
        let (&version, rest) = key.split_first()?;
        let (address, rest) = rest.split_at_checked(if version == 4 { 4 } else { 16 })?;
        let address = address.iter().fold(0, |sum, &byte| sum << 8 | u128::from(byte));
        Self::new(version, address, *rest.first()?)
    }

    /// Writes bytes that sort as networks do: the version, the address and the prefix length.
    pub fn write_key(self, out: &mut Vec<u8>) {
        out.push(self.version);
        out.extend_from_slice(&self.address.to_be_bytes()[16 - usize::from(self.bits() / 8)..]);
        out.push(self.prefix);
    }

    pub fn id_key(self) -> Vec<u8> {
        let mut key = Vec::with_capacity(ID_TAG.len() + MEMBER_BYTES);
        key.extend_from_slice(&ID_TAG);
        self.write_key(&mut key);
        key
    }

    /// Writes the first address, with IPv6 as in RFC 5952.
    pub fn write_address(self, out: &mut Vec<u8>) {
        if self.version == 6 {
            write!(out, "{}", Ipv6Addr::from_bits(self.address)).expect("a Vec takes any write");
            return;
        }
        for &octet in &self.address.to_be_bytes()[12..] {
            crate::json::write_integer(out, octet);
            out.push(b'.');
        }
        out.pop();
    }

    pub fn write_text(self, out: &mut Vec<u8>) {
        self.write_address(out);
        out.push(b'/');
        crate::json::write_integer(out, self.prefix);
    }

    fn host_mask(self, prefix: u8) -> u128 {
        u128::MAX.checked_shr(u32::from(128 - self.bits() + prefix)).unwrap_or(0)
    }

    fn unmapped(self) -> Self {
        if self.address >> 32 == 0xFFFF && self.prefix >= 96 {
            return Self {
                version: 4,
                address: self.address & 0xFFFF_FFFF,
                prefix: self.prefix - 96,
            };
        }
        self
    }
}

impl fmt::Display for Network {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::with_capacity(44);
        self.write_text(&mut text);
        formatter.write_str(&String::from_utf8_lossy(&text))
    }
}

fn diagnose(host: &str) -> Unreadable {
    let octets = || host.rsplit(':').next().unwrap_or(host).split('.');
    let padded = |octet: &str| {
        octet.len() > 1 && octet.starts_with('0') && octet.bytes().all(|byte| byte.is_ascii_digit())
    };
    if octets().count() == 4 && octets().any(padded) {
        return Unreadable::LeadingZero;
    }
    Unreadable::NoAddress
}

/// Finds the longest stored network that contains `address`, and returns the value stored with it.
///
/// `greatest` returns the last stored network that sorts at or before a bound. If that network
/// contains the address, no longer network can. Otherwise, any network that contains the address
/// starts before the one that was found. It therefore contains both, and its prefix is no longer
/// than the bits that the two share. The search goes on with that shared prefix as its bound. Where
/// networks do not nest, a hit takes only one step.
pub fn longest_prefix<T>(
    address: Network,
    mut greatest: impl FnMut(Network) -> Result<Option<(Network, T)>>,
) -> Result<Option<T>> {
    let mut bound = address;
    while let Some((network, found)) = greatest(bound)? {
        if network > bound {
            return Err(Damage::Record(network.id_key()).into()); // The keys are out of order.
        }
        if network.version != address.version {
            break;
        }
        if network.contains(address) {
            return Ok(Some(found));
        }
        let shared = (network.address ^ address.address).leading_zeros() as u8;
        bound = address.widen(shared - (128 - address.bits()));
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{networks, seeded};

    #[test]
    fn text_is_made_canonical() {
        for (given, canonical) in [
            ("192.0.2.5", "192.0.2.5/32"),
            ("::ffff:192.0.2.0/120", "192.0.2.0/24"),
            ("2001:0DB8:0:0:1:0:0:0/80", "2001:db8:0:0:1::/80"),
            ("::1.2.3.4", "::102:304/128"),
            ("::/0", "::/0"),
        ] {
            assert_eq!(Network::parse(given).unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn a_refusal_says_why() {
        let meant = Network::parse("10.0.0.0/8").unwrap();
        for (given, reason) in [
            ("10.0.0.1/8", Unreadable::HostBits(meant)),
            ("10.0.0.0/08", Unreadable::Prefix(32)),
            ("10.0.0.0/+8", Unreadable::Prefix(32)),
            ("::/129", Unreadable::Prefix(128)),
            ("::ffff:10.00.0.0", Unreadable::LeadingZero),
            ("fe80::1%eth0", Unreadable::NoAddress),
        ] {
            assert_eq!(Network::parse(given), Err(reason), "{given}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_form_is_read_back(network in networks()) {
            prop_assert_eq!(Network::parse(&network.to_string()), Ok(network));
            prop_assert_eq!(Network::from_member(&network.to_member()), Some(network));
            prop_assert_eq!(Network::from_key(&network.id_key()[2..]), Some(network));
        }

        #[test]
        fn keys_sort_as_networks_do(one in networks(), other in networks()) {
            prop_assert_eq!(one.id_key().cmp(&other.id_key()), one.cmp(&other));
        }

        #[test]
        fn any_bytes_are_a_network_or_are_refused(
            version in 3..8u8,
            bytes in vec(prop_oneof![Just(0), any::<u8>()], 0..20),
        ) {
            let key = [&[version], &bytes[..]].concat();
            if let Some(network) = Network::from_key(&key) {
                prop_assert!(key.starts_with(&network.id_key()[2..]));
            }
        }

        #[test]
        fn the_search_finds_the_longest(stored in btree_set(networks(), 0..60), near in networks()) {
            let address = near.last();
            let greatest = |bound| Ok(stored.range(..=bound).next_back().map(|&one| (one, one)));
            let holders = stored.iter().copied().filter(|network| network.contains(address));
            let longest = holders.max_by_key(|network| network.prefix());
            prop_assert_eq!(longest_prefix(address, greatest).unwrap(), longest);
        }

        #[test]
        fn the_search_ends_whatever_it_is_given(given in networks(), near in networks()) {
            let found = longest_prefix(near.last(), |_| Ok(Some((given, ()))));
            prop_assert_eq!(matches!(found, Ok(Some(()))), given.contains(near.last()));
        }
    }
}

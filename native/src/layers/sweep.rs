//! A sweep flattens layers of nested networks into spans that do not overlap.
//!
//! It moves up through the addresses, and keeps for each layer a stack of the networks that hold the
//! current one. A span ends wherever any layer's network begins or ends. So the memory is that of the
//! deepest nesting, however many networks there are.

use std::sync::Arc;

use crate::error::Result;
use crate::network::Network;

pub type Fields = Arc<[u8]>;
/// This gives the next network of the layer with some place, in order.
pub type Pull<'a> = dyn FnMut(usize) -> Result<Option<(Network, Fields)>> + 'a;

/// The addresses of one family from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub version: u8,
    pub first: u128,
    pub last: u128,
}

impl Span {
    pub fn of(network: Network) -> Self {
        Self {
            version: network.version(),
            first: network.address(),
            last: network.last().address(),
        }
    }

    pub fn is_followed_by(self, other: Self) -> bool {
        self.version == other.version && self.last.checked_add(1) == Some(other.first)
    }

    /// Returns the fewest networks that make up the span, less some holes, which must be in order.
    pub fn networks(mut self, holes: &[Self]) -> Vec<Network> {
        let mut networks = vec![];
        for hole in holes {
            if hole.version != self.version || hole.last < self.first || self.last < hole.first {
                continue;
            }
            if self.first < hole.first {
                Self { last: hole.first - 1, ..self }.cut(&mut networks);
            }
            if self.last <= hole.last {
                return networks;
            }
            self.first = hole.last + 1;
        }
        self.cut(&mut networks);
        networks
    }

    fn cut(mut self, networks: &mut Vec<Network>) {
        let bits = if self.version == 4 { 32 } else { 128 };
        loop {
            let fitting = (self.last - self.first).checked_add(1).map_or(128, u128::ilog2);
            let hosts = self.first.trailing_zeros().min(fitting);
            // An IPv4-mapped piece of an IPv6 span would turn into an IPv4 network, so it is left out.
            let network = Network::new(self.version, self.first, (bits - hosts) as u8);
            networks.extend(network.filter(|network| network.version() == self.version));
            let end = self.first | u128::MAX.checked_shr(128 - hosts).unwrap_or(0);
            if end == self.last {
                return;
            }
            self.first = end + 1;
        }
    }
}

#[derive(Default)]
struct Layer {
    /// The innermost network is last.
    open: Vec<(Span, Fields)>,
    next: Option<(Span, Fields)>,
}

pub struct Sweep {
    layers: Vec<Layer>,
    /// This is the span that was given last.
    previous: Option<Span>,
}

impl Sweep {
    pub fn new(layers: usize, pull: &mut Pull) -> Result<Self> {
        let layer = |place| Ok(Layer { open: vec![], next: pulled(pull, place)? });
        Ok(Self { layers: (0..layers).map(layer).collect::<Result<_>>()?, previous: None })
    }

    /// Moves to the next span that some layer holds.
    pub fn advance(&mut self, pull: &mut Pull) -> Result<Option<Span>> {
        let mut start = None;
        if let Some(previous) = self.previous {
            for layer in &mut self.layers {
                layer.open.retain(|(span, _)| span.last > previous.last);
                start = start.or(layer.open.first().map(|_| (previous.version, previous.last + 1)));
            }
        }
        let starts = self.layers.iter().flat_map(|layer| &layer.next);
        let start = start.or_else(|| starts.map(|(span, _)| (span.version, span.first)).min());
        let Some((version, first)) = start else { return Ok(None) };
        let mut last = u128::MAX;
        for (place, layer) in self.layers.iter_mut().enumerate() {
            while let Some(begun) =
                layer.next.take_if(|(it, _)| (it.version, it.first) <= (version, first))
            {
                layer.open.pop_if(|(span, _)| *span == begun.0);
                layer.open.push(begun);
                layer.next = pulled(pull, place)?;
            }
            let before_next = layer
                .next
                .iter()
                .filter(|(it, _)| it.version == version)
                .map(|(it, _)| it.first - 1);
            last =
                before_next.chain(layer.open.last().map(|(it, _)| it.last)).fold(last, u128::min);
        }
        self.previous = Some(Span { version, first, last: last.max(first) });
        Ok(self.previous)
    }

    /// Returns the fields of each layer that holds the current span, from the top.
    pub fn fields(&self) -> impl Iterator<Item = &[u8]> {
        self.layers.iter().filter_map(|layer| Some(&*layer.open.last()?.1))
    }
}

fn pulled(pull: &mut Pull, place: usize) -> Result<Option<(Span, Fields)>> {
    Ok(pull(place)?.map(|(network, fields)| (Span::of(network), fields)))
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{networks, seeded};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn each_address_has_the_longest_of_each_layer(layers in vec(btree_set(networks(), 0..20), 1..4)) {
            let mut rests: Vec<_> = layers.iter().map(|layer| layer.iter()).collect();
            let mut pull = |place: usize| Ok(rests[place].next().map(|it| (*it, it.id_key().into())));
            let (mut sweep, mut flat) = (Sweep::new(layers.len(), &mut pull).unwrap(), vec![]);
            while let Some(span) = sweep.advance(&mut pull).unwrap() {
                let fields: Vec<_> = sweep.fields().map(<[u8]>::to_vec).collect();
                flat.extend(span.networks(&[]).into_iter().map(|network| (network, fields.clone())));
            }
            prop_assert!(flat.windows(2).all(|pair| pair[0].0.last() < pair[1].0));
            let all = layers.iter().flatten().chain(flat.iter().map(|(network, _)| network));
            for address in all.flat_map(|it| [it.widen(128), it.last()]) {
                let longest = layers.iter().filter_map(|layer| layer.iter().rfind(|it| it.contains(address)));
                let found = flat.iter().find(|(network, _)| network.contains(address));
                let expected: Vec<_> = longest.map(|network| network.id_key()).collect();
                prop_assert_eq!(found.map_or(vec![], |(_, fields)| fields.clone()), expected);
            }
        }
    }

    #[test]
    fn a_hole_is_left_out() {
        let span = |text| Span::of(Network::parse(text).unwrap());
        let pieces = span("10.0.0.0/22").networks(&[span("9.0.0.0/8"), span("10.0.1.0/24")]);
        let texts: Vec<_> = pieces.iter().map(Network::to_string).collect();
        assert_eq!(texts, ["10.0.0.0/24", "10.0.2.0/23"]);
    }
}

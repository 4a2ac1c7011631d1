"""Random layers of nested networks, and a plain model of how they merge."""

from ipaddress import ip_network

_ROOTS = ["0.0.0.0/0", "10.0.0.0/22", "255.255.255.0/24", "::/0", "2001:db8::/118", "ffff::/16"]
_SYMBOL = {"type": "symbol", "optional": True}
_FIELDS = {"a": _SYMBOL, "b": _SYMBOL, "n": {"type": "int64", "optional": True}}
#: The ways in which a collection can hold networks: its schema, and the keys of its index.
KINDS = {
    "keyed": ({"key": "net", "fields": {"net": {"type": "cidr"}, **_FIELDS}}, None),
    "descending": ({"fields": {"net": {"type": "cidr"}, **_FIELDS}}, {"net": -1}),
    "typed array": (
        {
            "fields": {
                "net": {"type": "array", "items": {"type": "cidr"}, "max_items": 3},
                **_FIELDS,
            }
        },
        {"net": "cidr"},
    ),
    "documents": (None, {"net": "cidr"}),
}


def random_network(dice):
    root = ip_network(dice.choice(_ROOTS))
    prefix = min(root.prefixlen + dice.choice([0, 1, 2, 2, 3, 3, 4, 10]), root.max_prefixlen)
    return ip_network((root[dice.randrange(root.num_addresses)], prefix), strict=False)


class Layer:
    def __init__(self, client, create, dice, kind):
        schema, keys = KINDS[kind]
        self.path = create(schema)
        self.name = self.path.rpartition("/")[2]
        #: Where records share a network, the one with the highest id has it.
        self.fields, documents = {}, []
        for number in range(dice.randrange(1, 25)):
            has_many = kind in ("typed array", "documents") and dice.random() < 0.5
            networks = [random_network(dice) for _ in range(dice.randrange(4) if has_many else 1)]
            values = {"a": dice.choice("xy"), "b": dice.choice("xy"), "n": dice.choice([1, 2**40])}
            fields = {name: value for name, value in values.items() if dice.random() < 0.5}
            texts = list(map(str, networks))
            own = {"net": texts if has_many or kind == "typed array" else texts[0]}
            documents.append(({} if kind == "keyed" else {"_id": number}) | own | fields)
            self.fields |= dict.fromkeys(networks, fields)
        if kind == "keyed":
            documents = list({document["net"]: document for document in documents}.values())
        assert client.post(f"{self.path}/documents", json=documents).status_code == 201
        assert not keys or client.post(f"{self.path}/indexes", json={"keys": keys}).is_success

    def at(self, address):
        return longest(self.fields, address)


def longest(by_network, address):
    holders = [network for network in by_network if address in network]
    return by_network[max(holders, key=lambda it: it.prefixlen)] if holders else None


def merged(layers, address):
    found = [fields for layer in layers if (fields := layer.at(address)) is not None]
    return {n: v for fields in reversed(found) for n, v in fields.items()} if found else None


def edges(networks):
    """Return the addresses on both sides of each end of some networks."""
    addresses = set()
    for network in networks:
        kind = type(network.network_address)
        for number in (
            int(network[0]) - 1,
            int(network[0]),
            int(network[-1]),
            int(network[-1]) + 1,
        ):
            if 0 <= number < 2**network.max_prefixlen:
                addresses.add(kind(number))
    return sorted(addresses, key=lambda it: (it.version, it))

"""A schema with every type of field, and the values that each field accepts and refuses."""

ONES = "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"
RANGES = {
    "int8": (-128, 127),
    "int16": (-32_768, 32_767),
    "int32": (-(2**31), 2**31 - 1),
    "int64": (-(2**63), 2**63 - 1),
    "uint8": (0, 255),
    "uint16": (0, 65_535),
    "uint32": (0, 2**32 - 1),
}
FIELDS = {
    **{name: {"type": name} for name in RANGES},
    **{name: {"type": name} for name in ("bool", "float64", "symbol", "date", "point", "cidr")},
    "version": {"type": "version"},
    "percent": {"type": "int32", "min": 0, "max": 100},
    "share": {"type": "float64", "min": -0.5, "max": 0.5},
    "string": {"type": "string", "max_bytes": 4},
    "long": {"type": "string", "max_bytes": 300},
    "code": {"type": "string", "max_bytes": 3, "pattern": "^[A-Z]{2}$", "upper": True},
    "tags": {"type": "array", "items": {"type": "symbol"}, "max_items": 3},
    "nets": {"type": "array", "items": {"type": "cidr"}, "max_items": 2},
    "sizes": {"type": "array", "items": {"type": "int16", "min": 0}, "max_items": 300},
    "object": {
        "type": "object",
        "fields": {"a": {"type": "int8"}, "b": {"type": "symbol", "optional": True}},
    },
}
EVERY_TYPE = {"fields": {name: {**field, "optional": True} for name, field in FIELDS.items()}}


def v4(address, bits):
    return {"bitmask": bits, "net_addr": {"ipv4": address, "ipv6": ONES, "version": 4}}


def v6(address, bits):
    return {"bitmask": bits, "net_addr": {"ipv4": "255.255.255.255", "ipv6": address, "version": 6}}


UNCHANGED = {
    **{name: [*bounds, 0] for name, bounds in RANGES.items()},
    "bool": [True, False],
    "float64": [0.1, -0.0, 5e-324, 1.7976931348623157e308],
    "percent": [0, 100],
    "share": [-0.5, 0.5],
    "string": ["", "abcd", "éé", "😀", "a\0", " a "],
    "long": ["x" * 300],
    "symbol": ["", "é" * 200, "a\0b"],
    "date": [{"$date": "2021-06-15T16:08:10.123Z"}, {"$date": {"$numberLong": "-1"}}],
    "point": [{"lat": 90.0, "lon": -180.0}, {"lat": 0.0, "lon": 0.0}],
    "cidr": [v4("0.0.0.0", 0), v4("255.255.255.255", 32), v6("::", 0), v6(ONES, 128)],
    "version": [{"major": 65_535, "minor": 0, "patch": 1}],
    "tags": [[], ["a", "", "a"]],
    "sizes": [[7], list(range(300))],
    "object": [{"a": 0}, {"a": 1, "b": "x"}],
}
ACCEPTED = [
    *((name, value, value) for name, values in UNCHANGED.items() for value in values),
    ("int64", {"$numberLong": "7"}, 7),
    ("float64", 3, 3.0),
    ("code", "us", "US"),
    ("date", "2021-06-15T18:08:10+02:00", {"$date": "2021-06-15T16:08:10Z"}),
    ("date", "2021-06-15t16:08:10.500000z", {"$date": "2021-06-15T16:08:10.500Z"}),
    ("date", "1969-12-31T23:59:59Z", {"$date": {"$numberLong": "-1000"}}),
    ("point", {"type": "Point", "coordinates": [2, 1]}, {"lat": 1.0, "lon": 2.0}),
    ("cidr", "192.0.2.0/24", v4("192.0.2.0", 24)),
    ("cidr", "192.0.2.5", v4("192.0.2.5", 32)),
    ("cidr", "::ffff:192.0.2.7", v4("192.0.2.7", 32)),
    ("cidr", "::ffff:192.0.2.0/120", v4("192.0.2.0", 24)),
    ("cidr", "2001:0DB8:0:0:1:0:0:0/80", v6("2001:db8:0:0:1::", 80)),
    ("cidr", "2001:db8:0:1:1:1:1:1", v6("2001:db8:0:1:1:1:1:1", 128)),
    ("cidr", "::1.2.3.4", v6("::102:304", 128)),
    ("nets", ["10.0.0.0/8", "::1"], [v4("10.0.0.0", 8), v6("::1", 128)]),
    ("version", "1.20.3", {"major": 1, "minor": 20, "patch": 3}),
]
REFUSED = {
    **{name: [RANGES[name][0] - 1, RANGES[name][1] + 1] for name in RANGES if name != "int64"},
    "int64": ["1", 1.5, True, [1], 1e30],
    "bool": [0, 1, "true"],
    "float64": [
        "1.5",
        "NaN",
        True,
        2**53 + 1,
        *({"$numberDouble": n} for n in ("NaN", "Infinity")),
    ],
    "percent": [-1, 101],
    "share": [-0.51, 1],
    "string": ["abcde", "ééa", 1, {"$binary": {"base64": "YQ==", "subType": "00"}}],
    "long": ["x" * 301],
    "code": ["u1", "usa", "ß", "US\n"],
    "symbol": ["x" * 401, "😀" * 101, 1],
    "date": [
        "2021-06-15",
        "2021-06-15T16:08:10",
        "2021-02-30T00:00:00Z",
        0,
        "2021-06-15T16:08:10.0001Z",
    ],
    "point": [
        {"lat": 90.01, "lon": 0},
        {"lat": 0, "lon": -180.01},
        {"lat": "1", "lon": 2},
        {"lat": True, "lon": 2},
        {"lat": {"$numberDouble": "NaN"}, "lon": 2},
        {"lat": 1},
        {"lat": 1, "lon": 2, "height": 3},
        {"type": "Point", "coordinates": [1, 2, 3]},
        [1, 2],
    ],
    "cidr": [
        *(
            "",
            "x",
            "1.2.3",
            "256.0.0.0",
            "192.0.02.0/24",
            "::ffff:01.2.3.4",
            " 1.2.3.4",
            "1.2.3.4\0",
        ),
        *(
            "1.2.3.0/33",
            "1.2.3.0/",
            "1.2.3.0/-1",
            "1.2.3.0/024",
            "::/129",
            "fe80::1%eth0",
            "::1/64",
        ),
        16_909_060,
        v4("::1", 128),
        v4("192.0.2.1", 24),
        v4("192.0.2.0", "24"),
        {**v4("192.0.2.0", 24), "more": 1},
        {"bitmask": 8, "net_addr": {"ipv4": "10.0.0.0", "ipv6": "::1", "version": 4}},
    ],
    "version": ["1.2", "1.2.3.4", "1.2.65536", "1.2.-3", "v1.2.3", 1, {"major": 1, "minor": 2}],
    "tags": ["a", ["a"] * 4, [None], [["a"]], {"0": "a"}],
    "sizes": [[-1], [1.5], [0] * 301],
    "object": [{}, {"a": 1, "c": 2}, {"a": None}, [], "x"],
}

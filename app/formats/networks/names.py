"""The names that files of networks use for their columns, and the fields that those fill."""

#: A *mark* stands where a field's path would. It starts with NUL, as no field's name does.
MARK = "\0"
#: These marks are for the columns that give a row's networks.
NETWORK, START, END = f"{MARK}network", f"{MARK}start", f"{MARK}end"
#: `map` and `columns` give these names to the two ends of a range.
RANGE = {"start_ip": START, "end_ip": END}

#: This lists the names for each field, best first and in their `plain` form.
ALIASES = {
    NETWORK: (
        "cidr",
        "network",
        "prefix",
        "ipprefix",
        "subnet",
        "iprange",
        "ip",
        "ipaddress",
        "route",
    ),
    START: (
        "startip",
        "ipstart",
        "ipfrom",
        "iprangestart",
        "rangestart",
        "firstip",
        "start",
        "from",
    ),
    END: ("endip", "ipend", "ipto", "iprangeend", "rangeend", "lastip", "end", "to"),
    "country_code": ("countrycode", "countryisocode", "alpha2code", "cc", "country"),
    "region": (
        "region",
        "regionname",
        "regioncode",
        "subdivision1name",
        "subdivisions0namesen",
        "subdivision",
        "stateprov",
        "state1",
        "state",
    ),
    "nearest_city": ("nearestcity", "city", "cityname", "citynamesen"),
    "postal_code": ("postalcode", "postal", "postcode", "zipcode", "zip"),
    "position.lat": ("latitude", "lat", "locationlatitude"),
    "position.lon": ("longitude", "lon", "lng", "locationlongitude"),
    "radius": ("accuracyradius", "locationaccuracyradius"),
    "asn": ("asn", "asnumber", "autonomoussystemnumber", "traitsautonomoussystemnumber"),
    "name": (
        "asname",
        "asorganization",
        "asdescription",
        "autonomoussystemorganization",
        "traitsautonomoussystemorganization",
        "as",
    ),
    "label": ("label", "service", "proxytype", "sblid", "status", "comment"),
    "source": ("source", "registry"),
}
#: A header that has one of these is that of a file of networks.
LOCATORS = frozenset((*ALIASES[NETWORK], *ALIASES[START], *ALIASES[END]))


def plain(name: str) -> str:
    """Reduce a column's name to its letters and digits in lower case, for comparison."""
    return "".join(filter(str.isalnum, name)).lower() or name

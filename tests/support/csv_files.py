"""CSV files to import, as users have them.

`SAVINGS` holds one table of parts, saved in many ways. `VENDORS` holds the same two networks in the
layout of each vendor of geo data.
"""

import gzip
import io
import zipfile

PARTS = {
    "key": "sku",
    "fields": {
        "sku": {"type": "string", "max_bytes": 8},
        "price": {"type": "float64"},
        "in_stock": {"type": "bool", "optional": True},
        "maker": {"type": "object", "optional": True, "fields": {"name": {"type": "symbol"}}},
    },
}
CLEAN = "sku,price,in_stock,maker.name\n007,1.5,true,Müller\nb,1200,false,\n"
SEMICOLONS = CLEAN.replace(",", ";").replace("1.5", "1,5")


def zipped(**files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


SAVINGS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 with no bom": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "semicolons": SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "padded": CLEAN.replace(",", " , ").replace("Müller", '"Müller" '),
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "title": "Price list,,,\n\n" + CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped(**{"parts.csv": CLEAN, "README.txt": "Hello", "__MACOSX/._parts.csv": "\0"}),
}
MAPPED = 0xFFFF << 32
BLOCKS = (
    "network,geoname_id,latitude,longitude,is_anycast\n1.0.0.0/24,7,-22.5,17.1,\n1.0.1.0/24,,,,\n"
)
LOCATIONS = (
    "geoname_id,locale_code,country_iso_code,subdivision_1_name,city_name\n"
    "7,en,NA,Khomas,Windhoek\n"
)
VENDORS = {
    "db-ip": "1.0.0.0,1.0.0.255,AF,NA,Khomas,Windhoek,-22.5,17.1\n1.0.1.0,1.0.1.255,ZZ,ZZ,,,0,0\n",
    "ip2location": '"16777216","16777471","NA","Namibia","Khomas","Windhoek","-22.500","17.100"\n'
    '"16777472","16777727","-","-","-","-","0.000000","0.000000"\n',
    "ip2location 6": f'"{MAPPED + 16777216}","{MAPPED + 16777471}",'
    '"NA","Namibia","Khomas","Windhoek","-22.5","17.1"\n'
    f'"{MAPPED + 16777472}","{MAPPED + 16777727}","-","-","-","-","0","0"\n',
    "ipinfo": "start_ip,end_ip,join_key,city,region,country,latitude,longitude\n"
    "1.0.1.0,1.0.1.255,1.0.0.0,,,,,\n"
    "1.0.0.0,1.0.0.255,1.0.0.0,Windhoek,Khomas,NA,-22.5,17.1\n",
    "geolite2": zipped(
        **{
            "G/Blocks-IPv4.csv": BLOCKS,
            "G/Locations-de.csv": LOCATIONS.replace("Windhoek", "Windhuk"),
            "G/Locations-en.csv": LOCATIONS,
        }
    ),
}

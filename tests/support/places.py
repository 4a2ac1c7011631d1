"""The forms in which a document can hold a place, and a filter for the places near one."""

FORMS = {
    "point": lambda lon, lat: {"lat": lat, "lon": lon},
    "geojson": lambda lon, lat: {"type": "Point", "coordinates": [lon, lat]},
    "pair": lambda lon, lat: [lon, lat],
}


def near(lon, lat, **limits):
    limits = {f"${name}Distance": metres for name, metres in limits.items()}
    return {"at": {"$near": {"$geometry": FORMS["geojson"](lon, lat), **limits}}}

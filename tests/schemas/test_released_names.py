"""A Python name that a release documented stays where it was, whatever the docs say later."""

from importlib import import_module


def test_the_documented_names_still_give_the_geo_row():
    geo = import_module("schemas.geo").GEO
    assert import_module("storage.codec.layout").Layout(geo).size == 104

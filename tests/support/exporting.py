"""Exporting a collection, and documents whose types an export must keep."""

TYPES = """{"_id":1,"long":{"$numberLong":"7"},"real":1.0,"nan":{"$numberDouble":"NaN"},"none":null}
{"_id":{"$oid":"507f1f77bcf86cd799439011"},"at":{"$date":"2021-06-15T16:08:10.123Z"},"d":{"$numberDecimal":"1.10"}}
"""


def export(client, collection, **options):
    response = client.get(f"{collection}/export", params=options)
    assert response.status_code == 200, response.text
    return response.text

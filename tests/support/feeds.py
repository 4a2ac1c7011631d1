"""Reading a change feed."""

import json


def events(lines):
    """Yield each event's token and data. A token that comes alone has None."""
    token = data = None
    for line in lines:
        if line.startswith("id: "):
            token = line[4:]
        elif line.startswith("data: "):
            data = json.loads(line[6:])
        elif not line and token:
            yield token, data
            token = data = None


def caught_up(client, collection, after=None):
    """Return the changes after a token, and the last token."""
    options = {"follow": "false", **({"after": after} if after else {})}
    response = client.get(f"{collection}/changes", params=options)
    assert response.status_code == 200, response.text
    found = list(events(response.text.splitlines()))
    return [data for _, data in found if data], found[-1][0]

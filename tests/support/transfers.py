"""The accounts and the ledger of the tests that transfer money while servers fail."""

ACCOUNTS, OPENING = 10, 100
#: Half of the accounts are typed, so that a transfer spans both kinds of collection.
BANKS = ("typed", "plain")
TYPED = {"key": "n", "fields": {"n": {"type": "int32"}, "sum": {"type": "int64", "min": 0}}}
LEDGER = "/v1/collections/ledger"


def move(account, amount):
    return {
        "op": "update",
        "collection": BANKS[account % 2],
        "filter": {"_id": account, "sum": {"$gte": -amount}},
        "update": {"$inc": {"sum": amount}},
        "expect": 1,
    }

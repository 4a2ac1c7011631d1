"""A program in the style of pymongo 3, whose methods pymongo 4 removed. Usage: ledger.py URL"""

import sys

import pymongo
from pymongo.errors import DuplicateKeyError


def main(url):
    assert pymongo.version_tuple[0] == 3
    accounts = pymongo.MongoClient(url).ledger.accounts

    ada = accounts.insert({"name": "Ada", "balance": 10, "flags": 0b0110})
    assert accounts.insert([{"_id": n, "balance": n} for n in range(250)]) == list(range(250))
    try:
        accounts.insert({"_id": ada})
    except DuplicateKeyError:
        pass
    else:
        raise AssertionError("A second document took the same _id.")

    account = accounts.find_one(ada)
    account["city"] = "London"
    assert accounts.save(account) == ada
    assert accounts.save({"_id": "new", "balance": -1}) == "new"
    assert accounts.find_one({"city": "London"}) == account

    for update, field, expected in [
        ({"$set": {"city": "Paris"}}, "city", "Paris"),
        ({"$inc": {"balance": 5}}, "balance", 15),
        ({"$mul": {"balance": 4}}, "balance", 60),
        ({"$push": {"notes": "opened"}}, "notes", ["opened"]),
        ({"$rename": {"city": "town"}}, "town", "Paris"),
        ({"$bit": {"flags": {"and": 0b0011}}}, "flags", 0b0010),
        ({"$bit": {"flags": {"or": 0b1000}}}, "flags", 0b1010),
        ({"$bit": {"flags": {"xor": 0b0011}}}, "flags", 0b1001),
        ({"$div": {"balance": 3}}, "balance", 20.0),
    ]:
        result = accounts.update({"_id": ada}, update)
        assert (result["n"], result["updatedExisting"]) == (1, True), (update, result)
        found = accounts.find_one(ada)[field]
        assert (found, type(found)) == (expected, type(expected)), (update, found)
    assert "city" not in accounts.find_one(ada)

    assert accounts.update({"_id": {"$lt": 5}}, {"$inc": {"balance": 1}}, multi=True)["n"] == 5
    result = accounts.update({"_id": "absent"}, {"$set": {"balance": 0}}, upsert=True)
    assert (result["upserted"], result["updatedExisting"]) == ("absent", False)

    numbered = accounts.find({"_id": {"$gte": 0}}).sort("_id", pymongo.DESCENDING)
    assert numbered.count() == 250
    assert [each["balance"] for each in numbered] == [*range(249, 4, -1), 5, 4, 3, 2, 1]

    assert accounts.remove(ada)["n"] == 1
    assert accounts.find_one(ada) is None
    assert accounts.remove({"_id": {"$gte": 100}})["n"] == 150
    print(accounts.count(), "accounts")


if __name__ == "__main__":
    main(sys.argv[1])

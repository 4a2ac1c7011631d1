"""A program on ODMantic, which prints what it sees. It takes the server's address."""

import asyncio
import json
import sys
from datetime import datetime
from decimal import Decimal

import pymongo
from motor.motor_asyncio import AsyncIOMotorClient
from odmantic import AIOEngine, EmbeddedModel, Field, Index, Model, Reference, SyncEngine, query
from odmantic.exceptions import DocumentNotFoundError, DuplicateKeyError


class Country(Model):
    code: str = Field(primary_field=True)
    name: str = Field(unique=True)


class Census(EmbeddedModel):
    taken: datetime
    people: int


class Town(Model):
    name: str = Field(key_name="n")
    motto: str
    budget: Decimal
    place: list[float]
    counts: list[Census]
    country: Country = Reference()

    model_config = {  # noqa: RUF012 (ODMantic reads it as it is)
        "indexes": lambda: [
            Index(Town.name, query.desc(Town.budget), unique=True),
            pymongo.IndexModel([("motto", "text")]),
            pymongo.IndexModel([("place", "2dsphere")]),
        ]
    }


def town(number, country):
    counts = [Census(taken=datetime(2000 + n, 1, 1), people=number * 100 + n) for n in range(3)]
    motto = "Rivers run" if number % 3 else "The hill stands"
    budget, place = Decimal(number) / 4, [number, 40]
    return Town(
        name=f"t{number}", motto=motto, budget=budget, place=place, counts=counts, country=country
    )


async def main(url):
    engine, seen = AIOEngine(AsyncIOMotorClient(url), "atlas"), {}

    async def names(*conditions, **options):
        return [
            f"{it.name} {it.country.code}" for it in await engine.find(Town, *conditions, **options)
        ]

    for _ in range(2):
        await engine.configure_database([Country, Town], update_existing_indexes=True)
    seen["indexes"] = sorted(await engine.get_collection(Town).index_information())
    countries = [Country(code="pt", name="Portugal"), Country(code="es", name="Spain")]
    towns = await engine.save_all([town(number, countries[number % 2]) for number in range(9)])
    seen["page"] = await names(Town.budget > 0.5, sort=query.desc(Town.name), skip=1, limit=3)
    seen["either"] = await names(
        query.match(Town.name, "[12]$") | (Town.country == "pt"), sort=Town.name
    )
    seen["text"] = await names({"$text": {"$search": "standing"}}, sort=Town.name)
    seen["around"] = await names(
        {"place": {"$geoWithin": {"$centerSphere": [[4, 40], 0.02]}}}, sort=Town.name
    )
    seen["embedded"] = await engine.count(
        Town, {"counts": {"$elemMatch": {"people": {"$gt": 601}}}}
    )
    try:
        await engine.save(Country(code="xx", name="Spain"))
    except DuplicateKeyError as error:
        seen["duplicate"] = error.driver_error.details["keyValue"]
    for commits in (False, True):
        async with engine.transaction() as transaction:
            towns[commits].model_update({"budget": Decimal("9.90")})
            await transaction.save(towns[commits])
            seen[f"outside {commits}"] = await engine.count(Town, Town.budget > 9)
            await (transaction.commit() if commits else transaction.abort())
    seen["rich"] = await names(Town.budget > 9)
    seen["removed"] = await engine.remove(Town, query.in_(Town.name, ["t7", "t8"]))
    try:
        await engine.delete(towns[8])
    except DocumentNotFoundError:
        found = SyncEngine(pymongo.MongoClient(url), "atlas").find_one(Town, Town.name == "t1")
        seen["whole"] = found.model_dump(mode="json", exclude={"id"})
    print(json.dumps(seen))


asyncio.run(main(sys.argv[1]))

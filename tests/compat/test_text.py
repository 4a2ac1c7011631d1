"""Random texts and searches, which must find the same documents with the same scores as in MongoDB."""

import random

import pytest
from pymongo import MongoClient

from tests.support.serving import serving

pytestmark = pytest.mark.compat

#: These keep clear of the stop words that only one side has.
WORDS = {
    "english": "the a and isn't don't will just run runs Running ran cafe Café CAFÉS coffee shop shops "
    "shopper pre-market market it's John's 12 3.5 generously relational skies dying x_y naïve",
    "french": "le la et l'été été étés mangé mangeons manger maison Maisons nationale nationaux",
    "german": "der die und Haus Häuser Straße strasse laufen läuft schön schöner über möglich",
    "spanish": "el los y niño niños nino corriendo correr canción canciones más rápidamente",
    "russian": "и не дом дома Домами бежать бежит ёлка елка красивый красивая мой",
    "turkish": "ve kitap kitaplar Kitabı Işık ışıklar İstanbul istanbul evlerimiz",  # noqa: RUF001
    "none": "the run runs Café cafe it's 中文 文",
}
GLUE = [" "] * 6 + [", ", ". ", "\n", "/", " — ", "? "]
SCORE = {"score": {"$meta": "textScore"}}


@pytest.fixture(scope="module")
def databases(mongodb, tmp_path_factory):
    with (
        serving(tmp_path_factory.mktemp("text"), "--mongo-port", 0, workers=1) as server,
        MongoClient(server.mongo_url) as client,
    ):
        yield mongodb.database, client.compat


def text_of(dice, words, most):
    return "".join(
        dice.choice(words) + dice.choice(GLUE) for _ in range(dice.randrange(most))
    ) + dice.choice(words)


def search_of(dice, words):
    def part():
        phrase = f'"{" ".join(dice.sample(words, dice.randint(1, 2)))}"'
        return "-" * (dice.random() < 0.15) + (
            phrase if dice.random() < 0.15 else dice.choice(words)
        )

    flags = {
        flag: True for flag in ("$caseSensitive", "$diacriticSensitive") if dice.random() < 0.15
    }
    return {"$search": " ".join(part() for _ in range(dice.randint(1, 3))), **flags}


@pytest.mark.parametrize("keys", [["title", "parts.body"], ["$**"]], ids=["fields", "wildcard"])
@pytest.mark.parametrize("language", WORDS)
def test_searches_agree(databases, language, keys):
    dice, words, documents = random.Random(1), WORDS[language].split(), []
    for id in range(60):
        parts = [{"body": text_of(dice, words, 9)} for _ in range(dice.randrange(3))]
        if parts and dice.random() < 0.2:
            parts[0]["language"] = "none"
        title = dice.choice([text_of(dice, words, 2), dice.sample(words, 2), 5])
        documents.append({"_id": id, "title": title, "parts": parts, "other": dice.choice(words)})
    collections = [database[f"text.{language}.{len(keys)}"] for database in databases]
    for each in collections:
        each.insert_many(documents)
        each.create_index(
            [(key, "text") for key in keys], weights={"title": 7}, default_language=language
        )
    found = 0
    for _ in range(100):
        search = search_of(dice, words)
        if language == "turkish":  # In a phrase, MongoDB treats the two capital I's otherwise.
            search["$search"] = search["$search"].replace('"', "")
        mongo, ours = (
            {it["_id"]: it["score"] for it in each.find({"$text": search}, SCORE)}
            for each in collections
        )
        assert ours == pytest.approx(mongo, rel=1e-12), search
        found += bool(mongo)
    assert found > 40

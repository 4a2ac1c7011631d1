from concurrent.futures import ThreadPoolExecutor

import pytest

from schemas.errors import Code, Problem
from storage.budget import Budget
from storage.query.patterns import BadPattern, Pattern

SLOW = "(a|aa)+$"
ENDLESS = "a" * 200 + "!"


@pytest.mark.parametrize(
    ("source", "options", "hits", "misses"),
    [
        (r"^\w\d\s$", "", ["a1 ", "_1\t\n"], ["é1 ", "a٣ ", "a1\xa0"]),
        (r"(*UCP)^\w\d$", "", ["é٣"], ["-1"]),
        (r"\bcaf\b", "", ["café", "a caf"], ["cafe"]),
        (r"a\Z", "", ["a", "a\n"], ["a\n\n"]),
        (r"a\z", "", ["a"], ["a\n"]),
        ("^b$", "m", ["a\nb\nc"], ["ab"]),
        ("^$", "m", ["", "a\n\n"], ["a\n"]),
        ("a.b", "s", ["a\nb"], ["ab"]),
        ("a.b", "u", ["aéb"], ["a\nb"]),
        (r"a b + [ ] \# # note", "x", ["abb #"], ["a b #"]),
        (r"^\Qa.b\E+$", "", ["a.bb"], ["axb"]),
        ("é[a-c]i", "i", ["ÉBI"], ["ébİ"]),
        ("ß", "i", ["ß"], ["ss"]),
        (r"[\Wa]", "i", ["A", "é"], ["k", "s"]),
        ("a(?i)b|c", "", ["aB", "C"], ["Ab"]),
        ("a{e}b{,2}", "", ["a{e}b{,2}"], ["ab"]),
        ("[]a&&[-]", "", ["]", "&", "[", "-"], ["b"]),
        ("[[:^alpha:]]", "", ["é", "1"], ["a"]),
        (r"\x{e9}\101\p{Lu}", "", ["éAÉ"], ["éAé"]),
        (r"(?<n>a|b)\k<n>\1", "", ["bbb"], ["aba"]),
        ("^a++a", "", [], ["aaa"]),
        (r"^(\((?1)*\))$", "", ["(()())"], ["(()"]),
        (r"a{ 1 }\Q{,2}\E", "", ["a{ 1 }{,2}"], ["a{,2}"]),
    ],
)
def test_search(source, options, hits, misses):
    assert list(filter(Pattern(source, options).search, hits + misses)) == hits


@pytest.mark.parametrize(
    ("source", "options", "prefix"),
    [
        (r"^a\.b", "", "a.b"),
        (r"\A\Qa.\E(b|c)", "m", "a."),
        ("^ab?", "", "a"),
        ("^a b #c\n *", "x", "a"),
        ("^1a", "i", "1"),
        ("^a", "m", ""),
        ("^a|b", "", ""),
        ("^a[(]|b", "", ""),
        (r"^ab\Q\E(?#c)*", "", "a"),
        ("a", "", ""),
    ],
)
def test_prefix(source, options, prefix):
    assert Pattern(source, options).prefix == prefix


@pytest.mark.parametrize(
    "source",
    [
        *("(", ")", "[a", "[b-a]", r"[\w-a]", "*", "^*", "a**", "\\", r"\y", r"\2", "\0"),
        *("[:alpha:]", "[[:nope:]]", r"\p{Nope}", r"\x{d800}", "a{2,1}", "a{65536}"),
        "((a{1000}){1000}){1000}",
        pytest.param("(" * 251 + ")" * 251, id="deep"),
        pytest.param("a" * 32_765, id="long"),
    ],
)
def test_refused(source):
    with pytest.raises(BadPattern):
        Pattern(source, "")


@pytest.mark.parametrize("letter", ["a", "[a]", "(?:a)"])
def test_a_long_run_of_text_is_searched_for(letter):
    assert Pattern(letter * 6000 + ".", "").search("a" * 6001)


def test_a_long_list_of_words_is_found_in_a_long_text():
    words = [f"w{number:07}" for number in range(3000)]
    assert Pattern("|".join(words), "").search("lorem ipsum " * 2000 + words[-1])


def test_a_callout_hides_no_branch_from_the_prefix():
    assert Pattern('^a(?C"(")|b', "").prefix == ""


def test_a_slow_search_still_gets_its_answer():
    assert Pattern(SLOW, "").search("a" * 22 + "!a")
    assert not Pattern("a[bc]", "").search("a" * 100_000)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (SLOW, ENDLESS),
        pytest.param(r"a*+[bc]", "a" * 3_000_000, id="slow at no single place"),
        pytest.param("(?R)", "a", id="recursion"),
        pytest.param("(" * 30 + "a" + ")+" * 30 + "$", ENDLESS, id="nested repeats"),
        pytest.param("b" * 20_000 + "|" + SLOW, ENDLESS, id="long"),
        pytest.param("[a-z]*[0-9]" + "x" * 9000, "x" * 1_000_000, id="long, and slow in one item"),
    ],
)
def test_an_endless_search_ends_as_its_budget_says(source, text):
    with Budget(0.02, Code.LIMIT_EXCEEDED), pytest.raises(Problem) as raised:
        Pattern(source, "").search(text)
    assert raised.value.code is Code.LIMIT_EXCEEDED


def test_a_worker_serves_others_during_an_endless_search(start):
    server, path = start(workers=1), "/v1/collections/texts"
    server.client.put(f"{path}/documents/one", json={"text": ENDLESS})
    query = {"filter": {"text": {"$regex": SLOW}}, "timeout_ms": 1000}
    with server.connect() as other, ThreadPoolExecutor(1) as pool:
        search = pool.submit(other.post, f"{path}/find", json=query)
        served = 0
        while not search.done():
            served += server.client.get(f"{path}/documents/one").status_code == 200
    assert (search.result().status_code, search.result().json()["code"]) == (503, "timeout")
    assert served > 20, "a stalled worker answers only before and after"


@pytest.mark.parametrize(
    ("schema", "field", "texts", "source"),
    [
        (None, "_id", ["ab", "ac", "b"], "^a.*c"),
        ("geo", "cidr", ["9.0.0.0/8", "10.0.0.0/8", "10.1.0.0/16"], r"^10\..*6$"),
    ],
)
def test_a_prefix_only_narrows_the_ids_to_test(client, create, schema, field, texts, source):
    path = create(schema)
    client.post(f"{path}/documents", json=[{field: text} for text in texts])
    query = {"filter": {"_id": {"$regex": source}}}
    assert client.post(f"{path}/count", json=query).json() == {"count": 1}
    assert len(client.post(f"{path}/find", json=query).json()["documents"]) == 1

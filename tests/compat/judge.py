"""Puts cases to both sides, and cuts those that differ down to something readable."""

from schemas.extjson import dumps_exact
from tests.compat.tally import Tally

MAX_REPORTS = 5


class Judge:
    def __init__(self, mongodb, lodestore):
        self._mongodb = mongodb
        self._lodestore = lodestore
        self.tally = Tally()

    def reports(self, cases, most=MAX_REPORTS):
        """Try cases until `most` of them have differed, and describe those."""
        reports = []
        for case in cases:
            expected = self._mongodb.answer(case)
            self.tally.add(case, expected)
            if self._lodestore.difference(case, expected):
                reports.append(self._report(case))
                if len(reports) == most:
                    break
        return reports

    def _differs(self, case):
        return self._lodestore.difference(case, self._mongodb.answer(case))

    def _report(self, case):
        """Describe the smallest form of a case that still differs."""
        while smaller := next(filter(self._differs, _smaller_cases(case)), None):
            case = smaller
        expected = self._mongodb.answer(case)
        return describe(case, expected, self._lodestore.difference(case, expected))


def describe(case, expected, difference):
    return (
        f"With {dumps_exact(case.documents).decode()}\n"
        f"  /{case.route} {dumps_exact(case.body).decode()}\n"
        f"  MongoDB   answers {dumps_exact(expected).decode()}\n"
        f"  Lodestore {difference}\n"
    )


def _smaller_cases(case):
    for documents in _smaller(case.documents):
        if documents and all(_id(d) in map(_id, case.documents) for d in documents):
            yield case._replace(documents=documents)
    for name, member in case.body.items():
        for smaller in _smaller(member):
            yield case._replace(body=case.body | {name: smaller})


def _id(document):
    return [document["_id"]] if "_id" in document else []


def _smaller(value):
    """Yield the value with one member left out, at any depth, the shallowest first."""
    if isinstance(value, dict):
        yield from ({n: child for n, child in value.items() if n != name} for name in value)
        for name, child in value.items():
            yield from (value | {name: smaller} for smaller in _smaller(child))
    elif isinstance(value, list):
        yield from (value[:index] + value[index + 1 :] for index in range(len(value)))
        for index, child in enumerate(value):
            yield from (
                [*value[:index], smaller, *value[index + 1 :]] for smaller in _smaller(child)
            )

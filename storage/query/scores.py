"""The *score* of a document that a text search has found. It goes with it, outside its fields."""

from typing import Self

from schemas.errors import Code, Problem
from schemas.values import Document

#: As a sort's direction or as an expression, this stands for the score.
TEXT_SCORE = {"$meta": "textScore"}


class Scored(Document):
    score: float

    def scoring(self, score: float) -> Self:
        self.score = score
        return self


def score_of(document: Document) -> float:
    if type(document) is not Scored:
        raise no_score()
    return document.score


def no_score() -> Problem:
    return Problem(
        Code.BAD_PARAMETER, "Only the documents that $text finds have a textScore."
    ).numbered(40218)

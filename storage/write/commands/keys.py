"""Commands that make and revoke access keys."""

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.keys import MAX_KEYS, StoredKey
from storage.engine.effects import SetKey
from storage.write.commands.target import BaseCommand
from storage.write.outcomes import Result
from storage.write.transaction import WriteTransaction


class AddKey(BaseCommand, tag="AddKey"):
    key: StoredKey

    def execute(self, transaction: WriteTransaction) -> Result:
        name, keys = self.key.name, transaction.catalog.keys
        if name in keys:
            raise Problem(Code.KEY_EXISTS, f"There is a key named {show(name)}; revoke it first.")
        if len(keys) >= MAX_KEYS:
            raise Problem(
                Code.LIMIT_EXCEEDED, f"A server may have {MAX_KEYS} keys, expired ones included."
            )
        transaction.apply(SetKey(name, self.key))
        return Result()


class RevokeKey(BaseCommand, tag="RevokeKey"):
    name: str

    def execute(self, transaction: WriteTransaction) -> Result:
        if self.name not in transaction.catalog.keys:
            raise Problem(Code.KEY_NOT_FOUND, f"There is no key named {show(self.name)}.")
        transaction.apply(SetKey(self.name, None))
        return Result()

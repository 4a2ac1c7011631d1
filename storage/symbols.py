"""A typed collection's symbols: strings that are stored once and referred to by number."""

from storage.codec.checksum import seal
from storage.environment import Transaction, damaged
from storage.tables import SYMBOL_NUMBERS, SYMBOLS

_CACHED = 100_000


class SymbolCache:
    """Outlives transactions, which is safe because a committed symbol never changes."""

    def __init__(self) -> None:
        self.texts: dict[int, str] = {}
        self.numbers: dict[str, int] = {}

    def add(self, number: int, text: str) -> None:
        if len(self.texts) >= _CACHED:
            self.texts.clear()
            self.numbers.clear()
        self.texts[number] = text
        self.numbers[text] = number


class Symbols:
    __slots__ = ("_cache", "_prefix", "_txn")

    def __init__(self, txn: Transaction, prefix: bytes, cache: SymbolCache) -> None:
        self._txn = txn
        self._prefix = prefix
        self._cache = cache

    def text(self, number: int) -> str:
        text = self._cache.texts.get(number)
        if text is None:
            stored = self._txn.get(SYMBOLS, self._prefix + number.to_bytes(4))
            if stored is None:
                raise damaged(f"Symbol {number}")
            self._cache.add(number, text := stored.decode())
        return text

    def number(self, text: str) -> int | None:
        number = self._cache.numbers.get(text)
        if number is None and (
            stored := self._txn.get(SYMBOL_NUMBERS, self._prefix + text.encode())
        ):
            self._cache.add(number := int.from_bytes(stored), text)
        return number

    def add(self, number: int, text: str) -> None:
        self._txn.put(SYMBOLS, self._prefix + number.to_bytes(4), seal(text.encode()))
        self._txn.put(SYMBOL_NUMBERS, self._prefix + text.encode(), seal(number.to_bytes(4)))
        self._cache.add(number, text)

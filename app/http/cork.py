"""One system call for each response.

uvicorn writes a response's head and its body separately, which costs two calls and two packets. Here
they gather until the event loop has run all that is ready, and then every connection's go out in a
row, which also keeps the kernel from evicting the interpreter from the caches between requests.
"""

import asyncio
from typing import ClassVar

#: A write this large goes at once, so that the transport can push back on a stream.
_PROMPT_BYTES = 16_384


class Corked(asyncio.Transport):
    _waiting: ClassVar[list["Corked"]] = []

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._parts: list[bytes] = []

    def is_closing(self) -> bool:
        return self._transport.is_closing()

    def write(self, data: bytes) -> None:  # type: ignore[override]
        if not self._parts:
            if not self._waiting:
                asyncio.get_running_loop().call_soon(self._flush_all)
            self._waiting.append(self)
        self._parts.append(data)
        if len(data) > _PROMPT_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._parts and not self._transport.is_closing():
            self._transport.writelines(self._parts)
        self._parts = []

    @classmethod
    def _flush_all(cls) -> None:
        waiting, cls._waiting = cls._waiting, []
        for corked in waiting:
            corked._flush()

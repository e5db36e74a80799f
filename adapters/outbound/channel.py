"""Messages between a node and its caller process. Those sent in one turn of the event loop travel together."""

import asyncio
import pickle
from collections.abc import AsyncIterator
from contextlib import suppress
from socket import socket
from typing import Any, Self

_LENGTH_BYTES = 8
_BUFFER_BYTES = 1 << 20


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._unsent: list[Any] = []

    @classmethod
    async def over(cls, end: socket) -> Self:
        """One end of a socket pair. Nobody else can write to it, so its pickles are trusted."""
        return cls(*await asyncio.open_connection(sock=end, limit=_BUFFER_BYTES))

    def send(self, message: Any) -> None:
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent.append(message)

    async def batches(self) -> AsyncIterator[list[Any]]:
        """Ends when the other side has gone."""
        with suppress(asyncio.IncompleteReadError, OSError):
            while True:
                length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
                yield pickle.loads(await self._reader.readexactly(length))

    def close(self) -> None:
        self._writer.transport.abort()

    def _flush(self) -> None:
        batch, self._unsent = pickle.dumps(self._unsent), []
        if not self._writer.is_closing():
            self._writer.writelines((len(batch).to_bytes(_LENGTH_BYTES), batch))

"""Checkpoints of any size in a Faust table, whose writes are neither atomic across keys nor checked."""

from typing import Any

import orjson
from xxhash import xxh3_64_hexdigest as digest

from shadowlane.errors import ShadowlaneError
from shadowlane.transport.messages import MAX_BYTES


class Changelog:
    """Pieces go to the slot that the manifest does not name, and then the manifest turns to them."""

    def __init__(self, table: Any) -> None:
        self._table = table

    def version(self, scenario: str) -> bytes | None:
        """Changes with every save."""
        manifest: bytes | None = self._table.get(f"{scenario}/manifest".encode())
        return manifest

    def load(self, scenario: str) -> bytes | None:
        if not (version := self.version(scenario)):
            return None
        manifest = orjson.loads(version)
        keys = (f"{scenario}/{manifest['slot']}/{piece}".encode() for piece in range(manifest["pieces"]))
        data = b"".join(self._table.get(key, b"") for key in keys)
        if digest(data) != manifest["digest"]:
            raise ShadowlaneError(f"the monitor's checkpoint of {scenario} is damaged")
        return data

    async def save(self, scenario: str, partition: int, data: bytes) -> None:
        version = self.version(scenario)
        slot = 1 - orjson.loads(version)["slot"] if version else 0
        pieces = [data[start : start + MAX_BYTES] for start in range(0, len(data), MAX_BYTES)]
        for number, piece in enumerate(pieces):
            await self._write(f"{scenario}/{slot}/{number}", piece, partition)
        manifest = {"slot": slot, "pieces": len(pieces), "digest": digest(data)}
        await self._write(f"{scenario}/manifest", orjson.dumps(manifest), partition)

    async def _write(self, key: str, value: bytes, partition: int) -> None:
        # `table[key] = value` would only log a failed write, so this waits for the broker's acknowledgement.
        await self._table.send_changelog(partition, key.encode(), value)
        self._table.data[key.encode()] = value

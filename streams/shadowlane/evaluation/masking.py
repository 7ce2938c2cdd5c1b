"""Applies a mask to everything in a chunk."""

from collections.abc import Sequence

from shadowlane.contracts.findings import Finding
from shadowlane.evaluation.compare import Difference
from shadowlane.evaluation.mask import MASKED, Mask, Secrets, scrub


class Masking:
    """One batch's. Each method takes a row, and leaves its value as it is when there is no mask."""

    def __init__(self, mask: Mask | None, secrets: Sequence[Secrets]) -> None:
        self._mask, self._secrets = mask, secrets

    def event(self, payload: bytes) -> bytes:
        return self._mask.event(payload) if self._mask else payload

    def text(self, row: int, text: str) -> str:
        return scrub(text, self._secrets[row]) if self._mask else text

    def texts(self, column: list[str]) -> list[str]:
        return list(map(scrub, column, self._secrets)) if self._mask and column else column

    def json(self, row: int, text: bytes) -> bytes:
        return self._mask.json(text.decode(), self._secrets[row]).encode() if self._mask and text else text

    def decisions(self, column: list[str]) -> list[str]:
        return list(map(self._mask.json, column, self._secrets)) if self._mask else column

    def finding(self, row: int, finding: Finding) -> Finding:
        return self._mask.finding(finding, self._secrets[row]) if self._mask else finding

    def differences(self, row: int, found: list[Difference]) -> list[Difference]:
        if not self._mask:
            return found
        return [
            Difference(
                self.text(row, each.field),
                *([MASKED] * 2 if self._mask.has_key(each.field) else [each.agent, each.production]),
            )
            for each in found
        ]

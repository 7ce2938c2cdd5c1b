"""`POST /v1/events/{scenario}`."""

from collections.abc import Mapping
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Request, Response
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from shadowlane.config.service import Config
from shadowlane.mirror.requests import RequestMirror
from shadowlane.runtime.health import Health
from shadowlane.runtime.process import wait_for

MAX_BODY_BYTES = 64 << 20
_LISTED_REJECTIONS = 20
_JSON_LINES = {"requestBody": {"required": True, "content": {"application/x-ndjson": {"schema": {"type": "string"}}}}}


class Rejected(BaseModel):
    line: int
    cause: str
    detail: str


class Receipt(BaseModel):
    read: int = 0
    evaluated: int = 0
    skipped: int = 0
    duplicates: int = 0
    rejected: int = 0
    rejections: list[Rejected] = []
    """The first few. All are in the dead_letters view."""


def events_router(config: Config, health: Health, mirrors: Mapping[str, RequestMirror]) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/events/{scenario}", openapi_extra=_JSON_LINES, responses={400: {"model": Receipt}})
    async def events(
        scenario: str, request: Request, response: Response, traceparent: Annotated[str | None, Header()] = None
    ) -> Receipt:
        """Mirrors JSON Lines, and answers once they are durable. A bad line costs only itself."""
        if scenario not in config.scenarios:
            raise HTTPException(404, f"no such scenario; there are: {', '.join(config.scenarios)}")
        if scenario not in mirrors:
            raise HTTPException(
                409, f"{scenario} reads the topic {config.scenarios[scenario].topic}; send events there"
            )
        body = await _body(request)
        if not (health.started.is_set() or await wait_for(health.started, 30)) or health.stopping.is_set():
            raise HTTPException(503, "; ".join(health.unready()), {"Retry-After": "1"})
        receipt = Receipt()
        async for chunk in mirrors[scenario].mirror(body, traceparent):
            evaluated, skipped, duplicates, rejected = chunk.fates()
            receipt.read += len(chunk.positions)
            receipt.evaluated += evaluated
            receipt.skipped += skipped
            receipt.duplicates += duplicates
            receipt.rejected += rejected
            for letter in chunk.dead_letters[: _LISTED_REJECTIONS - len(receipt.rejections)].to_pylist():
                receipt.rejections.append(Rejected(line=letter["offset"], **letter))
        if receipt.rejected and receipt.rejected == receipt.read:
            response.status_code = 400
        return receipt

    return router


async def _body(request: Request) -> bytes:
    too_large = HTTPException(413, "the body is over the limit of 64 MiB; send it in parts")
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(415, "send the body uncompressed")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for piece in request.stream():
            body += piece
            if len(body) > MAX_BODY_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None
    return bytes(body)

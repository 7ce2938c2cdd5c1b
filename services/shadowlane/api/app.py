"""The FastAPI application."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from shadowlane.api.events import events_router
from shadowlane.config.service import Config
from shadowlane.mirror.requests import RequestMirror
from shadowlane.runtime.health import Health


class Probe(BaseModel):
    ok: bool
    problems: list[str]


def create_app(config: Config, health: Health, mirrors: Mapping[str, RequestMirror] | None) -> FastAPI:
    """With no mirrors it serves only the probes and the metrics."""
    app = FastAPI(title="Shadowlane", version=version("shadowlane"), redoc_url=None)

    def probe(problems: list[str], response: Response) -> Probe:
        response.status_code = 503 if problems else 200
        return Probe(ok=not problems, problems=problems)

    @app.get("/healthz", responses={503: {"model": Probe}})
    async def healthz(response: Response) -> Probe:
        """Fails when a role is stuck, and a restart would help."""
        return probe(health.stuck(), response)

    @app.get("/readyz", responses={503: {"model": Probe}})
    async def readyz(response: Response) -> Probe:
        """Fails while starting, stopping, or waiting for Kafka or the store."""
        return probe(health.unready(), response)

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Prometheus metrics."""
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    if mirrors is not None:
        app.include_router(events_router(config, health, mirrors), dependencies=[Depends(_same_origin)])
    return app


async def _same_origin(request: Request, origin: Annotated[str | None, Header(include_in_schema=False)] = None) -> None:
    # A browser lets any page POST to a loopback port; it does say which page.
    if origin is not None and origin.partition("://")[2] != request.headers.get("host"):
        raise HTTPException(403, "a page from another origin cannot call this API")

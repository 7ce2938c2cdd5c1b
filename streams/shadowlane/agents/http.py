"""An agent behind an HTTP endpoint: one event in each request, or a list of them."""

from typing import Any

import aiohttp
import orjson

from shadowlane.agents.protocol import MAX_ANSWER_BYTES, OVERSIZED_ANSWER, ErrorKind, Failure, Questions, Replies
from shadowlane.agents.slots import Slots
from shadowlane.config.scenario import AgentConfig
from shadowlane.intake.paths import Event

_HEADERS = {"Content-Type": "application/json", "X-Shadowlane": "shadow", "User-Agent": "shadowlane"}
# Shorter than servers keep an idle connection, or reusing one that they just closed would count against the agent.
_KEEPALIVE = 1.0


class HttpAgent:
    def __init__(self, config: AgentConfig, slots: Slots) -> None:
        self._url = str(config.url or config.batch_url)
        self._batch_size = config.batch_size if config.batch_url else 0
        self._slots = slots
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEPALIVE),
            headers={name: value.get_secret_value() for name, value in config.headers.items()} | _HEADERS,
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def ask(self, questions: Questions) -> Replies:
        events, traceparents = questions.events(), questions.traceparents
        if not self._batch_size:
            return Replies(*await self._slots.run(len(events), lambda i: self._post(events[i], traceparents.get(i))))
        groups = [range(len(events))[i : i + self._batch_size] for i in range(0, len(events), self._batch_size)]

        async def call(g: int) -> Any:
            # A request has one parent, so it carries one only when all its events share it.
            parents = {traceparents.get(i) for i in groups[g]}
            return await self._post([events[i] for i in groups[g]], parents.pop() if len(parents) == 1 else None)

        answers: list[Any] = []
        seconds: list[float] = []
        for group, result, took in zip(groups, *await self._slots.run(len(groups), call), strict=True):
            if type(result) is not Failure and (type(result) is not list or len(result) != len(group)):
                result = Failure(ErrorKind.MALFORMED, f"expected a JSON list of {len(group)} answers")
            answers += [result] * len(group) if type(result) is Failure else result
            seconds += [took] * len(group)
        return Replies(answers, seconds)

    def saturated(self) -> bool:
        return self._slots.saturated()

    async def close(self) -> None:
        await self._session.close()

    async def _post(self, body: Event | list[Event], traceparent: str | None) -> Any:
        headers = {"traceparent": traceparent} if traceparent else None
        limit = MAX_ANSWER_BYTES * (4 if self._batch_size else 1)
        text = bytearray()
        try:
            request = self._session.post(self._url, data=orjson.dumps(body), headers=headers, allow_redirects=False)
            async with request as response:
                while len(text) <= limit and (piece := await response.content.readany()):
                    text += piece
        except (aiohttp.ClientError, OSError) as error:
            # Not the error's own text: that may quote the URL, with a token in it.
            return Failure(ErrorKind.UNREACHABLE, getattr(error, "strerror", None) or type(error).__name__)
        if not 200 <= response.status < 300:
            return Failure(ErrorKind.HTTP_STATUS, f"HTTP {response.status}: {text[:200].decode(errors='replace')}")
        if len(text) > limit:
            return OVERSIZED_ANSWER
        try:
            return orjson.loads(text)
        except orjson.JSONDecodeError:
            return Failure(ErrorKind.MALFORMED, f"the answer is not JSON: {text[:200].decode(errors='replace')!r}")

"""Where an entity's real state comes from, and who is told of a violation."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, HttpUrl, model_validator

from shadowlane.config.base import Section, Text, by_key, mistake
from shadowlane.config.names import FieldPath, Headers, TopicName, check_credentials
from shadowlane.config.units import Duration

_DEFAULT_TTL = 10.0


class StateSource(Section):
    """The event, unless `url` or `topic` is given. With both, the service answers for what the topic lacks."""

    field: FieldPath | None = None
    """The path of the state: in the event; or in a service's or a topic's record, where the default is `status`."""
    id: FieldPath | None = None
    """The path of the entity's id: in the event; or in a topic's record, where the default is the message's key."""
    url: HttpUrl | None = None
    headers: Headers = {}
    topic: TopicName | None = None
    """A compacted topic with a JSON record for each change."""
    ttl: Annotated[dict[Text, Duration], BeforeValidator(by_key, json_schema_input_type=str | dict[str, str])] = {}
    """How long a service's answer is kept: one duration, or a map by field with a `default`. The default is 10s."""
    capacity: int = Field(500_000, ge=1, le=100_000_000)
    """The most entities kept in memory; and from a topic, the most KiB."""
    timeout: Duration = Field("2s", validate_default=True)
    lag: Duration = Field("1s", validate_default=True)
    """How long a change may take to reach the topic."""
    confirm: Duration = Field("10s", validate_default=True)
    """How long an executed decision's change may take to show on the topic."""

    @model_validator(mode="after")
    def _somewhere(self) -> Self:
        if not (self.field or self.remote):
            raise ValueError("needs one of field, url or topic")
        if self.id and self.url and not self.topic:
            raise mistake("id", "a service is asked for the id that each action names; leave this out")
        check_credentials("url", self.url, self.headers)
        return self

    @property
    def remote(self) -> bool:
        return bool(self.url or self.topic)

    @property
    def state_field(self) -> str:
        return self.field or "status"

    def ttl_of(self, field: str) -> float:
        return self.ttl.get(field) or self.ttl.get("default", _DEFAULT_TTL)


class Webhook(Section):
    url: HttpUrl
    """Takes JSON by POST. It is tried again until it answers 2xx."""
    headers: Headers = {}

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        check_credentials("url", self.url, self.headers)
        return self

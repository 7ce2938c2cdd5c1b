"""Kafka clusters, and how to be let in."""

import ssl
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, HttpUrl, SecretStr, model_validator

from shadowlane.config.base import LocalPath, Section, Text, mistake
from shadowlane.config.names import Headers, Secret, check_credentials, parse_address
from shadowlane.config.units import Duration


def _parse_brokers(value: Any) -> list[str]:
    brokers = [str(broker).strip() for broker in (value if isinstance(value, list) else str(value).split(","))]
    for broker in brokers:
        parse_address(broker)
    return brokers


class _PromptlyClosed(ssl.SSLObject):
    def unwrap(self) -> None:
        """Says goodbye, and waits for none. A broker may never answer it, and the loop would wait for 30 seconds."""
        with suppress(ssl.SSLWantReadError):
            super().unwrap()


class Tls(Section):
    ca: LocalPath | None = None
    """A PEM file of the authorities to trust. The default is the system's."""
    cert: LocalPath | None = None
    """A PEM file of our own certificate, where the other end asks for one."""
    key: LocalPath | None = None
    key_password: Secret | None = None

    @model_validator(mode="after")
    def _loads(self) -> Self:
        if self.key and not self.cert:
            raise mistake("key", "needs `cert`")
        try:
            self.context  # noqa: B018
        except OSError as error:
            if self.cert and isinstance(error, ssl.SSLError) and error.reason is None:  # all that OpenSSL says of a key
                raise ValueError(
                    "cannot read `cert` and `key`; they must be PEM, and `key_password` must fit"
                ) from None
            raise ValueError(f"cannot load the certificates ({error.strerror}); each must be a PEM file") from None
        return self

    @cached_property
    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca)
        context.sslobject_class = _PromptlyClosed
        if self.cert:  # with no password at all, OpenSSL would ask the terminal for one
            context.load_cert_chain(self.cert, self.key, (self.key_password or SecretStr("")).get_secret_value())
        return context


TlsOrFlag = Annotated[
    Tls | None,
    BeforeValidator(lambda v: {} if v is True else None if v is False else v, json_schema_input_type=Tls | bool),
]


class Sasl(Section):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
    username: Text
    password: Secret


class Registry(Section):
    """A Confluent-style schema registry. A user and a password may be part of its URL."""

    url: HttpUrl = Field(repr=False)
    headers: Headers = {}
    tls: TlsOrFlag = None

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        check_credentials("url", self.url, self.headers)
        return self


class Cluster(Section):
    brokers: Annotated[list[str], BeforeValidator(_parse_brokers, json_schema_input_type=str | list[str])]
    """host:port, or several of them."""
    tls: TlsOrFlag = None
    sasl: Sasl | None = None


class Kafka(Cluster):
    prefix: str = Field("shadowlane", pattern=r"^[A-Za-z0-9_-][A-Za-z0-9._-]{0,99}$")
    """Starts the name of each topic and consumer group of ours."""
    partitions: int = Field(4, ge=1, le=1000)
    """For the topics that we create."""
    session: Duration = Field("10s", validate_default=True)
    """How long the partitions of a worker that died stay unread."""
    source: Cluster | None = None
    """Where production's topics are, if not here. We only read there."""
    schema_registry: Registry | None = None

    @cached_property
    def production(self) -> "Kafka":
        """The same settings, for production's cluster."""
        return self.model_copy(update=dict(self.source or ()))

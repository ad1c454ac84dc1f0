"""The `[kafka]` section of a site's configuration."""

from typing import Annotated

from msgspec import Meta, Struct

Positive = Annotated[int, Meta(ge=1)]
Port = Annotated[int, Meta(ge=1, le=65535)]


class KafkaConfig(Struct, forbid_unknown_fields=True):
    # Existing brokers. Without it the site runs a broker of its own, on loopback.
    bootstrap: Annotated[str, Meta(min_length=1)] | None = None
    port: Port | None = None
    partitions: Positive = 1
    # Without it, the brokers' default.
    replication: Positive | None = None
    retention_hours: Positive = 7 * 24

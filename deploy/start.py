"""The ways to start a site."""

from enum import StrEnum


class Start(StrEnum):
    USUAL = "usual"
    RECOVER = "recover"
    # A recovery that also gives up the records that Kafka no longer has.
    SKIP_GAPS = "skip-gaps"

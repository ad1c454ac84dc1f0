"""Reads and sets the positions of consumer groups."""

from collections.abc import Collection

from ...schemas.errors import Refused
from .kept_admin import KeptAdmin
from .patience import patiently

# The next record to read, by topic and partition.
Offsets = dict[tuple[str, int], int]

_WITH_POSITIONS = ("", "consumer", "streams")


class Groups(KeptAdmin):
    def names(self) -> list[str]:
        with self.connected() as admin:
            # By itself it would leave out a broker that has come back since it connected.
            brokers = admin.describe_cluster()["brokers"]
            running = [each["broker_id"] for each in brokers if not each.get("is_fenced")]
            listed = admin.list_groups(running)
        # Share groups and Connect's workers have no positions to ask for.
        return [each["group_id"] for each in listed if each["protocol_type"] in _WITH_POSITIONS]

    def offsets(self, groups: Collection[str]) -> dict[str, Offsets]:
        with self.connected() as admin:
            found = admin.list_group_offsets(list(groups))
        return {
            group: {tuple(part): at.offset for part, at in places.items() if at.offset >= 0}
            for group, places in found.items()
        }

    def commit(self, group: str, offsets: Offsets) -> None:
        """Waits for a coordinator, which a Kafka that has never had a group must first set up."""
        patiently(lambda: self._commit_once(group, offsets), self.access.patience_seconds)

    def _commit_once(self, group: str, offsets: Offsets) -> None:
        from kafka import errors, structs

        places = {
            structs.TopicPartition(*part): structs.OffsetAndMetadata(offset, "", -1)
            for part, offset in offsets.items()
        }
        with self.connected() as admin:
            try:
                for outcome in admin.alter_group_offsets(group, places).values():
                    if outcome is not errors.NoError:
                        raise outcome
            except (errors.UnknownMemberIdError, errors.RebalanceInProgressError):
                remedy = "stop them, and apply the offsets again"
                message = f"group {group!r} has running consumers; {remedy}"
                raise Refused("group_in_use", message) from None
            except (errors.GroupAuthorizationFailedError, errors.TopicAuthorizationFailedError):
                denial = self.access.not_allowed(f"commit offsets for group {group!r}")
                raise Refused("not_allowed", str(denial)) from None

"""A channel, as a network file describes it."""

from typing import Any

from msgspec import Struct, convert, field

from ..names import check_channel_name
from ..records import Summary
from .commands import ConfigureChannel
from .settings import SettingChanges, Settings, changed


class ChannelPlan(Struct, forbid_unknown_fields=True):
    members: list[str] = []
    # Members too, whether or not `members` lists them.
    stores: list[str] = []
    settings: SettingChanges = field(default_factory=SettingChanges)

    def to_commands(self, channel: str) -> list[dict[str, Any]]:
        roles = dict.fromkeys(self.members) | dict.fromkeys(self.stores, True)
        return [
            {"op": "channel.configure", "channel": channel, "settings": self.settings},
            *(
                {"op": "join", "channel": channel, "peer": peer, "store": store}
                for peer, store in roles.items()
            ),
        ]


def check_configuration(command: ConfigureChannel, current: Summary | None, site: str) -> None:
    """Refuse beforehand what the channel would refuse."""
    check_channel_name(command.channel)
    settings = current.protocols.get("sds", {}).get("settings", {}) if current else {}
    changed(convert(settings, Settings), command.settings, site)

"""The arguments of commands that act on either a peer or a channel."""

import click

from ..schemas.errors import UsageError
from ..schemas.names import channel_key, check_channel_name, check_peer_name, peer_key

PEER = click.argument("peer", required=False)
CHANNEL = click.option("--channel", help="An SDS channel, in place of PEER.")


def target_key(peer: str | None, channel: str | None) -> str:
    if peer is not None and channel is None:
        return peer_key(check_peer_name(peer))
    if channel is not None and peer is None:
        return channel_key(check_channel_name(channel))
    raise UsageError("name either a peer, or a channel with --channel")

"""Which Scuttlebutt feeds a peer replicates."""

import click

from .options import Command, Invocation
from .output import counted

_AUTHOR = click.option("--author", help="Only this feed. Default: the whole link.")


@click.command(cls=Command)
@click.argument("authors", nargs=-1, required=True)
@click.option("--again", is_flag=True, help="Fetch a feed that was erased.")
def follow(run: Invocation, peer: str, authors: tuple[str, ...], again: bool) -> None:
    """Replicate feeds. An author is a peer's name or a feed id."""
    result = run.client.follow(peer, *authors, again=again)
    run.report(result, f"{peer} follows {', '.join(authors)}.")


@click.command(cls=Command)
def unfollow(run: Invocation, peer: str, author: str) -> None:
    """Stop replicating a feed. What the peer holds of it stays."""
    run.report(run.client.unfollow(peer, author), f"{peer} no longer follows {author}.")


@click.command(cls=Command)
@_AUTHOR
def block(run: Invocation, peer: str, target: str, author: str | None) -> None:
    """End the link with TARGET, or with --author only stop exchanging that feed."""
    result = run.client.block(peer, target, author=author)
    run.report(result, f"{peer} blocks {target}{_only_for(author)}.")


@click.command(cls=Command)
@_AUTHOR
def unblock(run: Invocation, peer: str, target: str, author: str | None) -> None:
    """Undo a block."""
    result = run.client.unblock(peer, target, author=author)
    run.report(result, f"{peer} no longer blocks {target}{_only_for(author)}.")


@click.command(cls=Command)
def erase(run: Invocation, peer: str, author: str) -> None:
    """Delete the peer's copy of a feed, and do not fetch it again."""
    result = run.client.erase(peer, author)
    run.report(result, f"Erased {counted(result['erased'], 'message')} from {peer}.")


def _only_for(author: str | None) -> str:
    return f" for the feed of {author}" if author else ""


COMMANDS = (follow, unfollow, block, unblock, erase)

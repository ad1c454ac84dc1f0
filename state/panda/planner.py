"""Decides which sessions a peer should have with another, and starts or ends them."""

from ...schemas.panda.messages import RECONCILE
from .remote import MAX_SESSIONS, Remote
from .saved import SessionState


def shared_schemas(remote: Remote) -> list[int]:
    theirs, schemas = remote.announcement() or (), remote.replica.state.schemas
    return [number for number in remote.replica.interest() if schemas[number].id in theirs]


def plan_sessions(remote: Remote) -> None:
    state, now = remote.state, remote.replica.context.now
    interest = set(remote.replica.interest())
    for session in list(state.sessions):
        if not interest.issuperset(session.schemas) or _is_spent(remote, session):
            remote.end(session)
    missing = _uncovered(remote)
    if not missing or (state.retry_at is not None and state.retry_at <= now):
        state.retry_at = None
    # One request at a time keeps crossing requests simple.
    asking = any(session.phase == "requested" for session in state.sessions)
    if not missing or asking or state.retry_at is not None:
        return
    if len(state.sessions) >= MAX_SESSIONS // 2:
        # Schemas that were announced one by one are gathered into one session.
        for session in [each for each in state.sessions if each.phase == "live"]:
            remote.end(session)
    if len(state.sessions) < MAX_SESSIONS // 2:
        remote.request(_uncovered(remote))


def _uncovered(remote: Remote) -> list[int]:
    covered = {schema for session in remote.state.sessions for schema in session.schemas}
    return [schema for schema in shared_schemas(remote) if schema not in covered]


def _is_spent(remote: Remote, session: SessionState) -> bool:
    """Whether a live session must make way: for a setting, an audit, or one that overlaps it."""
    if session.phase != "live":
        return False
    if not remote.replica.state.settings.live:
        return True
    if remote.state.audit and session.mode == RECONCILE:
        return True
    yields = remote.replica.context.address < remote.address
    return session.initiator and any(
        other is not session
        and other.phase == "live"
        and (yields or other.initiator)
        and not set(session.schemas).isdisjoint(other.schemas)
        for other in remote.state.sessions
    )

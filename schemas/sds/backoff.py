"""The arithmetic of SDS-R: who asks for a message first, and who answers."""

from hashlib import sha256

PARTICIPANTS_PER_GROUP = 128


def hash_of(text: str) -> int:
    return int.from_bytes(sha256(text.encode()).digest()[:8])


def request_delay(participant: str, message_id: str, t_min: int, t_max: int) -> int:
    return hash_of(participant + message_id) % (t_max - t_min) + t_min


def response_delay(participant: str, author: str, message_id: str, t_max: int) -> int:
    return (hash_of(participant) ^ hash_of(author)) * hash_of(message_id) % t_max


def response_group(participant: str, message_id: str, groups: int) -> int:
    return hash_of(participant + message_id) % groups if groups > 1 else 0


def group_count(participants: int) -> int:
    return participants // PARTICIPANTS_PER_GROUP + 1

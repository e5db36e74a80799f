"""`Idempotency-Key`. The reply is stored in the same commit as the command, and kept for a day."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel

from timekept.application.store.records import StoredReply
from timekept.application.store.transaction import Transaction
from timekept.domain.errors import Invalid, Refusal

R = TypeVar("R", bound=BaseModel)


class AlreadyDone(Refusal):
    """Carries the first reply."""

    def __init__(self, body: str) -> None:
        super().__init__("already_done", "This request has been carried out before.")
        self.body = body


@dataclass(frozen=True)
class Idempotency:
    id: str  # Stands for the caller and the key.
    request: str  # Stands for the path and the body.

    def once(self, work: Callable[[Transaction], R], tx: Transaction) -> R:
        replies, vault = tx.storage.replies, tx.storage.vault
        if first := replies.get(id=self.id):
            if first.request != self.request:
                raise Invalid(
                    "Idempotency-Key", "was already used for another request", "idempotency_key_reused"
                )
            raise AlreadyDone(vault.decrypt_text(first.ciphertext))
        return self.remember(work(tx), tx)

    def remember(self, result: R, tx: Transaction) -> R:
        storage, shown_once = tx.storage, dict.fromkeys(getattr(result, "SHOWN_ONCE", ()))
        reply = storage.vault.encrypt_text(result.model_copy(update=shown_once).model_dump_json())
        storage.replies.add(StoredReply(self.id, self.request, reply, tx.now), on_conflict="replace")
        return result

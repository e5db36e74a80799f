"""`Idempotency-Key`. The reply is stored in the same commit as the command, and kept for a day."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel

from timekept.adapters.store.schema import REPLIES
from timekept.adapters.store.transaction import Transaction
from timekept.adapters.store.vault import Vault
from timekept.domain.errors import Invalid, Refusal

R = TypeVar("R", bound=BaseModel)


class AlreadyDone(Refusal):
    """Carries the first reply."""

    def __init__(self, body: bytes) -> None:
        super().__init__("already_done", "This request has been carried out before.")
        self.body = body


@dataclass(frozen=True)
class Idempotency:
    id: str  # Stands for the caller and the key.
    request: str  # Stands for the path and the body.

    def once(self, transaction: Transaction, vault: Vault, work: Callable[[Transaction], R]) -> R:
        for request, reply in transaction.sql.all(
            "SELECT request, ciphertext FROM replies WHERE id = ?", (self.id,)
        ):
            if request != self.request:
                raise Invalid(
                    "Idempotency-Key", "was already used for another request", "idempotency_key_reused"
                )
            raise AlreadyDone(vault.decrypt(reply))
        result = work(transaction)
        shown_once = dict.fromkeys(getattr(result, "SHOWN_ONCE", ()))
        reply = vault.encrypt(result.model_copy(update=shown_once).model_dump_json().encode())
        REPLIES.insert(transaction.sql, [(self.id, self.request, reply, transaction.now.timestamp())])
        return result

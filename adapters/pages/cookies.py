"""The cookies of one request, and the notice that one of them carries to the next page."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fastapi import Response

from timekept.application.errors import Unreadable
from timekept.application.use_cases.access import Service

Cookie = Literal["session", "visitor", "notice"]
_NOTICE_SECONDS, _MAX_NOTICE = 30, 600


class Notice(NamedTuple):
    text: str
    tone: str


@dataclass(frozen=True)
class Cookies:
    service: Service
    sent: Mapping[str, str]

    def __getitem__(self, name: Cookie) -> str:
        return self.sent.get(self._full_name(name), "")

    def set(self, response: Response, name: Cookie, value: str, seconds: int | None) -> None:
        response.set_cookie(
            self._full_name(name), value, seconds, secure=self._is_secure, httponly=True, samesite="lax"
        )

    def clear(self, response: Response, name: Cookie) -> None:
        self.set(response, name, "", 0)

    def notice(self) -> Notice | None:
        with suppress(Unreadable, ValueError):
            label, tone, text = self.service.vault.decrypt_text(self["notice"]).split(" ", 2)
            if label == "notice":  # Nothing else that the vault encrypted may be shown this way.
                return Notice(text, tone)
        return None

    def leave_notice(self, response: Response, notice: Notice) -> None:
        sealed = self.service.vault.encrypt_text(f"notice {notice.tone} {notice.text[:_MAX_NOTICE]}")
        self.set(response, "notice", sealed, _NOTICE_SECONDS)

    @property
    def _is_secure(self) -> bool:
        return self.service.public_url.startswith("https://")

    def _full_name(self, name: Cookie) -> str:
        # Browsers share cookies between the ports of a host, so each store names its own.
        return f"{'__Host-' * self._is_secure}timekept-{name}-{self.service.app.storage.id[:8]}"

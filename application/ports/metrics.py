"""What the service tells its operators."""

from typing import Any, Protocol

from timekept.domain.run.answers import Answer
from timekept.domain.run.run import Run


class Metrics(Protocol):
    def on_call(self, run: Run, via: str, attempt: int, late_seconds: float) -> None: ...

    def on_answer(self, run: Run, attempt: int, answer: Answer) -> None: ...

    def render(self, status: Any) -> bytes: ...

"""The ways in which a command is turned down. Adapters translate them in one place each."""


class Refusal(Exception):
    """The state of things does not allow the command. `code` is stable; the message is for people."""

    def __init__(self, code: str, message: str, **details: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.details = details


class NotFound(Refusal):
    def __init__(self, kind: str, name: str) -> None:
        super().__init__("not_found", f"There is no {kind} {name[:100]!r}.")


class Invalid(Refusal):
    """The input is wrong whatever the state of things."""

    def __init__(self, field: str, problem: str, code: str = "invalid_input") -> None:
        super().__init__(code, f"{field}: {problem}")
        self.field = field
        self.problem = problem


class Forbidden(Refusal):
    def __init__(self, message: str) -> None:
        super().__init__("forbidden", message)

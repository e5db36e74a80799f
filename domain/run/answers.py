"""What agents say about jobs, whatever the protocol. Their free text arrives encrypted."""

from typing import Literal, NamedTuple

from timekept.domain.grading.grading import Graded


class StatusUpdate(NamedTuple):
    status: str | None = None
    job_id: str | None = None
    verdicts: tuple[Graded, ...] = ()
    message: str | None = None

    def ending(self, *, stopped_is_final: bool) -> Literal["completed", "failed", "cancelled"] | None:
        match self.status:
            case "completed" | "failed" | "cancelled":
                return self.status
            case "stopped" if stopped_is_final:  # It is also a job's state before it begins.
                return "cancelled"
        return None

    @property
    def says_running(self) -> bool:
        return self.status not in (None, "completed", "failed", "cancelled", "stopped")


class Failure(NamedTuple):
    """A call that failed, or that the agent declined."""

    reason: str
    reached_handler: Literal["no", "maybe", "yes"]
    retry: Literal["yes", "a_few_times", "no"]
    message: str | None = None
    update: StatusUpdate | None = None  # What an agent that declined the call said of the job all the same.


Answer = StatusUpdate | Failure
NO_ANSWER = Failure("no_answer", "maybe", "yes")


def update_in(answer: Answer | None) -> StatusUpdate | None:
    return answer.update if isinstance(answer, Failure) else answer

"""What agents tell us about jobs, with the wire format taken off. Their free text arrives encrypted."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from timekept.domain.run import Feed, Grade

Reach = Literal["no", "maybe", "yes"]


class Graded(NamedTuple):
    scenario: str
    verdict: Grade
    detail: str | None = None


class News(NamedTuple):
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
    reached_handler: Reach
    retry: Literal["yes", "a_few_times", "no"]
    message: str | None = None
    news: News | None = None  # What an agent that declined the call said of the job all the same.


Answer = News | Failure


def news_in(answer: Answer | None) -> News | None:
    return answer.news if isinstance(answer, Failure) else answer


@dataclass(slots=True)
class Attempts:
    """The calls made to start one run, the present one included."""

    count: int
    errors: int  # Failures of the kind that is retried only a few times.
    first_at: datetime
    last_at: datetime
    job_may_exist: bool  # Through an earlier call.
    via: Feed


class Examination(NamedTuple):
    """One round of asking an agent about a job: sync, then perhaps stop, then perhaps sync again."""

    synced: Answer | None = None
    stopped: Answer | None = None
    synced_again: Answer | None = None
    past_deadline: bool = False
    before_the_end: bool = False  # The run was open when we asked, so this is not a report's last sync.
    stop_number: int | None = None  # Which of the run's requests for a stop it met. None at a timeout.
    stop_owed: bool = False  # The agent was too busy for the timeout's stop, which is to follow.

    @property
    def heard(self) -> list[News]:
        return [news for each in (self.synced, self.stopped, self.synced_again) if (news := news_in(each))]

"""A virtual loop on which a node's database work takes a seeded time, so that nodes and loops race."""

from contextvars import ContextVar

from tests.support.virtual_time import VirtualLoop

PROCESS = ContextVar("process", default=None)


def lag(chance):
    """Mostly short, and now and then long enough for much else to happen."""
    draw = chance.random()
    return 0 if draw < 0.5 else chance.uniform(0, 0.25 if draw > 0.97 else 0.005)


class RacingLoop(VirtualLoop):
    def run_in_executor(self, executor, func, *args):
        process = PROCESS.get()
        if process is None:
            return super().run_in_executor(executor, func, *args)
        done = self.create_future()

        def when_awake(step, *args):
            if process.frozen_until > self.time() + 1e-6:
                self.call_at(process.frozen_until, when_awake, step, *args)
            else:
                step(*args)

        def soon(step, *args):
            if seconds := lag(process.chance):
                self.call_later(seconds, when_awake, step, *args)
            else:
                self.call_soon(when_awake, step, *args)

        def work():
            try:
                soon(hand_over, done.set_result, func(*args))
            except Exception as error:
                soon(hand_over, done.set_exception, error)

        def hand_over(settle, outcome):
            if not done.cancelled():
                settle(outcome)

        soon(work)
        return done

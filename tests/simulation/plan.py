"""What a seed stands for: the shape of the deployment, and how hard it is tried."""

from dataclasses import dataclass
from random import Random


@dataclass(frozen=True)
class Plan:
    seed: int
    nodes: int
    has_bus: bool
    has_faults: bool
    seconds: float = 60  # Of commands and faults. Settling comes on top.
    workspaces: int = 2
    schedules: int = 5  # That each workspace begins with.
    crowd: int = 0  # Further schedules, which fall due together.
    restores: bool = False  # Whether it ends by going back to a backup.
    crash_at: int | None = None  # The number of the commit or call at which a node dies.

    @classmethod
    def of(cls, seed, **changes):
        """The periods share no factor, so consecutive seeds go through every combination."""
        shape = {"nodes": 1 + seed % 3, "has_bus": seed % 4 != 0, "has_faults": seed % 5 != 0}
        shape["restores"] = seed % 7 in (1, 4) and not changes.get("crowd")
        return cls(seed, **shape | changes)

    def leaning(self, purpose, weights):
        """Each seed does much of a few things and none of others, which reaches further than an even mix."""
        chance = self.chance(f"leaning {purpose}")
        leaning = [weight * chance.choice([0.01, 1, 1, 5]) for weight in weights]
        if chance.random() < 0.6:
            leaning[chance.randrange(len(leaning))] = sum(leaning) * (3 if purpose == "faults" else 0.4)
        return leaning

    def chance(self, purpose):
        """A source of its own for each purpose, so that a change to one part leaves the others' draws alone."""
        return Random(f"{self.seed} {purpose}")

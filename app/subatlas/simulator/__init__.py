"""Seeded synthetic Reddit dumps with known analogy answers, for the demo, tests and benchmarks."""

from subatlas.simulator.dump import write_dump
from subatlas.simulator.world import list_team_analogies

__all__ = ["list_team_analogies", "write_dump"]

"""What it takes to write a hider of your own. docs/hiders.md says how."""

from attrveil.core.records import State
from attrveil.hiders.base import Candidate, Family, Hider, Task, Trained
from attrveil.hiders.registry import register_hider
from attrveil.stages.release import Release
from attrveil.stages.release import register as register_release

__all__ = [
    "Candidate",
    "Family",
    "Hider",
    "Release",
    "State",
    "Task",
    "Trained",
    "register_hider",
    "register_release",
]

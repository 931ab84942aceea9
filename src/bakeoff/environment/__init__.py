"""Giving a task a workspace, with its toolchains and dependencies, and freezing what it becomes."""

from bakeoff.environment.bench import Bench
from bakeoff.environment.scratch import prune_scratch
from bakeoff.environment.solution import solve
from bakeoff.environment.whole import ImageBench, prune_images
from bakeoff.environment.workbench import Workbench
from bakeoff.environment.workshop import Workshop

__all__ = ["Bench", "ImageBench", "Workbench", "Workshop", "prune_images", "prune_scratch", "solve"]

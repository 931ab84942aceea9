"""Tasks in which the agent has a whole container to itself, and the candidate is an image."""

from bakeoff.environment.whole.bench import ImageBench
from bakeoff.environment.whole.start import Starts, check_container
from bakeoff.environment.whole.tags import prune_images

__all__ = ["ImageBench", "Starts", "check_container", "prune_images"]

"""The same trials on the nodes of a Ray cluster. Ray itself is imported only to connect."""

from bakeoff.engine.cluster.executor import Cluster

__all__ = ["Cluster"]

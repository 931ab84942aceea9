"""Registries of the parts that other packages can add through entry points."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Generic, TypeVar

from bakeoff.core.errors import BakeoffError, UsageError, did_you_mean

T = TypeVar("T")


class Registry(Generic[T]):
    """Finds one kind of part by name: Bakeoff's own, and those of an entry point group.

    Nothing is imported until it is asked for. A plug-in cannot replace one of Bakeoff's own.
    """

    def __init__(
        self, group: str, noun: str, own: Mapping[str, str], reserved: Collection[str] = ()
    ) -> None:
        """`own` maps names to "module:attribute", as entry points do. `noun` is for messages.

        A `reserved` name has a meaning already, so a plug-in that takes it is ignored.
        """
        self.group, self._noun, self._own, self._reserved = group, noun, own, reserved
        self._versions: dict[str, str | None] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._own or name in self._installed

    def names(self) -> list[str]:
        """Return Bakeoff's own names in their order, and then the plug-ins' names."""
        return [*self._own, *self.plugins()]

    def plugins(self) -> list[str]:
        """Return the names of the installed plug-ins, without importing them."""
        return sorted(self._installed)

    def is_plugin(self, name: str) -> bool:
        return name not in self._own and name in self._installed

    def version(self, name: str) -> str | None:
        """Return the version of the package that adds a plug-in, or None if it is no plug-in."""
        return self._versions.get(name) if self.is_plugin(name) else None

    def load(self, name: str) -> T:
        """Import a part. Raise `UsageError` for an unknown name or a plug-in that is broken."""
        from pkgutil import resolve_name  # `bakeoff --help` loads nothing, and need not import it

        if name in self._own:
            own: T = resolve_name(self._own[name])
            return own
        if name not in self._installed:
            guess = did_you_mean(name, self.names())
            hint = f"{guess} (if it is a plug-in, install its package beside Bakeoff)"
            raise UsageError(f'unknown {self._noun} "{name}"', hint)
        target, *others = self._installed[name]
        if others:
            packages = " and ".join(self._installed[name].values())
            raise UsageError(f'{packages} each add the {self._noun} "{name}"', "uninstall one")
        with self.blame(name):
            plugin: T = resolve_name(target)
        return plugin

    @contextmanager
    def blame(self, name: str, action: str = "load") -> Iterator[None]:
        """Turn what a plug-in's code raises into a `UsageError` that names its package.

        A `BakeoffError` passes unchanged, because it was written for the user.
        """
        try:
            yield
        except (Exception, SystemExit) as error:
            if isinstance(error, BakeoffError) or not self.is_plugin(name):
                raise
            package = " and ".join(self._installed[name].values())
            raise UsageError(
                f'cannot {action} the {self._noun} "{name}" from {package}: '
                f"{type(error).__name__}: {error}",
                f"fix or uninstall {package}",
            ) from error

    @cached_property
    def _installed(self) -> dict[str, dict[str, str]]:
        """For each plug-in's name, its "module:attribute" targets and their packages."""
        from importlib.metadata import entry_points  # slow to import, and often not needed

        targets: dict[str, dict[str, str]] = {}
        for entry in entry_points(group=self.group):
            if entry.name not in self._own and entry.name not in self._reserved:
                target = "".join(entry.value.partition("[")[0].split())  # without any extras
                package = entry.dist.name if entry.dist else target
                targets.setdefault(entry.name, {})[target] = package
                self._versions[entry.name] = entry.dist.version if entry.dist else None
        return targets

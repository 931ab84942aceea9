"""Undoes a candidate's changes to the test settings in a `pom.xml`."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

_Place = tuple[tuple[str, str], ...]
"""The way from the root to an element: each element's tag, and its `id` or `artifactId`."""

_TEST_SETTING = re.compile(
    r"/properties/(skip(Tests|ITs|Exec|AfterFailureCount)?|(it\.)?test|groups|excludedGroups"
    r"|testFailureIgnore|failIfNo\w+|jvm|(maven\.test|surefire|failsafe)\.(?!.*version$).*)$"
    r"|/plugin:maven-(surefire|failsafe)-plugin/(configuration|executions)$"
    r"|/plugin:maven-compiler-plugin/.*configuration/(skip|testExcludes|testIncludes)$"
    r"|/build/(testSourceDirectory|testOutputDirectory|directory)$"
)
_PROPERTY = re.compile(r"\$\{([^}]+)\}")


def restore_pom(before: str, after: str) -> str:
    """Put back the settings that choose and skip tests, and keep all other edits."""
    if not after:
        return after
    old, new = _parse(before or "<project/>"), _parse(after)
    # Settings often take their values from properties with names of the project's own.
    used = set(_PROPERTY.findall("".join(text for _, text in _summary(old, set()))))
    if _summary(old, used) == _summary(new, used):
        return after
    for _, parent, setting in list(_settings(new, used)):
        parent.remove(setting)
    for place, _, setting in _settings(old, used):
        _element_at(new, place).append(setting)
    return ElementTree.tostring(new, encoding="unicode") + "\n"


def _parse(text: str) -> Element:
    """Parse a POM, with its namespace as a plain attribute: Maven rejects prefixed tags."""
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise ValueError(str(error)) from None
    if root.tag.startswith("{"):
        root.set("xmlns", root.tag[1:].partition("}")[0])
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def _settings(
    parent: Element, properties: set[str], place: _Place = ()
) -> Iterator[tuple[_Place, Element, Element]]:
    """Yield the parent's place, the parent and the element of each test setting."""
    for child in parent:
        inner = (*place, (child.tag, _identity(child)))
        path = "".join(f"/{tag}:{name}" if name else f"/{tag}" for tag, name in inner)
        if _TEST_SETTING.search(path) or (parent.tag == "properties" and child.tag in properties):
            yield place, parent, child
        else:
            yield from _settings(child, properties, inner)


def _summary(root: Element, properties: set[str]) -> list[tuple[_Place, str]]:
    return sorted(
        (place, ElementTree.canonicalize(ElementTree.tostring(setting), strip_text=True))
        for place, _, setting in _settings(root, properties)
    )


def _identity(element: Element) -> str:
    return (element.findtext(_identity_tag(element.tag)) or "").strip()


def _identity_tag(tag: str) -> str:
    return "artifactId" if tag == "plugin" else "id"


def _element_at(root: Element, place: _Place) -> Element:
    """Return the element at a place, creating it and its parents if they are missing."""
    element = root
    for tag, name in place:
        child = next((other for other in element.findall(tag) if _identity(other) == name), None)
        if child is None:
            child = ElementTree.SubElement(element, tag)
            if name:
                ElementTree.SubElement(child, _identity_tag(tag)).text = name
        element = child
    return element

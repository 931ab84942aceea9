"""Parses package.json, names its package managers, and undoes edits to its test settings."""

import json
import re
from typing import Any

MANAGER_BY_LOCK_FILE = {
    **dict.fromkeys(("pnpm-lock.yaml", "pnpm-workspace.yaml"), "pnpm"),
    "yarn.lock": "yarn",
    **dict.fromkeys(("bun.lock", "bun.lockb"), "bun"),
    **dict.fromkeys(("package-lock.json", "npm-shrinkwrap.json"), "npm"),
}
"""If a project has several of these files, the first one decides."""
_TEST_SCRIPT_NAME = re.compile(r"(pre|post)?test\b")


def parse_object(text: str) -> dict[str, Any]:
    """Return the JSON object in a text, or {} if the text holds anything else."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def restore_test_settings(before: str, after: str) -> str:
    """Put back the runners' settings and the test scripts, and keep all other edits."""
    old, new = json.loads(before or "{}"), json.loads(after or "{}")
    runners, is_test = ("jest", "vitest", "mocha"), _TEST_SCRIPT_NAME.match
    restored = {key: value for key, value in new.items() if key not in runners}
    restored |= {key: old[key] for key in runners if key in old}
    scripts = {name: text for name, text in new.get("scripts", {}).items() if not is_test(name)}
    scripts |= {name: text for name, text in old.get("scripts", {}).items() if is_test(name)}
    if scripts or "scripts" in new:
        restored["scripts"] = scripts
    return after if restored == new else json.dumps(restored, indent=2) + "\n"

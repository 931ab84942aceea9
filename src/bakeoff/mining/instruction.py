"""Writes a mined task's instruction from its commit messages, or has a model rewrite it."""

import asyncio
import re
from collections.abc import Sequence

from bakeoff.mining.change import Change
from bakeoff.quality.model_call import TaskModelCall
from bakeoff.storage import diff

THIN_WORDS = 12
_TRAILER = re.compile(r"^([\w-]+-by|Change-Id): .*\n?|^-{5,}$", re.MULTILINE | re.IGNORECASE)
_QUOTED_LINES = 3
_SYSTEM = """\
You write a task for a programmer who will see the project as it was before a change, and will \
see neither the patch nor the new tests. From the commit messages, the patch and the tests, state \
what is wrong or missing and how the project must behave, as a good issue would. Give every \
detail that the tests depend on and that nobody could guess, such as exact output and messages. \
Describe behaviour only: quote no code of the patch, do not say how or where to make the change, \
and do not mention the patch or the tests. Reply with the task alone, in Markdown."""


def join_messages(messages: Sequence[str]) -> str:
    """Join the distinct commit messages, without trailers such as Signed-off-by."""
    texts = (_TRAILER.sub("", message).strip() for message in messages)
    return "\n\n".join(filter(None, dict.fromkeys(texts)))


def is_thin(text: str) -> bool:
    """Return whether a text has too few words to describe a task, ignoring links and numbers."""
    return len(re.findall(r"[^\W\d_]\S*", re.sub(r"https?://\S+", "", text))) < THIN_WORDS


def compose_instruction(text: str, additions: str) -> str:
    """Return the text of instruction.md: a description, then what the fairness check adds."""
    return "\n\n".join(filter(None, (text.strip() or "Make the change.", additions))) + "\n"


class Rewrite(TaskModelCall):
    """A request to a model to rewrite an instruction."""

    async def ask(self, change: Change, text: str) -> tuple[str, str]:
        """Return the model's text, and the reason that it is unusable or else "".

        Raise `Stop` if the call fails or the budget is used up.
        """
        project = self.runtime.project
        patch, tests = [
            (await asyncio.to_thread(diff, project.store, part)).decode(errors="replace")
            for part in (change.source, change.tests)
        ]
        parts = {"messages": text, "patch": patch, "tests": tests}
        written, problem = await self.complete(_SYSTEM, parts)
        if not problem and _quotes_patch(written, patch, text + tests):
            problem = "it quoted the patch"
        return written, problem


def _quotes_patch(written: str, patch: str, public: str) -> bool:
    """Return whether `written` repeats three lines of code that the patch adds, or all.

    Lines that also appear in the text `public` do not count.
    """
    added = {line[1:].strip() for line in patch.splitlines() if re.match(r"\+[^+]", line)}
    code = {line for line in added if len(line) >= 12 and re.search(r"[=(]|^return ", line)}
    code = {line for line in code if line not in public}
    return bool(code) and sum(line in written for line in code) >= min(_QUOTED_LINES, len(code))

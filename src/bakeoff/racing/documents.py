"""Asks an agent for a document instead of a patch: a spec, an answer, a reduction or a ranking."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from bakeoff.core.errors import UsageError
from bakeoff.core.files import MAX_INSTRUCTION_BYTES, decode_text
from bakeoff.core.outcomes import ExitStatus
from bakeoff.core.records import TrialRecord
from bakeoff.core.task import Task
from bakeoff.core.text import code_block
from bakeoff.storage import Store

DOCUMENT_FILES = {
    "spec": "spec.md",
    "message": "response.md",
    "reduce": "reduction.md",
    "verify": "judgement.json",
}
"""The file that an agent must write, by command. The command is also the id of its task."""
_MAX_QUOTED_CHARACTERS = 60_000
_HOW_TO_SUBMIT = """\
Write your answer to `{file}` at the top of the workspace. If you cannot write files, give it \
whole as your final message. No other change to the workspace is kept."""


@dataclass(frozen=True)
class DocumentJob:
    """A prompt that asks for a document, with the files that the agent needs to write it."""

    name: str
    """The command, which is a key of `DOCUMENT_FILES`."""
    prompt: str
    files: Mapping[str, str] = field(default_factory=dict)
    """Files for the agent to read in `$BAKEOFF_CONTEXT`, by name."""

    def to_task(self, store: Store, start: Task) -> Task:
        """Return the job as a task that has the workspace and the extra context of `start`."""
        context = dict(store.tree(start.context)) if start.context else {}
        context |= {
            name: store.put_entry(text.removesuffix("\n").encode(errors="replace") + b"\n")
            for name, text in self.files.items()
        }
        parts = (
            self.prompt,
            self._quote_files(),
            _HOW_TO_SUBMIT.format(file=DOCUMENT_FILES[self.name]),
        )
        return replace(
            start,
            id=self.name,
            instruction="\n\n".join(part.strip() for part in parts if part),
            extensions="",
            context=store.put_tree(context) if context else None,
            drop_ignored=False,  # keep the document even if .gitignore matches it
        )

    def _quote_files(self) -> str:
        """Quote as many files in the prompt as fit, smallest first.

        The agent then spends no paid steps on reading them. Files of the same size are all quoted
        or all left out, so that a candidate's place in the list gives it no advantage.
        """
        sizes = [len(text) for text in self.files.values()]
        sections = []
        for name, text in self.files.items():
            fits = sum(size for size in sizes if size <= len(text)) <= _MAX_QUOTED_CHARACTERS
            body = code_block(text.rstrip(), "text") if fits else "Too long to quote: read it."
            sections.append(f"### $BAKEOFF_CONTEXT/{name}\n\n{body}")
        return "\n\n".join(sections)


def read_document(store: Store, record: TrialRecord) -> str:
    """Return the document that a trial wrote, or its final message if it wrote no file.

    Return "" if the agent did not submit.
    """
    if record.exit_status is not ExitStatus.SUBMITTED or not record.candidate:
        return ""
    entry = store.candidate(record.candidate).changed.get(DOCUMENT_FILES[record.task])
    if not entry or entry.type != "file" or not entry.size:
        return record.message.strip()
    with store.path(entry.sha256).open("rb") as file:
        data = file.read(MAX_INSTRUCTION_BYTES)
    try:
        return decode_text(data, record.dir).strip()
    except UsageError:
        return data.decode(errors="replace").strip()

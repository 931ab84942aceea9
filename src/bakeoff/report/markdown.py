"""The summary as Markdown, for a pull request or a CI job's summary."""

import re

from bakeoff.core.text import one_line, printable
from bakeoff.report import tables
from bakeoff.report.summary import Summary

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$^]|^[-+#](?!\d)|(?<=\d)[.)](?= |$)")
# GitHub makes mentions, references, links and emoji of these even after a backslash.
_LINKED = re.compile(r"[@#:](?=\S)|www(?=\.)|GH(?=-\d)", re.IGNORECASE)
_WORD_JOINER = "\u2060"


def markdown(summary: Summary) -> str:
    parts = [f"## Bakeoff: {_text(summary.title)}"]
    if summary.notices:
        parts.append("\n".join(f"> - {_text(notice)}" for notice in summary.notices))
    parts += map(_table, tables.in_brief(summary))
    if summary.profile:
        fence = "`" * max(map(len, re.findall("`+", f"`` {summary.profile}"))) + "`"
        parts.append("To race the best line-up, paste this into `bakeoff.toml`:")
        parts.append(f"{fence}toml\n{printable(summary.profile)}\n{fence}")
    parts += ["### Advice", "\n".join(f"- {_text(line)}" for line in summary.advice)]
    return "\n\n".join(parts) + "\n"


def _table(table: tables.Table) -> str:
    rule = ["---" if index in table.words else "--:" for index in range(len(table.header))]
    rows = [table.header, rule, *(map(_text, row) for row in table.rows)]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"### {table.title}\n\n{lines}\n\n{table.note}"


def _text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", one_line(text, 1000))
    return _LINKED.sub(rf"\g<0>{_WORD_JOINER}", escaped)

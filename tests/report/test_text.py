"""What an agent or a task wrote stays text in the CSV, in Markdown and in the terminal."""

import csv
import io
from html import unescape
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from rich.console import Console
from support.results import agent, results

from bakeoff.cli.tables import print_summary, print_table
from bakeoff.core.records import ROW_FIELDS
from bakeoff.core.usage import CostSource, Usage
from bakeoff.report import summarise, write_report
from bakeoff.report.formats import render_markdown

MARKUP = [
    "<img src=x onerror=alert(1)></script><!--",
    "a | b \\| c\n\n# heading",
    "![x](http://example.org/x.png) [y](y) <http://example.org>",
    "```\n**bold** _it_ ~~gone~~ `code` &lt;",
    "# heading",
    "- item",
    "1. item",
    "[bold red]rich[/] [link=http://example.org]x[/link] :smile:",
    "\x1b[2J\x1b]0;title\x07\x9b31m\r\x08\u202egnp.exe\ud800",
]


def hostile(text):
    """The text as an agent's name, a task's name and an error's message."""
    records = results(agent(text), "1 0 M", message=text) + results("other", "0 1 0")
    return records + results("idle", "1", task=text)


def metrics(root, records):
    write_report(root, records, [])
    with (root / "metrics.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_metrics_read_well_with_an_ordinary_reader(tmp_path):
    name = 'naïve, "quoted"'
    solved, errored = metrics(tmp_path, results(name, "1") + results("b", "M", cost=None))
    assert tuple(solved) == ROW_FIELDS
    assert (solved["agent"], solved["solved"], solved["status"]) == (name, "true", "completed")
    assert (float(solved["cost_usd"]), float(solved["solved_score"])) == (0.1, 100)
    assert (errored["cost_usd"], errored["solved"], errored["solved_score"]) == ("", "", "NA")
    assert (errored["failure_owner"], errored["cost_source"]) == ("model_error", "unknown")


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", " =1"])
def test_no_cell_of_the_metrics_is_a_formula(tmp_path, formula):
    (row,) = metrics(tmp_path, results("a", "1", task=formula))
    assert row["task"][0] not in "=+-@\t\r "
    assert row["task"].endswith(formula.strip())


@pytest.mark.parametrize("text", MARKUP, ids=ascii)
def test_a_trial_is_one_line_of_the_metrics(tmp_path, text):
    rows = metrics(tmp_path, hostile(text))
    lines = (tmp_path / "metrics.csv").read_text().splitlines()
    assert len(lines) == len(rows) + 1 == 8
    assert all(line.isprintable() for line in lines)


def tags(html):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, *dict(attributes)))
    parser.feed(html)
    return found


def rendered(text):
    return (
        MarkdownIt()
        .enable(["table", "strikethrough"])
        .render(render_markdown(summarise(hostile(text))))
    )


@pytest.mark.parametrize("text", MARKUP, ids=ascii)
def test_markdown_has_the_same_elements_whatever_the_names(text):
    html = rendered(text)
    assert tags(html) == tags(rendered("plain"))
    assert html.replace("\n", "").replace("\u2060", "").isprintable()
    if text.isprintable():
        assert f"<td>{text}</td>" in unescape(html).replace("\u2060", "")


def test_markdown_mentions_nobody_and_links_nowhere():
    text = "@team #12 GH-3 www.example.org https://example.org"
    written = render_markdown(summarise(results("a", "1 M", message=text)))
    assert text in written.replace("\u2060", "")
    assert not any(word in written for word in text.split())


@pytest.mark.parametrize("text", MARKUP, ids=ascii)
def test_the_page_has_the_same_elements_whatever_the_names(tmp_path, text):
    def page(name):
        write_report(tmp_path, hostile(name), [])
        return sorted(tags((tmp_path / "report.html").read_text()))

    assert page(text) == page("plain")


def printed(records, width):
    console = Console(file=io.StringIO(), width=width, force_terminal=True, color_system=None)
    print_summary(console, summarise(records))
    return console.file.getvalue()


@pytest.mark.parametrize("text", MARKUP, ids=ascii)
def test_the_terminal_is_sent_no_control_codes(text):
    shown = printed(hostile(text), 300)
    assert shown.replace("\n", "").isprintable()
    assert not text.isprintable() or f"\n{text} " in shown


def test_a_narrow_terminal_keeps_a_long_name_whole_and_ends_in_advice():
    name = "anthropic/claude-sonnet-4-5"
    shown = printed(results(name, "11 10 1M") + results("b", "00 01 00"), 80)
    spend = shown.partition("Spend")[2].partition("Over the trials")[0]
    assert f"\n{name} " in spend
    assert "…" not in shown
    assert shown.split("\n\n")[-1].startswith("Advice")


def printed_table(width, *rows):
    console = Console(file=io.StringIO(), width=width)
    print_table(console, ("Agent", ">Solved"), rows)
    return [line.split() for line in console.file.getvalue().splitlines()[2:]]


def test_a_name_that_does_not_fit_its_column_breaks_between_its_parts():
    name = "openrouter/anthropic/claude-sonnet-4.5-high"
    assert printed_table(60, (name, "50%")) == [[name, "50%"]]
    assert printed_table(24, (name, "50%")) == [
        ["openrouter/", "50%"],
        ["anthropic/claude-"],
        ["sonnet-4.5-high"],
    ]
    assert printed_table(24, ("x" * 20, "50%")) == [["x" * 17, "50%"], ["xxx"]]


def test_the_pages_leaderboard_marks_an_estimated_cost(tmp_path):
    usage = Usage(900, 0, 0, 100, 0, 0.25, CostSource.ESTIMATED)
    write_report(tmp_path, results("a", "1 0", usage=usage), [])
    page = (tmp_path / "report.html").read_text()
    assert "~$0.5000" in page.partition('id="leaderboard"')[2].partition("</section>")[0]

"""The visible checks of a HumanEval problem. They come from its prompt alone."""

import ast
import doctest
import shlex

_RUN_EXAMPLES = (
    "import doctest, solution, sys; "
    'test = doctest.DocTestParser().get_doctest(sys.argv[1], vars(solution), "examples", None, 0); '
    "runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE); "
    "sys.exit(runner.run(test).failed > 0)"
)


def example_checks(prompt: str, function: str) -> dict[str, str]:
    """Return two checks: that the function imports, and that its docstring's examples pass.

    The command holds the examples, so a candidate gains nothing by editing the docstring.
    """
    checks = {"import": shlex.join(["python3", "-c", f"from solution import {function}"])}
    if examples := _examples(prompt, function):
        checks["examples"] = shlex.join(["python3", "-c", _RUN_EXAMPLES, examples])
    return checks


def _examples(prompt: str, function: str) -> str:
    """Return the function's `>>>` examples that show a result, as doctest text."""
    try:
        functions = (node for node in ast.parse(prompt).body if isinstance(node, ast.FunctionDef))
        docstrings = {node.name: ast.get_docstring(node) for node in functions}
        examples = doctest.DocTestParser().get_examples(docstrings.get(function) or "")
    except (SyntaxError, ValueError):
        return ""
    return "".join(
        ">>> " + example.source.rstrip().replace("\n", "\n... ") + "\n" + example.want
        for example in examples
        if example.want
    )

"""Generates docs/api.md from the docstrings of `funny_runtime`'s public names.

Signatures and docstrings are read from the source, so the page is the same on every Python version.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import funny_runtime
import funny_runtime.spark
import funny_runtime.types

OUTPUT_PATH = Path(__file__).parent.parent / "docs" / "api.md"

_INTRODUCTION = """\
# API reference

Every name here is imported from `funny_runtime`, unless stated otherwise. [Python](python.md)
shows how to use them. `python scripts/api_reference.py` generates this page from the docstrings."""
_ALIASES_INTRODUCTION = """\
## Type aliases

The signatures above use these definitions from `funny_runtime.types`."""
_DOCSTRING_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises):\n((?:    .*\n|\n)+)", re.M)
_MAX_LINE_LENGTH = 100


def generate_reference() -> str:
    """Return the page: `Scorer`, the other public names, Spark's function and the type aliases."""
    names = [name for name in funny_runtime.__all__ if not name.startswith("_")]
    names.sort(key=lambda name: (name != "Scorer", name.endswith("Error")))
    blocks = [_INTRODUCTION]
    for name in names:
        blocks += _iter_blocks(_parse_definition(getattr(funny_runtime, name)), "## ")
    spark_function = _parse_definition(funny_runtime.spark.with_scores)
    blocks += _iter_blocks(spark_function, "## funny_runtime.spark.")
    aliases = _format_aliases("\n".join(blocks))
    return "\n\n".join([*blocks, _ALIASES_INTRODUCTION, f"```python\n{aliases}\n```"]) + "\n"


def _parse_definition(definition: object) -> ast.stmt:
    assert callable(definition), f"{definition!r} is neither a class nor a function"
    return ast.parse(inspect.getsource(definition)).body[0]


def _iter_blocks(node: ast.stmt, heading: str) -> Iterator[str]:
    """Yield the Markdown blocks for a class or a function, and for a class's public methods."""
    assert isinstance(node, ast.ClassDef | ast.FunctionDef)
    docstring = ast.get_docstring(node)
    assert docstring, f"{node.name} has no docstring"
    yield heading + node.name
    yield f"```python\n{_format_signature(node)}\n```"
    yield _DOCSTRING_SECTION.sub(_format_section, docstring + "\n").strip()
    if isinstance(node, ast.ClassDef):
        for member in node.body:
            if isinstance(member, ast.FunctionDef) and not member.name.startswith("_"):
                yield from _iter_blocks(member, f"### {node.name}.")


def _format_aliases(page: str) -> str:
    """Return the definition of each type alias that `page` mentions, and `ColumnOptions`."""
    identifiers = set(re.findall(r"\w+", page))
    nodes = ast.parse(inspect.getsource(funny_runtime.types)).body
    aliases = [ast.unparse(node) for node in nodes if isinstance(node, ast.TypeAlias | ast.Assign)]
    # Double quotes, as ruff formats the page's code blocks.
    lines = [alias.removeprefix("type ").replace("'", '"') for alias in aliases]
    lines = [line for line in lines if line.split()[0] in identifiers]
    options = _parse_definition(funny_runtime.types.ColumnOptions)
    assert isinstance(options, ast.ClassDef)
    return "\n".join([*lines, "", "", _format_signature(options)])


def _format_signature(node: ast.ClassDef | ast.FunctionDef) -> str:
    if isinstance(node, ast.FunctionDef):
        return_type = ast.unparse(node.returns) if node.returns else "None"
        if any("property" in ast.unparse(decorator) for decorator in node.decorator_list):
            return f"{node.name}: {return_type}"
        return _format_call(node.name, node, f" -> {return_type}")
    bases = ", ".join(map(ast.unparse, [*node.bases, *node.keywords]))
    for member in node.body:
        if not bases and isinstance(member, ast.FunctionDef) and member.name == "__init__":
            return _format_call(node.name, member)
    fields = [ast.unparse(member) for member in node.body if isinstance(member, ast.AnnAssign)]
    return "\n    ".join([f"class {node.name}({bases}):", *fields])


def _format_call(name: str, function: ast.FunctionDef, suffix: str = "") -> str:
    arguments = re.sub(r"^self(, )?", "", ast.unparse(function.args))
    # A comma before `name:` or `*` separates two parameters; any other comma is inside a type.
    parameters = re.split(r", (?=\w+:|\*)", re.sub(r"(?<=[\w\]])=", " = ", arguments))
    if len(line := f"{name}({', '.join(parameters)}){suffix}") <= _MAX_LINE_LENGTH:
        return line
    return f"{name}(\n" + "".join(f"    {parameter},\n" for parameter in parameters) + f"){suffix}"


def _format_section(match: re.Match[str]) -> str:
    """Convert one section of a Google-style docstring to Markdown."""
    title, body = match[1], textwrap.dedent(match[2]).strip()
    if title != "Returns":
        body = re.sub(r"^(\S[^:]*):", r"- `\1`:", body, flags=re.M).replace("\n    ", "\n  ")
    return f"**{title}**\n\n{body}\n\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_bytes(generate_reference().encode())

"""How the reference and the table of settings are made from the code.

An argument, a field, a setting or a method is described by the comment on its line, or by the comment above that line.
"""

import ast
import inspect
import textwrap
from collections import defaultdict
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from IPython.display import Markdown
from published import table

from dietcoke_nb.app.assistant import Recipe
from dietcoke_nb.app.presets import PRESETS
from dietcoke_nb.support import settings
from dietcoke_nb.support.settings import METHODS, Settings
from dietcoke_nb.support.values import Fit


def comment(lines: list[str], at: int, name: str) -> str:
    "What describes `name`, which stands on line `at`."
    words, start = lines[at].partition("  # ")[2], at
    if not words:
        while start > 0 and lines[start - 1].lstrip().startswith("# "):
            start -= 1
        words = " ".join(line.lstrip().removeprefix("# ") for line in lines[start:at])
    if not words:
        raise ValueError(f"'{name}' has no description: give it a comment, on its line or above it")
    return words[0].upper() + words[1:]


def _parsed(thing: Any) -> tuple[list[str], Any]:
    text = textwrap.dedent(inspect.getsource(thing))
    return text.splitlines(), ast.parse(text).body[0]


def _fields(node: ast.ClassDef) -> list[tuple[str, Any]]:
    return [(ast.unparse(line.target), line) for line in node.body if isinstance(line, ast.AnnAssign)]


def _arguments(node: ast.FunctionDef) -> list[tuple[str, Any]]:
    stars = {node.args.vararg: "*", node.args.kwarg: "**"}
    found = [*node.args.args, node.args.vararg, *node.args.kwonlyargs, node.args.kwarg]
    return [(stars.get(arg, "") + arg.arg, arg) for arg in found if arg and arg.arg not in ("self", "cls")]


def _signature(name: str, node: ast.FunctionDef) -> str:
    node.args.args = [arg for arg in node.args.args if arg.arg not in ("self", "cls")]
    for _, arg in _arguments(node):
        arg.annotation = None
    returns = f" -> {ast.unparse(node.returns)}".replace("'", "")
    return f"{name}({ast.unparse(node.args)})" + ("" if returns in (" -> None", " -> Any") else returns)


def _type(node: Any) -> str:
    text = ast.unparse(node.annotation)
    if text.startswith("Annotated["):
        text = ast.unparse(node.annotation.slice.elts[0])
    return " or ".join(f"`{part}`" for part in text.split(" | ")) if "[" not in text else f"`{text}`".replace("|", "or")


def entry(name: str, thing: Any, /, **meanings: str) -> Any:
    "A call's signature and arguments, or a dataclass's fields. `meanings` take the place of the code's comments."
    lines, node = _parsed(thing.__init__ if inspect.isclass(thing) and not is_dataclass(thing) else thing)
    if is_dataclass(thing) and not _fields(node):  # they are all its base's
        lines, node = _parsed(thing.__base__)
    parts = _fields(node) if is_dataclass(thing) else _arguments(node)
    rows = []
    for part, place in parts:
        meaning = meanings.pop(part.lstrip("*"), None) or comment(lines, place.lineno - 1, f"{name}: {part}")
        default = getattr(place, "value", None)
        if isinstance(default, ast.Constant) and default.value not in ("", None, False):
            meaning += f"; `{default.value!r}` by default"
        rows.append([f"`{part}`", _type(place), meaning])
    if meanings:
        raise ValueError(f"{name} has no {', '.join(meanings)}")
    head = "" if is_dataclass(thing) else f"```{{.python .signature}}\n{_signature(name, node)}\n```"
    listed = _wide(["Field" if is_dataclass(thing) else "Argument", "Type", "Meaning"], [20, 25, 55], rows)
    return Markdown("\n\n".join([head, inspect.getdoc(thing) or "", listed if rows else ""]).strip())


def _wide(header: list[str], widths: list[int], rows: list[list[str]]) -> str:
    "A table whose columns take these shares of the page: Pandoc reads them from the rule under the header."
    top, _, *body = table(header, rows).data.splitlines()
    return "\n".join([top, "|" + "".join("-" * width + "|" for width in widths), *body])


def allowed(kind: Any) -> str:
    "The values of a setting's type, in words."
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return "; or ".join(map(allowed, parts))
    if origin is Literal:
        return ", ".join(f"`{part}`" for part in parts)
    if origin is Annotated:
        limits = {"ge": "from", "gt": "above", "le": "to", "lt": "below"}
        said = [f"{word} {parts[1].schema[key]}" for key, word in limits.items() if key in parts[1].schema]
        return " ".join([allowed(parts[0]), *said])
    if origin is tuple:
        things = {int: "whole numbers", float: "numbers", str: "texts", Any: "names or objects", Fit: "fits"}[parts[0]]
        return f"a list of {things}" if ... in parts else f"{len(parts)} {things}"
    plain = {bool: "`True`, `False`", int: "a whole number", float: "a number", str: "text", dict: "a dict"}
    return plain.get(origin or kind, "a function")


def _shown(value: Any) -> str:
    if value in ("", {}, ()):
        return "none"
    if isinstance(value, str) and len(value) > 30:
        return "its own"
    return ", ".join(map(_shown, value)) if isinstance(value, tuple) else f"`{value}`"


def _by_preset(name: str) -> str:
    presets = defaultdict(list)
    for preset in PRESETS:
        presets[_shown(getattr(Recipe(preset).settings, name))].append(preset)
    if len(presets) == 1:
        return f"{next(iter(presets))} in all"
    return "<br>".join(f"{', '.join(named)}: {value}" for value, named in presets.items())


def _anchored(name: str) -> str:
    "A setting's name as a section of its own, since those are what Quarto links to and its search finds."
    return f'`<section id="{name}" class="level2 setting"><h2><code>{name}</code></h2></section>`{{=html}}'


def settings_table() -> Any:
    "Each setting's meaning, its allowed values, and what `dc.load` makes it under each preset."
    kinds, rows = {field.name: field.type for field in fields(Settings)}, []
    for group in Settings.__mro__[:-1]:
        lines, node = _parsed(group)
        for name, place in _fields(node):
            meaning = comment(lines, place.lineno - 1, name)
            rows.append([_anchored(name), meaning, allowed(kinds[name]), _by_preset(name)])
    return Markdown(_wide(["Setting", "Meaning", "Allowed values", "Under each preset"], [21, 33, 18, 28], rows))


def methods_table() -> Any:
    "What each method does, and the settings that it stands for."
    lines, rows = inspect.getsource(settings).partition("\nMETHODS")[2].splitlines(), []
    for name, changes in METHODS.items():
        at = next(i for i, line in enumerate(lines) if line.lstrip(" (").startswith(f'"{name}"'))
        rows.append([f"`{name}`", comment(lines, at, name), _shown(changes["strategies"]), _shown(changes["selector"])])
    return Markdown(_wide(["Method", "What it is", "Strategies", "Selector"], [12, 48, 28, 12], rows))

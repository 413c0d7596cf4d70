"""Write the API reference in docs/api/ from the docstrings. With --check, only compare."""

import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

import public_api
from public_api import MODULES, Entry

import varlib

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "api"
NOTICE = "<!-- Generated from the docstrings by `make stubs`. -->"
MARKUP = re.compile(r"(?<![ *])\*|\*(?![ *])|<(?=\w)|(?<!\w)_|\](?=\()")

TITLES = {
    "varlib": "Functions, dtypes and modes",
    "variable": "Variable, and what ops return",
    "autograd": "Automatic differentiation",
    "nn": "Modules and layers",
    "functional": "The functions behind the layers",
    "optim": "Optimizers and schedules",
    "compiler": "Compiling and tracing",
    "math": "Linear algebra and special functions",
    "distributions": "Probability distributions",
    "devices": "Memory and devices",
    "utilities": "Random state, checkpoints, testing and data",
}

CONVENTIONS = """\
These pages list every public name; whatever else a module holds may change. `help` and
`inspect.signature` give the same text with types. [pytorch.md](../pytorch.md) has the differences
from PyTorch.

- A class or function that PyTorch defines in a submodule can be imported from there too, as in
  `from varlib.nn.modules.loss import MSELoss`.
- An op with several argument lists takes the first that fits the call.
- `size, *more` takes a sequence or separate integers: `zeros((2, 3))` or `zeros(2, 3)`.
- Ops also take `axis=` for `dim=`, and `keepdims=` for `keepdim=`.
- In the description of a method, `input` is the Variable itself.
- A class lists only the members that its base lacks or declares differently.
- A layer is called with one input, unless its entry says otherwise.
"""


def paragraph(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 100, break_on_hyphens=False) + "\n"


def listing(lead: str, names: Iterable[str]) -> list[str]:
    quoted = ", ".join(f"`{name}`" for name in names)
    return [paragraph(f"{lead} {quoted}.")] if quoted else []


def prose(doc: str) -> str:
    """A docstring as one line of Markdown, in which formulas keep their stars and brackets."""
    text = doc.partition("\n\nOverloads:")[0].replace("``", "`").replace("::\n", ":\n")
    text = re.sub(r"^    +([^`\n]+)$", r"`\1`", text, flags=re.M)  # indented lines are code
    pieces = re.split(r"(`[^`]*`)", " ".join(text.split()))
    pieces[::2] = [MARKUP.sub(r"\\\g<0>", piece) for piece in pieces[::2]]
    return "".join(pieces)


def description(entry: Entry) -> str:
    value = entry.value
    if isinstance(value, type):
        home = public_api.homes()[value]
        if home.path != entry.path:
            return f"Another name for `{home.path}`."
    if isinstance(value, type) and issubclass(value, varlib.nn.Module):
        (arguments,) = Entry(value, "", "forward").signatures()
        if arguments not in ("(input)", "(*args, **kwargs)"):
            return f"{prose(entry.doc)} Called with `{arguments}`."
    if not entry.is_constant:
        return prose(entry.doc)
    if isinstance(value, varlib.dtype | varlib.layout | varlib.memory_format):
        return f"A `{type(value).__name__}`: `{value!r}`."
    if type(value).__module__ == "builtins":
        return "varlib's version." if entry.name == "__version__" else f"`{value!r}`"
    return prose(entry.doc)


def row(entry: Entry, prefix: str = "") -> str:
    forms = entry.signatures() or [""]
    if isinstance(entry.value, type) and public_api.homes()[entry.value].path != entry.path:
        forms = [""]
    calls = "<br>".join(f"`{prefix}{entry.name}{form}`" for form in forms)
    return "| {} | {} |\n".format(
        *(cell.replace("|", "\\|") for cell in (calls, description(entry)))
    )


def table(rows: Iterable[str]) -> list[str]:
    body = "".join(rows)
    return [f"| Name | Description |\n|---|---|\n{body}"] if body else []


def rows_with_members(entries: Iterable[Entry]) -> Iterator[str]:
    for entry in entries:
        yield row(entry)
        is_home = (
            isinstance(entry.value, type) and public_api.homes()[entry.value].path == entry.path
        )
        if is_home and entry.value is not varlib.Variable:
            members = [m for m in public_api.members(entry.value) if is_worth_a_row(m)]
            yield from (row(member, ".") for member in members)


def is_worth_a_row(member: Entry) -> bool:
    """Not a special method, a class's own constant, or a forward with nothing more to say."""
    is_plain_forward = member.name == "forward" and not member.value.__doc__
    return not (member.name.startswith("__") or member.is_constant or is_plain_forward)


def module_page(modules: list[str]) -> Iterator[str]:
    shown: set[tuple[str, int]] = set()
    for name in modules:
        entries = [
            e for e in public_api.module_entries(name) if not isinstance(e.value, ModuleType)
        ]
        repeats = [entry for entry in entries if (entry.name, id(entry.value)) in shown]
        shown |= {(entry.name, id(entry.value)) for entry in entries}
        yield f"## `{name}`\n"
        yield paragraph(prose((sys.modules[name].__doc__ or "").partition("\n\n")[0]))
        yield from table(rows_with_members(e for e in entries if e not in repeats))
        yield from listing("As above:", (entry.name for entry in repeats))


def mirrors_function(member: Entry, name: str) -> bool:
    """Whether the method is the top-level function of that name, with its first argument given."""
    function = getattr(varlib, name, None)
    if not callable(function) or not hasattr(member.value, "_overloads"):
        return False
    theirs = [text.partition("(")[2] for text in getattr(function, "_overloads", ())]
    return theirs == [text.partition("(")[2] for text in member.value._overloads]


def variable_page() -> Iterator[str]:
    members = public_api.members(varlib.Variable)
    special = [m for m in members if m.name.startswith("__")]
    plain = [m for m in members if mirrors_function(m, m.name)]
    in_place = [m for m in members if m.name.endswith("_") and mirrors_function(m, m.name[:-1])]
    rest = [m for m in members if m not in special + plain + in_place]
    home = public_api.homes()[varlib.Variable]
    yield paragraph(
        f"`varlib.Variable{home.signatures()[0]}`, or `varlib.Tensor`. {prose(home.doc)}"
    )
    yield "## Attributes\n"
    yield from table(row(m) for m in rest if not callable(m.value))
    yield "## Methods\n"
    yield from table(row(m) for m in rest if callable(m.value))
    lead = "`x.f(...)` is [`varlib.f(x, ...)`](varlib.md), without `out=`, for"
    yield from listing(lead, (m.name for m in plain))
    lead = "`x.f_(...)` writes that result to `x` and returns `x`, for"
    yield from listing(lead, (m.name for m in in_place))
    yield from listing("The special methods are", (m.name for m in special))
    yield "## What ops return\n"
    yield "All but the handle are named tuples.\n"
    yield from table(rows_with_members(public_api.result_types()))


def index_page() -> Iterator[str]:
    yield CONVENTIONS
    lines = ["| Page | Modules |\n|---|---|\n"]
    for page, title in TITLES.items():
        names = MODULES.get(page, "varlib.Variable").split()
        lines.append(f"| [{title}]({page}.md) | {', '.join(f'`{name}`' for name in names)} |\n")
    yield "".join(lines)


def pages() -> dict[Path, str]:
    bodies = {page: module_page(names.split()) for page, names in MODULES.items()}
    bodies |= {"variable": variable_page(), "README": index_page()}
    titles = {**TITLES, "README": "API reference"}
    return {
        FOLDER / f"{page}.md": "\n".join([f"# {titles[page]}\n", f"{NOTICE}\n", *body])
        for page, body in bodies.items()
    }


def main() -> None:
    new = pages()
    old = {path: path.read_text(encoding="utf-8") for path in FOLDER.glob("*.md")}
    stale = sorted(path for path in old | new if old.get(path) != new.get(path))
    if stale and "--check" in sys.argv:
        names = ", ".join(path.name for path in stale)
        sys.exit(f"docs/api is out of date ({names}): run `make stubs`")
    FOLDER.mkdir(exist_ok=True)
    for path in stale:
        if path in new:
            path.write_text(new[path], encoding="utf-8")
        else:
            path.unlink()


if __name__ == "__main__":
    main()

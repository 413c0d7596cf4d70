"""The names that a watched call used, read from the bytecode of the lines that ran."""

from __future__ import annotations

import functools
import weakref
from opcode import opmap, opname
from sys import version_info
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from varlib.compiler import _purity

Namespace: TypeAlias = dict[str, Any]
Event: TypeAlias = tuple[CodeType, Namespace, Namespace, int, str | None, object]

# A fact is one of these tuples:
#   ("code", id)              this code ran
#   ("global", name, id)      of the namespace with that id
#   ("attribute", name), ("cell", name), ("rebinds", name of a cell), ("import", module)
#   ("then", name, attribute) what was loaded by that name had this attribute looked up at once;
#                             None if it was used in another way
#   ("reflects",)             attributes may have been reached by any name
#   ("probes",)               a lookup may have failed without harm
#   ("own reflection",)       varlib's own code reflected
#   ("asks an ABC",)          whether something is an instance or a subclass
Fact: TypeAlias = tuple[Any, ...]


class Site(NamedTuple):
    filename: str
    line: int
    is_own: bool = False


_NOWHERE = Site("", 0, True)


class Refusal(Exception):
    """Why a call cannot be replayed. One that may pass is of a kind that first calls cause."""

    def __init__(self, reason: str, site: Site | None = None, may_pass: bool = False) -> None:
        self.reason, self.site, self.may_pass = reason, site, may_pass


def _opcodes(names: str) -> frozenset[int]:
    return frozenset(opmap[name] for name in names.split() if name in opmap)


_GLOBAL = _opcodes("LOAD_GLOBAL STORE_GLOBAL DELETE_GLOBAL LOAD_NAME LOAD_FROM_DICT_OR_GLOBALS")
_ATTRIBUTE = _opcodes("LOAD_ATTR LOAD_METHOD STORE_ATTR DELETE_ATTR")
_OTHER_ATTRIBUTE = _opcodes("LOAD_SUPER_ATTR IMPORT_FROM")
_CELL = _opcodes("LOAD_DEREF LOAD_CLASSDEREF LOAD_FROM_DICT_OR_DEREF")
_CELL_WRITE = _opcodes("STORE_DEREF DELETE_DEREF")
_PLAIN_LOAD = _opcodes(
    "LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_BORROW LOAD_DEREF LOAD_GLOBAL LOAD_CONST LOAD_SMALL_INT"
)
_SKIPPED = _opcodes("CACHE EXTENDED_ARG PUSH_NULL PRECALL NOP")
_NAMING = _GLOBAL | _ATTRIBUTE | _OTHER_ATTRIBUTE | _opcodes("IMPORT_NAME")
_FLAG_BITS = {"LOAD_GLOBAL": 1, "LOAD_ATTR": int(version_info >= (3, 12)), "LOAD_SUPER_ATTR": 2}
_TAKE_A_NAME = ("getattr", "hasattr", "setattr", "__setattr__")
_WALKS_OVER_MEMBERS = (
    "_distinct_members",
    "_all_members",
    "_registry_with",
    "_find_stand_ins",
    "_replace_member",
    "_first_outside",
)

Instruction: TypeAlias = tuple[int, Any, int | None]  # opcode, name or constant, line


def _instructions(code: CodeType) -> list[Instruction]:
    """As the dis module would give them, many times sooner."""
    raw, found, extension = code.co_code, [], 0
    cells = (name for name in code.co_cellvars if name not in code.co_varnames)
    variables = (*code.co_varnames, *cells, *code.co_freevars)
    extended, constant = opmap["EXTENDED_ARG"], opmap["LOAD_CONST"]
    for op, byte, position in zip(raw[::2], raw[1::2], code.co_positions(), strict=True):
        if op in _SKIPPED:
            extension = (extension | byte) << 8 if op == extended else 0
            continue
        argument: Any = extension | byte
        extension = 0
        if op in _NAMING:
            argument = code.co_names[argument >> _FLAG_BITS.get(opname[op], 0)]
        elif op in _CELL or op in _CELL_WRITE:
            argument = variables[argument]
        elif op == constant:
            argument = code.co_consts[argument]
        found.append((op, argument, position[0]))
    return found


def _literal_name(rest: list[Instruction]) -> str | None:
    """The name in what follows `getattr`, if that is `(a.b, "name")` or `(a.b, "name", c)`."""
    ops = [op for op, _, _ in rest] + [0] * 3
    at = 1
    while opname[ops[at]] == "LOAD_ATTR":
        at += 1
    if ops[0] not in _PLAIN_LOAD or opname[ops[at]] != "LOAD_CONST":
        return None
    count = 3 if ops[at + 1] in _PLAIN_LOAD else 2
    is_called = opname[ops[at + count - 1]] == "CALL" and rest[at + count - 1][1] == count
    return rest[at][1] if is_called and type(rest[at][1]) is str else None


def _reflection(name: str, rest: list[Instruction], is_own: bool) -> list[Fact]:
    if name in _TAKE_A_NAME and (literal := _literal_name(rest)):
        return [("attribute", literal), ("then", literal, None), ("probes",)]
    return [("own reflection",) if is_own else ("reflects",), ("probes",)]


def _facts_by_line(code: CodeType) -> dict[int | None, list[Fact]]:
    """A global's fact lacks its namespace here."""
    by_line: dict[int | None, list[Fact]] = {}
    instructions, is_own = _instructions(code), _purity.is_own(code)
    for i, (op, name, line) in enumerate(instructions):
        if op in _GLOBAL:
            kind, reflects = "global", name in _purity.REFLECTIVE_FUNCTIONS
        elif op in _ATTRIBUTE or op in _OTHER_ATTRIBUTE:
            kind, reflects = "attribute", name in _purity.REFLECTIVE_ATTRIBUTES
        elif op in _CELL or op in _CELL_WRITE:
            kind, reflects = "cell", False
        else:
            if opname[op] in ("IMPORT_NAME", "MATCH_CLASS"):
                fact = ("import", name) if op in _NAMING else ("reflects",)
                by_line.setdefault(line, []).append(fact)
            continue
        next_op, attribute, _ = instructions[i + 1]
        facts = by_line.setdefault(line, [])
        facts += (kind, name), ("then", name, attribute if next_op in _ATTRIBUTE else None)
        if reflects or (is_own and name in _WALKS_OVER_MEMBERS):
            facts += _reflection(name, instructions[i + 1 : i + 10], is_own)
        if op in _CELL_WRITE and name in code.co_freevars:
            facts.append(("rebinds", name))
    reflection = ("own reflection",) if is_own else ("reflects",)
    if any(reflection in facts for facts in by_line.values()):
        texts = [text for text in code.co_consts if type(text) is str and text.isidentifier()]
        by_line.setdefault(None, []).extend(("attribute", text) for text in texts)
    return by_line


_parsed: dict[int, tuple[object, dict[int | None, list[Fact]]]] = {}  # by the id of live code


def _cached_facts(code: CodeType) -> dict[int | None, list[Fact]]:
    if (key := id(code)) not in _parsed:
        forget = functools.partial(_parsed.pop, key)
        _parsed[key] = weakref.ref(code, forget), _facts_by_line(code)
    return _parsed[key][1]


class Usage:
    """The facts about one or more calls, each with the first place outside varlib that gave it."""

    def __init__(self) -> None:
        self.facts: dict[Fact, Site] = {}
        self.codes: dict[int, CodeType] = {}
        self.namespaces: dict[int, tuple[Namespace, Namespace]] = {}  # globals and builtins

    def covers(self, other: Usage) -> bool:
        return other.facts.keys() <= self.facts.keys()

    def __or__(self, other: Usage) -> Usage:
        both = Usage()
        both.facts, both.codes = other.facts | self.facts, other.codes | self.codes
        both.namespaces = other.namespaces | self.namespaces
        return both


def run_eagerly(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """No call in which this runs is replayed."""
    return function(*args, **kwargs)


def _check_names(facts: dict[Fact, Site]) -> None:
    for name in _purity.UNGUARDED_ATTRIBUTES:
        if (site := facts.get(("attribute", name))) and not site.is_own:
            raise Refusal(f"it uses the attribute {name}", site)


def _check_calls(events: list[Event]) -> None:
    """Raises for an impure call, naming the last line outside varlib that ran before it."""
    blamed = None
    for code, namespace, _, line, callee, owner in events:
        if _purity.is_benign(code, namespace):
            continue
        site = _site(code, line)
        blamed = blamed if site.is_own else site
        if code is run_eagerly.__code__:
            raise Refusal("it calls a function under compiler.disable", blamed)
        if callee is None or (site.is_own and callee in _purity.FOR_VARLIB_ALONE):
            continue
        if not _purity.is_pure(owner, callee):
            raise Refusal(f"it calls {_purity.qualified(owner, callee)}", blamed)


def _site(code: CodeType, line: int) -> Site:
    """A __hash__ is trusted as varlib is, so that it may call `hash` and `id`."""
    return Site(code.co_filename, line, _purity.is_own(code) or code.co_name == "__hash__")


def usage_of(events: list[Event] | None, saw_exception: bool, is_strict: bool = True) -> Usage:
    """If strict, raises Refusal for a call that had effects or sources that guards cannot see."""
    if events is None:
        raise Refusal("it runs too many lines of Python, or sets a trace function")
    if is_strict:
        _check_calls(events)
    usage = Usage()
    facts, parsed = usage.facts, {}
    for code, namespace, builtins, line, callee, _ in events:
        if callee in ("_abc_instancecheck", "_abc_subclasscheck"):
            facts[("asks an ABC",)] = _NOWHERE
        if callee is not None or _purity.is_benign(code, namespace):
            continue
        site = _site(code, line)
        if id(code) not in parsed:
            parsed[id(code)] = _cached_facts(code)
            usage.codes[id(code)] = code
            facts["code", id(code)] = site
        by_line = parsed[id(code)]
        usage.namespaces[id(namespace)] = namespace, builtins
        for fact in (*by_line.get(line, ()), *by_line.get(None, ())):
            if fact[0] == "global":
                fact = (*fact, id(namespace))
            if fact not in facts or (facts[fact].is_own and not site.is_own):
                facts[fact] = site
    if saw_exception:
        facts.setdefault(("probes",), _NOWHERE)
    if is_strict:
        _check_names(facts)
    return usage

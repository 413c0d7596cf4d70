"""Checks of the C source that a compiler does not make.

Each check takes the files' texts by their paths within src/, and yields its complaints.
"""

import re
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCES = {
    path.relative_to(ROOT / "src").as_posix(): path.read_text(encoding="utf-8")
    for path in sorted((ROOT / "src").rglob("*"))
    if path.suffix in {".c", ".h", ".cu", ".cuh"}
}
ARCHITECTURE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
LAYERS = re.findall(r"^\| `src/([\w.]+)/?` \|", ARCHITECTURE, re.M)
LAYERS_WITHOUT_PYTHON = LAYERS[:4]

STRING = r'"(?:\\.|[^"\\\n])*"'
STRING_OR_COMMENT = re.compile(rf"({STRING}|'\\?.')|/\*.*?\*/|//[^\n]*", re.S)
NOT_STATIC = r"^(?!static|typedef|ALWAYS_INLINE|VECTOR_|template|[A-Z_]+\()"
FUNCTION = re.compile(rf"{NOT_STATIC}\w[\w *]*?[ *](\w+)\([^;{{=]*\)[\w ()]*(;| \{{)", re.M)
VARIABLE = re.compile(rf"{NOT_STATIC}(?!extern)\w[\w *]*?[ *](\w+)(?:\[\w*\])*(?: =|;)", re.M)


@cache
def without_comments(text):
    return STRING_OR_COMMENT.sub(lambda match: match[1] or "", text)


@cache
def names_in(text):
    return Counter(re.findall(r"\w+", re.sub(STRING, "", without_comments(text))))


@cache
def declared_in(text):
    """The functions and variables that the text promises from somewhere else."""
    code = without_comments(text)
    names = [name for name, end in FUNCTION.findall(code) if end == ";"]
    for statement in re.findall(r"^ *extern [^;(]*;", code, re.M):
        names += re.findall(r"(\w+)(?:\[\w*\])*[,;]", statement)
    return names


@cache
def defined_in(text):
    code = without_comments(text)
    return [name for name, end in FUNCTION.findall(code) if end != ";"] + VARIABLE.findall(code)


def homes(sources):
    """The file that defines each name that is not static, unless a macro does."""
    files = [path for path in sources if path.endswith(".c")]
    return {name: path for path in files for name in defined_in(sources[path])}


def layer(path):
    return path.partition("/")[0]


def reaches_down(user, provider):
    return LAYERS.index(layer(provider)) > LAYERS.index(layer(user))


def includes_against_the_layers(sources):
    """Python.h cannot come in indirectly either, since every header on the way is checked too."""
    for path, text in sources.items():
        for quote, header in re.findall(r'^\s*#\s*include\s*([<"])(.+)[>"]', text, re.M):
            if header in sources:
                if reaches_down(path, header):
                    yield f"{path} includes {header}, which is of a later layer"
            elif header.endswith("Python.h"):
                if layer(path) in LAYERS_WITHOUT_PYTHON:
                    yield f"{path} includes Python.h"
            elif quote == '"' or ".." in header:
                yield f"{path} includes {header}, which is no path within src/"


def declarations_that_bypass_includes(sources):
    # The module assembles the type objects from every layer, and the layers need their addresses.
    type_objects = {"VariableType", "NodeType", "ContextType"}
    # Macros and setup.py write these, and only one file uses each.
    generated = re.compile(r"embedded_kernel_sources|(portable|avx2|avx512)_float(32|64)")
    home_of = homes(sources)
    for path, text in sources.items():
        for name in declared_in(text):
            if path.endswith(".c") and not generated.fullmatch(name):
                yield f"{path} declares {name}, in place of including its header"
            elif name not in type_objects and reaches_down(path, home_of.get(name, path)):
                yield f"{path} declares {name}, which a later layer defines"


def unused_names(sources):
    mentions = Counter()
    for text in sources.values():
        mentions.update(names_in(text))
    home_of = homes(sources)
    for path, text in sources.items():
        if not path.endswith(".h") or path.startswith("cuda/kernels/libc/"):
            continue
        inline = re.findall(r"^(?:static inline|ALWAYS_INLINE) [\w *]*?(\w+)\(", text, re.M)
        for name in declared_in(text) + [name for name in inline if not is_pasted(name)]:
            at_home = names_in(sources[home_of[name]])[name] if name in home_of else 0
            if mentions[name] - at_home == 1:
                yield f"{path} has {name}, which no other file uses"


# The names that would take an op around `launch` or `apply`, and the files above dispatch/ that may
# use them all the same.
RAW_MEMORY = r"variable_(read|write\w*|fresh_data)|storage_(read|write)|first_element|element_at"
RAW_KERNELS = r"run_on_device|copy_elements|launch_plain|on_cpu|on_cuda|parallel_for|release_gil"
GATES = {
    RAW_MEMORY: {
        # They hand elements to Python or take them from it, and tell the thread's mode.
        *(f"bindings/tensor/{name}.c" for name in ["values", "layout", "storage_type"]),
        *(f"bindings/tensor/{name}.c" for name in ["pickling", "unpickling"]),
        "bindings/tensor/indexing.c",  # x[i] = number, while no mode is on
    },
    RAW_KERNELS: {"bindings/tensor/unpickling.c"},
    r"short_map_\w+": {"ops/common/elementwise.c"},
    r"node_new|record_results?|forward_and_record|apply_plain|(?<=op->)forward(_many)?": set(),
    # A write gives a Variable that exists a new history.
    r"node_for_existing": {"ops/common/in_place.c", "ops/views/region.c"},
}


def ways_around_dispatch(sources):
    for path, text in sources.items():
        if layer(path) in {"ops", "autograd", "bindings"}:
            code = re.sub(STRING, "", without_comments(text))
            for names, exceptions in GATES.items():
                if path not in exceptions and (found := re.search(rf"\b({names})\b", code)):
                    yield f"{path} uses {found[0]}, which goes around apply or launch"


def is_pasted(name):
    """Whether macros put the name together, so that its uses do not show."""
    return re.search(r"_(TARGET_\w+|float|double)$|^[A-Z_]+$", name)


def split_arguments(code, start):
    """The arguments of the call whose opening parenthesis is just before `start`."""
    arguments, depth = [], 0
    for token in re.compile(rf"{STRING}|'\\?.'|[][(){{}},]").finditer(code, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth < 0 or (depth == 0 and token[0] == ","):
            arguments.append(code[start : token.start()].strip())
            start = token.end()
        if depth < 0:
            return arguments
    raise AssertionError("a call does not end")


def bad_formats(sources):
    """Python's formats are not printf's, so compilers pass a wrong one, which may then crash."""
    position = {
        "fail": 1,
        "PyErr_Format": 1,
        "PyErr_WarnFormat": 2,
        "warn": 1,
        "PyUnicode_FromFormat": 0,
    }
    for path, text in sources.items():
        code = without_comments(text)
        for call in re.finditer(rf"\b({'|'.join(position)})\(", code):
            form, *values = split_arguments(code, call.end())[position[call[1]] :] or [""]
            if not re.fullmatch(rf"({STRING}\s*)+", form):
                continue
            fields = re.findall(r"%[\d.]*([lz]*.)", form.replace("%%", ""))
            if not all(re.fullmatch(r"(l|ll|z)?[diux]|[cpsASRU]", field) for field in fields):
                yield f"{path}: Python 3.11 cannot format {form}"
            elif len(fields) != len(values):
                yield f"{path}: {form} gets {len(values)} values"


def mentions_of_missing_files(sources):
    pages = {path.name: path.read_text(encoding="utf-8") for path in ROOT.glob("docs/*.md")}
    known = {"/".join(path.split("/")[-parts:]) for path in sources for parts in range(1, 6)}
    known |= {"Python.h"} | {path.name for path in ROOT.glob("tests/**/*.[ch]")}
    for path, text in (sources | pages).items():
        if path in sources:
            text = " ".join(m[0] for m in STRING_OR_COMMENT.finditer(text) if not m[1])
        for name in re.findall(r"(?<![\w/<.*])(?:src/)?([\w/]+\.(?:c|h|cu|cuh))\b", text):
            if name not in known and not (ROOT / name).exists():
                yield f"{path} mentions {name}, which does not exist"


def choices_that_a_new_dtype_would_miss(sources):
    """Outside the loops of kernels, a comparison with one float dtype needs a comment in its
    paragraph that says what "other dtypes" do. BY_FLOAT and the columns of the table need none."""
    a_dtype = r"(?:[\w.]|->)*(?:dtype|_DTYPE)\b(?!\()"
    constant = r"\bDTYPE_(?!COUNT)\w+"
    order = r" [<>]=? "
    by_order = rf"{order}{constant}|{constant}{order}|{a_dtype}{order}{a_dtype}"
    with_a_float = r"([=!]= |case )DTYPE_FLOAT\d+|\bDTYPE_FLOAT\d+ [=!]="
    for path, text in sources.items():
        is_exempt = path.startswith(("base/dtype.h", "kernels/cpu/", "cuda/kernels/"))
        for paragraph in text.split("\n\n"):
            code = without_comments(paragraph)
            if path != "base/dtype.h" and (found := re.search(by_order, code)):
                yield f"{path} relies on the order of the dtypes: {found[0]}"
            found = re.search(with_a_float, code)
            if found and not is_exempt and "other dtypes" not in paragraph:
                yield f"{path} has {found[0]}, and does not say what other dtypes do"


PLANTED = {
    includes_against_the_layers: [
        ("kernels/new.c", '#include "variable/errors.h"'),
        ("ops/new.c", "#include <autograd/engine.h>"),
        ("ops/new.c", '#include "../autograd/engine.h"'),
        ("storage/new.h", "#include <Python.h>"),
    ],
    declarations_that_bypass_includes: [
        ("kernels/new.c", "extern int gil_keepers;"),
        ("ops/new.c", "bool check_c_stack(void);"),
        ("variable/new.h", "Variable *op_add(Variable *a, Variable *b);"),
        ("variable/new.h", "extern const Primitive add_op;"),
    ],
    unused_names: [
        ("ops/new.h", "bool never_called(int x);"),
        ("ops/new.h", "static inline int never_inlined(void) {\n}"),
    ],
    ways_around_dispatch: [
        ("ops/new.c", "memset(variable_fresh_data(result), 0, nbytes);"),
        ("ops/new.c", "kernel_map.on_cpu(dtype, &job);"),
        ("ops/new.c", "return short_map_new(kernel, 1, &x, x);"),
        ("ops/new.c", "Node *node = node_new(&op, 1, 1);"),
        ("bindings/new.c", "return op->forward(op, in, 1, NULL);"),
        ("autograd/new.c", "node_for_existing(&op, x, &x, 1, NULL);"),
    ],
    bad_formats: [
        ("ops/new.c", 'fail(PyExc_ValueError, "%s and %s", name(a, b));'),
        ("ops/new.c", 'fail(PyExc_ValueError, "not %g", p);'),
    ],
    mentions_of_missing_files: [("ops/new.c", "/* See ops/gone.c. */")],
    choices_that_a_new_dtype_would_miss: [
        ("ops/new.c", "double limit = x->dtype == DTYPE_FLOAT32 ? FLT_MAX : DBL_MAX;"),
        ("cuda/new.c", "/* other dtypes */\n\nif (dtype != DTYPE_FLOAT64)"),
        ("kernels/cpu/new.c", "if (dtype >= DTYPE_FLOAT32)"),
        ("ops/new.c", "return a->dtype > b->dtype ? a : b;"),
    ],
}


def test_every_layer_is_in_the_table():
    assert sorted(LAYERS) == sorted({layer(path) for path in SOURCES})


@pytest.mark.parametrize("check", PLANTED)
def test_source_passes(check):
    assert list(check(SOURCES)) == []


@pytest.mark.parametrize("check", PLANTED)
def test_planted_faults_are_caught(check):
    planted = {
        path.replace("new", f"new{i}"): text for i, (path, text) in enumerate(PLANTED[check])
    }
    complaints = "\n".join(check(SOURCES | planted))
    assert [path for path in planted if path not in complaints] == []

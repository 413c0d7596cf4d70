"""The manual's Python blocks run and print what their comments say, and its links resolve."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
ALL_PAGES = sorted({*MANUAL, *ROOT.glob("*.md"), *ROOT.glob("examples/**/*.md")})
OPTIONAL_PACKAGES = ("scipy", "safetensors", "matplotlib")


def lines_of(page):
    """Each line, after the language of its fenced block, or None if it is prose."""
    language, indent = None, 0
    for line in page.read_text(encoding="utf-8").splitlines():
        if fence := re.fullmatch(r"( *)```(\w*)", line):
            language, indent = (fence[2], len(fence[1])) if language is None else (None, 0)
        yield language, "" if fence else line[indent:]


def program_of(page):
    """A page's Python blocks as one program, on the lines that they have in the page."""
    lines = [line if (language or "").startswith("py") else "" for language, line in lines_of(page)]
    return "\n".join(lines)


def check_program(program, folder):
    script = folder / "page.py"
    # A worker that is not forked runs the whole page again. A page's first line is its title.
    quiet_workers = 'if __name__ != "__main__": print = lambda *_: None'
    script.write_text(quiet_workers + program, encoding="utf-8")
    result = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

    # A comment on a print gives the line that it prints, and may go on to explain it.
    comments = re.findall(r"^ *print\(.*\)  # (.*)$", program, re.M)
    lines = result.stdout.splitlines()
    assert len(lines) == len(comments), f"each print needs a comment, but they gave {lines}"
    for line, comment in zip(lines, comments, strict=True):
        assert f"{comment} ".startswith(f"{line} ")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [p for p in MANUAL if program_of(p).strip()], ids=name_of)
def test_python_blocks_print_what_they_say(request, tmp_path, monkeypatch, page):
    for variable in "VARLIB_ALLOCATOR", "VARLIB_CUDA_ALLOCATOR":  # the pages describe the defaults
        monkeypatch.delenv(variable, raising=False)
    program = program_of(page)
    for package in OPTIONAL_PACKAGES:
        is_used = re.search(rf"^(import|from) {package}\b", program, re.M)
        if is_used and not importlib.util.find_spec(package):
            pytest.skip(f"needs {package}")
    if "cuda" in program:
        request.getfixturevalue("nvrtc")
    check_program(program, tmp_path)


@pytest.mark.parametrize("code", ["print(1 + 1)  # 3", "print(2)  # 22", "print(2)", "1 / 0"])
def test_a_wrong_block_is_noticed(tmp_path, code):
    page = tmp_path / "page.md"
    page.write_text(f"- An item:\n  ```python\n  {code}\n  ```\n")
    with pytest.raises(AssertionError, match=r"startswith|needs a comment|ZeroDivision"):
        check_program(program_of(page), tmp_path)


def prose_of(page):
    return "\n".join(line for language, line in lines_of(page) if language is None)


def anchors_of(page):
    """As GitHub makes them from the headings."""
    anchors = []
    for heading in re.findall(r"^#+ (.*)$", prose_of(page), re.M):
        anchor = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        repeats = sum(bool(re.fullmatch(rf"{anchor}(-\d+)?", earlier)) for earlier in anchors)
        anchors.append(f"{anchor}-{repeats}" if anchor in anchors else anchor)
    return anchors


def broken_links(page):
    without_code = re.sub(r"`[^`]*`", "", prose_of(page))
    for link in re.findall(r"(?<!\\)\]\(([^)\s]+)\)", without_code):
        if not re.match(r"\w+:", link):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                yield link


def test_relative_links_and_anchors_resolve():
    assert [f"{name_of(page)}: {link}" for page in ALL_PAGES for link in broken_links(page)] == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `x.grad` rule\n[a](#the-xgrad-rule) [b](page.md#rule) [`c`](gone.md)\n")
    assert list(broken_links(page)) == ["page.md#rule", "gone.md"]

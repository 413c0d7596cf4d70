"""The tools behind `make test-all` and `make test-install` notice what is wrong."""

import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest
import trials
import try_installs
import try_pythons


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_copy_follows_the_checkout_and_keeps_what_was_built(tmp_path):
    root = tmp_path / "checkout"
    subprocess.run(["git", "init", "--quiet", root], check=True)
    for name in ["same.c", "edited.c", "removed.c", "ignored.so"]:
        (root / name).write_text("first")
    (root / ".gitignore").write_text("*.so")
    tree = trials.copy_checkout(tmp_path, root)
    copied_at = (tree / "same.c").stat().st_mtime_ns
    (tree / "built.so").touch()
    (root / "edited.c").write_text("later")
    (root / "removed.c").unlink()

    trials.copy_checkout(tmp_path, root)
    names = {path.name for path in tree.iterdir()}
    assert names == {".gitignore", "same.c", "edited.c", "built.so"}
    assert (tree / "edited.c").read_text() == "later"
    assert (tree / "same.c").stat().st_mtime_ns == copied_at


def test_one_failed_trial_fails_the_run_and_the_others_go_on(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(trials, "ROOT", tmp_path)
    monkeypatch.setenv("PYTHONPATH", "the checkout")
    bad = {"bad": lambda trial: trial.run("sh", "-c", "echo broken; exit 3")}
    good = {"good": lambda trial: trial.run("sh", "-c", "echo ${PYTHONPATH:-unset}")}
    assert trials.run_trials("group", good)
    assert not trials.run_trials("group", bad | good, jobs=2)
    *earlier, first, second = capsys.readouterr().out.splitlines()
    assert "bad: broken" in earlier
    assert first.split()[:5] == ["bad", "FAILED", "exit", "status", "3"]
    assert second.split() == ["good", "ok", "unset"]


def test_only_a_named_python_has_to_work(tmp_path, monkeypatch):
    broken = tmp_path / "python3.99"
    broken.write_text("#!/bin/sh\nexit 127")
    broken.chmod(0o755)
    monkeypatch.setattr(try_pythons, "installed_pythons", lambda: [broken])
    monkeypatch.setenv("PYTHONS", "")
    assert [python.path for python in try_pythons.find_pythons().values()] == [sys.executable]
    monkeypatch.setenv("PYTHONS", str(broken))
    with pytest.raises(SystemExit, match="not a working CPython"):
        try_pythons.find_pythons()


@pytest.fixture
def small_project(monkeypatch):
    names = [".ci/run", "LICENSE", "varlib/py.typed"]
    monkeypatch.setattr(try_installs, "project_files", lambda: names)


@pytest.mark.usefixtures("small_project")
@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"varlib/py.typed": None}, r"lacks \['varlib/py.typed'\]"),
        ({"tests/conftest.py": ""}, r"not have \['tests/conftest.py'\]"),
        ({"v.dist-info/METADATA": "Name: varlib"}, "licence"),
        ({"varlib/py.typed": " " * try_installs.MAX_WHEEL_BYTES}, "bytes"),
    ],
)
def test_a_faulty_wheel_is_noticed(tmp_path, change, complaint):
    def check(files):
        with zipfile.ZipFile(tmp_path / "v.whl", "w") as archive:
            for name, text in files.items():
                if text is not None:
                    archive.writestr(name, text)
        try_installs.check_wheel(tmp_path / "v.whl")

    files = dict.fromkeys(["varlib/py.typed", "varlib/_varext.cpython-311.so"], "")
    files |= {"v.dist-info/LICENSE": "", "v.dist-info/METADATA": "License: MIT"}
    check(files)
    with pytest.raises(trials.TrialError, match=complaint):
        check(files | change)


@pytest.mark.usefixtures("small_project")
def test_an_incomplete_sdist_is_noticed(tmp_path):
    def check(*names):
        with tarfile.open(tmp_path / "v.tar", "w") as archive:
            for name in names:
                archive.addfile(tarfile.TarInfo(f"varlib-1/{name}"))
        try_installs.check_sdist(tmp_path / "v.tar")

    check("PKG-INFO", "LICENSE", "varlib/py.typed")
    with pytest.raises(trials.TrialError, match=r"lacks \['LICENSE'\]"):
        check("PKG-INFO", "varlib/py.typed")

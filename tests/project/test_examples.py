"""The example programs, run as a user runs them, and their data reader."""

import contextlib
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
read_table = runpy.run_path(str(EXAMPLES / "datafiles.py"))["read_table"]


def run_script(script, *arguments, cwd):
    command = [sys.executable, str(script), *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def table(output):
    """The printed rows of numbers, by their names."""
    rows = re.findall(r"^  ([A-Za-z][\w ]*?)((?: +-?[\d.]+)+)$", output, re.M)
    return {name: [float(cell) for cell in cells.split()] for name, cells in rows}


@pytest.fixture
def examples_copy(tmp_path):
    return shutil.copytree(EXAMPLES, tmp_path / "examples")


def test_rat43_reaches_the_certified_values_from_both_starts(tmp_path):
    result = run_script(EXAMPLES / "rat43.py", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    rows = re.findall(r"^  b\d +\S+ +(\S+) +\S+ +(\S+)", result.stdout, re.M)
    certified = [699.64151270, 5.2771253025, 0.75962938329, 1.2792483859]
    errors = [16.302297817, 2.0828735829, 0.19566123451, 0.68761936385]
    assert [float(value) for value, _ in rows] == pytest.approx(certified * 2, rel=1e-6)
    assert [float(error) for _, error in rows] == pytest.approx(errors * 2, rel=1e-6)
    assert list(tmp_path.iterdir()) == []


def test_rat43_fails_when_the_fit_is_not_the_certified_one(examples_copy):
    data = examples_copy / "data" / "rat43.csv"
    data.write_text(data.read_text().replace("326.20", "327.20"))
    result = run_script(examples_copy / "rat43.py", cwd=examples_copy)
    assert result.returncode == 1
    assert "fewer than 6" in result.stderr


def test_eight_schools_finds_posteriordbs_means(tmp_path):
    result = run_script(EXAMPLES / "eight_schools.py", "--draws", "400", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    means = [row[0] for row in table(result.stdout).values()]
    reference = [4.41, 3.60, 6.15, 4.94, 3.91, 4.80, 3.61, 4.05, 6.32, 4.88]
    assert means == pytest.approx(reference, abs=0.4)  # about four Monte Carlo errors
    assert 75 <= int(re.search(r"draw 400/400  accepted +(\d+)%", result.stdout)[1]) <= 95
    assert list(tmp_path.iterdir()) == []


def test_nile_finds_durbin_and_koopmans_variances(tmp_path):
    result = run_script(EXAMPLES / "nile.py", "--steps", "30", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    rows = table(result.stdout)
    assert [rows["noise"][0], rows["drift"][0]] == pytest.approx([15099, 1469.1], rel=2e-4)
    # These come from finite differences of the joint normal density, with no filter.
    assert [rows["noise"][1], rows["drift"][1]] == pytest.approx([3145.5, 1280.4], rel=1e-3)
    assert "Log-likelihood: -632.55" in result.stdout
    assert list(tmp_path.iterdir()) == []


def test_a_likelihood_that_is_not_at_its_peak_gets_no_error_bars(tmp_path):
    result = run_script(EXAMPLES / "nile.py", "--steps", "2", cwd=tmp_path)
    assert result.returncode == 1
    assert "No maximum found in 2 steps" in result.stderr
    assert table(result.stdout) == {}


def test_lynx_hare_agrees_with_posteriordb_and_scipy(tmp_path):
    result = run_script(EXAMPLES / "lynx_hare.py", "--substeps", "2", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    fitted, errors, _ = zip(*table(result.stdout).values(), strict=True)
    posterior_means = [0.5469, 0.02775, 0.8001, 0.02409, 34.04, 5.936]
    assert fitted[:6] == pytest.approx(posterior_means, rel=0.03)
    # These come from the same likelihood with SciPy's solve_ivp and finite differences.
    best = [0.5400, 0.02716, 0.7966, 0.02370, 34.60, 5.844, 0.2184, 0.2201]
    assert fitted == pytest.approx(best, rel=2e-3)
    assert errors == pytest.approx([0.055, 0.0036, 0.078, 0.003, 2.6, 0.45, 0.034, 0.034], rel=0.05)
    assert list(tmp_path.iterdir()) == []


def test_resonance_finds_the_machines_modes(tmp_path):
    result = run_script(EXAMPLES / "resonance.py", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    rows = table(result.stdout)
    # The roots of (s^2 + 0.2 s + 3) (s^2 + 0.1 s + 1) - 1.
    assert rows["slow"][::2] == pytest.approx([0.7635, 0.0573], abs=1e-3)
    assert rows["fast"][::2] == pytest.approx([1.8451, 0.0927], abs=3e-3)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["nile", "lynx_hare"])
def test_a_time_series_with_a_missing_year_is_refused(examples_copy, name):
    data = examples_copy / "data" / f"{name}.csv"
    data.write_text(re.sub(r"\n1905,.*", "", data.read_text()))
    result = run_script(examples_copy / f"{name}.py", cwd=examples_copy)
    assert result.returncode == 1
    assert "one row for every year" in result.stderr


@pytest.mark.parametrize(
    ("command", "legend"),
    [
        ("rat43.py", "2 standard errors"),
        ("eight_schools.py --draws 10", "posterior"),
        ("nile.py", "filtered level"),
        ("lynx_hare.py --substeps 1", "lynx, fitted"),
        ("resonance.py", "fitted gain"),
    ],
)
def test_plots_are_written_when_asked_for(tmp_path, monkeypatch, command, legend):
    pytest.importorskip("matplotlib")
    # In this process, so that matplotlib is imported once.
    script, *arguments = command.split()
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [script, *arguments, "--plot", str(tmp_path / "plot.svg")])
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    assert legend in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("fit.png", "pip install matplotlib"),
        ("fit", "must end in .png, .svg or .pdf"),
        ("absent/fit.png", "there is no folder absent"),
    ],
)
def test_a_plot_that_cannot_be_written_stops_the_run_at_once(monkeypatch, capsys, path, message):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", ["rat43.py", "--plot", path])
    with pytest.raises(SystemExit, match="2"):
        runpy.run_path(str(EXAMPLES / "rat43.py"), run_name="__main__")
    output = capsys.readouterr()
    assert message in output.err
    assert output.out == ""


@pytest.mark.parametrize("seed", ["0", "1"])
def test_digits_learns_and_survives_pickling(tmp_path, seed):
    result = run_script(EXAMPLES / "digits.py", "--epochs", "15", "--seed", seed, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert float(re.search(r"359 held-out images: ([\d.]+)%", result.stdout)[1]) >= 95
    losses = [float(loss) for loss in re.findall(r"^  epoch .* loss (\S+)$", result.stdout, re.M)]
    assert losses[-1] < losses[0] / 10
    assert "the predictions are the same" in result.stdout
    assert list(tmp_path.iterdir()) == []


def test_digits_fails_when_the_labels_cannot_be_learned(examples_copy):
    data = examples_copy / "data" / "digits.csv"
    header, *rows = data.read_text().splitlines()
    mislabelled = [f"{row[:-1]}{i % 7}" for i, row in enumerate(rows[:200])]
    data.write_text("\n".join([header, *mislabelled]))
    result = run_script(examples_copy / "digits.py", cwd=examples_copy)
    assert result.returncode == 1
    assert "below the required 95%" in result.stderr


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_digits_redraws_one_bar_on_a_terminal(tmp_path):
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as reader, open(terminal, "wb") as writer:
        command = [sys.executable, str(EXAMPLES / "digits.py"), "--epochs", "15"]
        with subprocess.Popen(command, cwd=tmp_path, stdout=writer) as process:
            writer.close()
            output = b""
            # Once the program has exited, Linux reports an error where others report end of file.
            with contextlib.suppress(OSError):
                while chunk := reader.read(4096):
                    output += chunk
    assert process.returncode == 0
    (bar_line,) = [line for line in output.decode().split("\n") if "epoch" in line]
    assert bar_line.count("\r  [") == 15
    assert f"[{'#' * 30}] epoch 15/15" in bar_line


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(b"time,weight\n1,16.08\n2,33.83\n", id="plain"),
        pytest.param(b"\xef\xbb\xbftime,weight\r\n1,16.08\r\n2,33.83", id="windows"),
        pytest.param("time\tweight\n1\t16.08\n2\t33.83\n".encode("utf-16"), id="utf-16 and tabs"),
        pytest.param(b"time;weight\n1;16,08\n2;33,83\n", id="decimal commas"),
        pytest.param(b'"Time", "Weight"\n"1", "16.08"\n"2", "33.83"\n', id="quotes and capitals"),
        pytest.param(b"R\xe9colte\n\ntime,weight\n1,16.08\n,\n\n2,33.83\n", id="title and gaps"),
        pytest.param(b"weight,note,time\n16.08,dry,1\n33.83,,2\n", id="other columns"),
        pytest.param(b"time  weight\n1     16.08\n# resown\n2     33.83\n", id="aligned"),
    ],
)
def test_reader_takes_files_as_people_save_them(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content)
    assert read_table(path, ["time", "weight"]) == [[1, 16.08], [2, 33.83]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header row names the columns time, weight"),
        ("1,16.08\n", "no header row"),
        ("time,weight\n", "no rows below the header"),
        ("time,weight\n1,16.08\n2\n", "line 3: expected 2 cells, found 1"),
        ("time,weight\n1,16,08\n", "line 2: expected 2 cells, found 3"),
        ('time,weight\n1,"1,120"\n', "line 2: '1,120' could have .* a thousands separator"),
        ("time;weight\n1;1.120\n", "line 2: '1.120' could have .* a thousands separator"),
        ("time,weight\n1,n/a\n", "line 2: 'n/a' .* in the column 'weight'"),
        ("time,weight\n1,\n", "line 2: the column 'weight' is empty"),
        ("time,weight\n#N/A,16.08\n", "line 2: .*'#N/A'"),
        ("plot,time,weight\nA,1,16.08\nTotal,1,16.08\n", "line 3: 'Total' looks like a summary"),
        ("time,weight\n1,NaN\n", "line 2: 'NaN' is not a finite number"),
    ],
)
def test_reader_names_what_is_wrong(tmp_path, content, message):
    path = tmp_path / "table.csv"
    path.write_text(content)
    with pytest.raises(ValueError, match=message):
        read_table(path, ["time", "weight"])


def test_reader_takes_a_typeset_minus_sign(tmp_path):
    (path := tmp_path / "table.csv").write_bytes("effect\n\N{MINUS SIGN}3\n".encode())
    assert read_table(path, ["effect"]) == [[-3]]

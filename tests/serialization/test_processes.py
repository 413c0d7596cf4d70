"""Variables that cross from one process to another."""

import multiprocessing
import operator
import os
import pickle
import re
import runpy
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from support import run_python

import varlib

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
START_METHODS = multiprocessing.get_all_start_methods()
SIZES = [3, 300_000]  # the second is large enough for every library's path for big buffers


def job(size):
    x = varlib.full((size,), 3.0, requires_grad=True)
    x.register_hook(operator.neg)
    x.name = "x"
    return x, x.detach()


def work(pair):
    x, alias = pair
    alias += 1
    (x * x).sum().backward()
    return x


def check_results(jobs, results):
    for (sent, _), received in zip(jobs, results, strict=True):
        assert (sent.detach().numpy() == 3).all() and sent.grad is None
        assert (received.detach().numpy() == 4).all() and (received.grad.numpy() == -8).all()
        assert (received.name, received.shape, received.requires_grad) == ("x", sent.shape, True)


def test_a_fresh_process_needs_no_import_of_its_own(tmp_path):
    path = tmp_path / "job.pickle"
    path.write_bytes(pickle.dumps(job(2000), 5))
    output = run_python(f"""
        import pickle, sys
        x, alias = pickle.load(open({str(path)!r}, "rb"))
        alias += 1
        x.sum().backward()
        print(x.name, x[-1].item(), x.grad[0].item(), "numpy" in sys.modules)
    """)
    assert output == "x 4.0 -1.0 False\n"


def run_in_pools(method):
    context, jobs = multiprocessing.get_context(method), [job(size) for size in SIZES]
    with context.Pool(1) as pool:
        check_results(jobs, pool.map_async(work, jobs).get(120))
    with ProcessPoolExecutor(1, context) as executor:
        check_results(jobs, executor.map(work, jobs, timeout=120))
        with pytest.raises(RuntimeError, match=r"detach\(\)"):
            executor.submit(operator.neg, jobs[0][0]).result(120)


@pytest.mark.parametrize("method", START_METHODS)
def test_multiprocessing_and_concurrent_futures(method):
    # In a fresh process, because forking is unsafe beside the threads that other tests start.
    code = f"import {__name__} as tests; tests.run_in_pools({method!r}); print('passed')"
    assert run_python(code) == "passed\n"


@pytest.mark.skipif("fork" not in START_METHODS, reason="needs fork")
def test_a_forked_child_writes_to_its_own_memory():
    output = run_python("""
        import os, varlib
        x = varlib.ones(100_000)
        clone = x.clone()
        if os.fork() == 0:
            os._exit(int((x.add_(1)[0] + clone.add_(10)[0]).item()))
        print(os.waitstatus_to_exitcode(os.wait()[1]), x[0].item(), clone[0].item())
    """)
    assert output == "13 1.0 1.0\n"


def run_in_joblib():
    import joblib

    jobs = [job(size) for size in SIZES]
    check_results(jobs, joblib.Parallel(n_jobs=2)(joblib.delayed(work)(pair) for pair in jobs))


def test_joblib_workers():
    pytest.importorskip("joblib")
    code = f"import {__name__} as tests; tests.run_in_joblib(); print('passed')"
    assert run_python(code) == "passed\n"


def test_joblib_files_and_hashes(tmp_path):
    joblib = pytest.importorskip("joblib")
    jobs = [job(size) for size in SIZES]
    joblib.dump(jobs, tmp_path / "jobs")
    check_results(jobs, map(work, joblib.load(tmp_path / "jobs")))
    for size in SIZES:
        digests = [joblib.hash(varlib.full((size,), value)) for value in (1.0, 1.0, 2.0)]
        assert digests[0] == digests[1] != digests[2]


@pytest.fixture(scope="module")
def client():
    """One worker process, started as the example starts its own."""
    pytest.importorskip("distributed")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        connect = runpy.run_path(str(EXAMPLES / "dask_fits.py"))["connect"]
    with connect(None, 1) as client:
        yield client


def test_dask_tasks_and_scattered_data(client):
    jobs = [job(size) for size in SIZES]
    check_results(jobs, client.gather(client.map(work, jobs, pure=False)))
    large = varlib.arange(300_000)
    assert client.submit(varlib.sum, client.scatter([large])[0]).result() == large.sum()


def test_the_local_cluster_listens_on_loopback_only(client):
    psutil = pytest.importorskip("psutil")
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}


def test_the_example_gives_the_same_intervals_on_any_cluster(client, tmp_path):
    outputs = []
    for where in ["--workers", "1"], ["--scheduler", client.scheduler.address]:
        command = [sys.executable, EXAMPLES / "dask_fits.py", "--fits", "20", *where]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        outputs.append(result.stdout)
    assert outputs[0] == outputs[1]
    rows = [map(float, row.split()) for row in re.findall(r"^  b\d(.*)", outputs[0], re.M)]
    for (fitted, low, high), certified in zip(
        rows, [699.6415, 5.2771, 0.7596, 1.2792], strict=True
    ):
        assert low < fitted == certified < high

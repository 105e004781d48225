import os
import socket
import subprocess
import sys
from pathlib import Path

from jaxagg import _host


def run(devices, *argument_lists):
    env = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    options = {
        "cwd": Path(__file__).parents[1],
        "env": env,
        "stdout": subprocess.PIPE,
        "text": True,
    }
    command = [sys.executable, "-m", "tests.devices"]
    processes = [
        subprocess.Popen([*command, *arguments], **options) for arguments in argument_lists
    ]
    try:
        outputs = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes)
    return outputs


def test_on_four_devices():
    run(4, ["on_four_devices"])


def test_a_forked_worker_predicts_and_refuses_to_fit():
    run(1, ["forked"])


def test_there_need_be_no_stderr(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert list(_host.progress(range(3), "work")) == [0, 1, 2]
    assert _host.progress(None, "work").disable


def test_two_hosts_get_the_same_blend(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    outputs = run(1, *(["two_hosts", port, process, tmp_path] for process in "01"))
    first, second = (output.split("weights")[1].split()[0] for output in outputs)
    assert first == second

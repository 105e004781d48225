import os
import socket
import subprocess
import sys
from pathlib import Path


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
        outputs = [process.communicate(timeout=180)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes)
    return outputs


def test_four_devices():
    run(4, [])


def test_two_hosts_get_the_same_blend():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    first, second = (out.split("weights")[1].split()[0] for out in run(1, [port, "0"], [port, "1"]))
    assert first == second

import signal
import subprocess

from controlplane.processes import Process


def test_a_process_has_stopped_when_suspending_returns():
    with subprocess.Popen(["sleep", "60"]) as child:
        process = Process.with_pid(child.pid)
        try:
            for _ in range(50):
                process.suspend(30)
                assert process.stat[0] == "T"
                process.send(signal.SIGCONT)
        finally:
            child.kill()

"""A real Dask scheduler and workers, each in a process of its own, that listen and connect on loopback alone."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

# Without an explicit host, Dask finds its own address by pointing a socket at a public DNS server.
ON_LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


def until(condition, timeout_s=900):
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


class Loopback:
    """Starts the scheduler. Its processes work in `folder`, which is not the client's working folder."""

    def __init__(self, folder):
        self.folder, self._processes = folder, []
        folder.mkdir(exist_ok=True)
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        self.address = until(self._read_address)

    def _read_address(self):
        assert self.scheduler.poll() is None, (self.folder / "log").read_text()
        with suppress(OSError, ValueError):
            return json.loads((self.folder / "scheduler.json").read_text())["address"]

    def _start(self, program, *arguments, **variables):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *ON_LOOPBACK, *arguments]
        variables = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.folder)} | variables
        with (self.folder / "log").open("ab") as log:
            process = subprocess.Popen(
                command, cwd=self.folder, env=variables, stdout=log, stderr=log, start_new_session=True
            )
        self._processes.append(process)
        return process

    def worker(self, *arguments, threads=1, **variables):
        """Start a worker with these environment variables. Without `--nanny`, nothing restarts it."""
        nanny = [] if "--nanny" in arguments else ["--no-nanny"]
        return self._start("worker", self.address, "--nthreads", str(threads), *nanny, *arguments, **variables)

    def client(self):
        from distributed import Client

        return Client(self.address, set_as_default=False)

    def kill(self, process):
        """Kill one of this cluster's processes and all that it has started."""
        self._processes.remove(process)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in list(self._processes):
            self.kill(process)

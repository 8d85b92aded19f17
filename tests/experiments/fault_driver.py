"""Runs commands for test_training_faults.py, each in a fork that meets a fault at its n-th write.

A line of JSON on standard input gives the arguments, the fault and the moment. A line on standard output gives the
status and the moments that passed. What the command prints goes to standard error.
"""

import json
import multiprocessing
import os
import resource
import signal
import sys
import traceback
from mmap import mmap

from sqlalchemy import Engine, event

from crackgauge.cli import main

ROOM_BYTES = 60  # what a file can still grow to on the full disk
passed = memoryview(mmap(-1, 8)).cast("q")  # shared with a study's jobs
order = {}


def meet_fault():
    passed[0] += 1
    if not order.get("fault") or passed[0] < order["moment"]:
        return
    if order["fault"] == "kill":
        if passed[0] == order["moment"]:
            os.kill(order["pid"], signal.SIGKILL)  # a study's jobs must end by themselves
        return
    if order["fault"] == "cut":  # killed in the middle of a write
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM_BYTES, ROOM_BYTES))


def on_file(name, arguments):
    writes = name in ("os.rename", "os.remove", "sqlite3.connect") or (name == "open" and arguments[2] & os.O_WRONLY)
    if writes and order and order["out"] in str(arguments[0]):
        meet_fault()


def on_commit(connection):
    if connection.connection.driver_connection.in_transaction and order["out"] in str(connection.engine.url):
        meet_fault()


def run_command():
    order["pid"], sys.argv = os.getpid(), ["crackgauge", *order["arguments"], "--out", order["out"]]
    try:
        main()
    except SystemExit as stopped:
        return stopped.code
    except BaseException:
        traceback.print_exc()
        return 1


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    sys.dont_write_bytecode = True
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.addaudithook(on_file)
    event.listen(Engine, "commit", on_commit)
    forking = multiprocessing.get_context("fork")
    multiprocessing.get_context = lambda _=None: forking  # or each of a study's jobs would import torch again
    for line in open(os.dup(0)):  # noqa: PTH123, SIM115  (a study's jobs close standard input)
        order, passed[0] = json.loads(line), 0
        if order.get("here"):  # later forks then find every library loaded
            status = run_command()
        else:
            ended, running = os.pipe()
            if not (child := os.fork()):
                status = run_command()
                sys.stdout.flush()
                os._exit(status)
            os.close(running)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            os.read(ended, 1)  # returns once all its own processes are gone too
            os.close(ended)
        print("\n<end>", file=sys.stderr, flush=True)
        print(json.dumps({"status": status, "moments": passed[0]}), file=answers)

"""A standalone Spark master with two workers of one core each, all on loopback, for `benchmarks.spark`."""

import base64
import ipaddress
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyspark

from tests.spark_rows import ENVIRONMENT

ROOT = Path(__file__).parents[1]
PATIENCE = 900


class Cluster:
    """Starts Spark's processes, adds up their CPU time, and ends them all on leaving a `with` block."""

    def __init__(self, folder):
        self.folder, self.workers = folder, []
        self._started, self._cpu = [], {}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"spark://127.0.0.1:{self._port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self._started):
            self.kill(process)
        for process in self._cpu:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def start(self):
        # A master and a worker cannot turn their web pages off, so those ask for a key that nobody has.
        guard, key = "org.apache.spark.ui.JWSFilter", base64.urlsafe_b64encode(secrets.token_bytes(48))
        settings = self.folder / "daemons.conf"
        settings.write_text(
            "spark.master.rest.enabled false\nspark.ui.killEnabled false\n"
            f"spark.ui.filters {guard}\nspark.{guard}.param.secretKey {key.decode()}\n"
        )
        launcher = Path(pyspark.__file__).parent / "bin" / "spark-class"
        shared = ["--host", "127.0.0.1", "--webui-port", 0, "--properties-file", settings]
        self._run("master", launcher, "org.apache.spark.deploy.master.Master", *shared, "--port", self._port)
        self.wait(lambda: "ALIVE" in (self.folder / "master.log").read_text())
        for name in ("worker-1", "worker-2"):
            own = ["--cores", 1, "--memory", "2g", "--work-dir", self.folder / name, self.url]
            self.workers.append(
                self._run(name, launcher, "org.apache.spark.deploy.worker.Worker", *shared, *own)
            )

    def start_driver(self, job):
        return self._run("driver", sys.executable, "-m", "benchmarks.spark", "--drive", job, self.url)

    def wait(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline or any(process.poll() for process in self._started):
                logs = (path.read_text()[-3000:] for path in sorted(self.folder.glob("*.log")))
                raise RuntimeError("Spark failed or stalled:\n" + "\n".join(logs))
            self.cpu()
            time.sleep(0.2)

    def cpu(self):
        """CPU seconds so far, ended processes too: of all of Spark, and of the Python under its workers."""
        under_workers = {member for worker in self.workers for member in _family(worker)}
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                spent = sum(process.cpu_times()[:2])
                in_python = process in under_workers and "python" in process.name().lower()
                self._cpu[process] = (spent, spent * in_python)
        return np.sum([(0.0, 0.0), *self._cpu.values()], axis=0)

    def is_computing(self, worker):
        """Whether Python under `worker` is running now."""
        with suppress(psutil.NoSuchProcess):
            return any(
                "python" in member.name().lower() and member.status() == psutil.STATUS_RUNNING
                for member in _family(worker)
            )
        return False

    def kill(self, process):
        """SIGKILL a process and all that it started."""
        for member in _family(process):
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
        self._started = [each for each in self._started if each is not process]

    def check_loopback(self):
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                for port in process.net_connections("tcp"):
                    address = ipaddress.ip_address(port.laddr.ip.removeprefix("::ffff:"))
                    if port.status == psutil.CONN_LISTEN and not address.is_loopback:
                        raise RuntimeError(f"{process.name()} listens on {port.laddr}")

    def _run(self, name, *command):
        environment = ENVIRONMENT | {
            "SPARK_HOME": str(Path(pyspark.__file__).parent),
            "SPARK_SCALA_VERSION": "2.13",
            "SPARK_LOCAL_DIRS": str(self.folder / "scratch"),
            "PYTHONPATH": str(ROOT),
        }
        with open(self.folder / f"{name}.log", "ab") as log:
            process = psutil.Popen(
                list(map(str, command)), env=os.environ | environment, stdout=log, stderr=subprocess.STDOUT
            )
        self._started.append(process)
        return process


def _family(process):
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []

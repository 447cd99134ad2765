"""Real servers, and the stock clients' calls to them."""

import json
import os
import re
import signal
import subprocess
import threading
import time
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import psutil
import tritonclient.grpc as grpc
import tritonclient.http as http

from router_bls.launcher.settings import Ports
from router_bls.launcher.start.triton import find_triton
from router_bls.routes_file.load import revision_of
from router_bls.triton.workers import Workers
from tests.support.paths import COMMAND, ROOT, WEIGHTS

QUICK_START = "--disable-auto-complete-config"
FORM = "application/x-www-form-urlencoded"  # what curl sends unless it is told otherwise


def wait_for(condition, seconds=30, pause=0.05):
    """The limit only turns a hang into a failure; no test is about how long this takes."""
    give_up = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < give_up, "the condition never came true"
        time.sleep(pause)
    return found


def run(*arguments, **environment):
    return subprocess.run(
        [COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **environment},
        check=False,
    )


def post(address, path, body, content_type="application/json", **headers):
    """The status and the body of the reply."""
    with closing(HTTPConnection(address, timeout=200)) as connection:
        connection.request("POST", path, body, {"Content-Type": content_type, **headers})
        reply = connection.getresponse()
        return reply.status, reply.read()


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill(pid):
    """A model's process, stopped where each of its threads had been asleep.

    Triton crashes if it dies holding a lock in their shared memory, which is another fault.
    """
    process = psutil.Process(pid)

    def places():
        return [file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/syscall")]

    def stop_at_rest():
        with suppress(FileNotFoundError, ProcessLookupError):  # a thread has ended
            if "running\n" not in (before := places()):
                process.suspend()
                time.sleep(0.02)
                if places() == before:
                    return True
        return process.resume()

    wait_for(stop_at_rest, pause=0.01)
    process.kill()


def port_flags(ports):
    return [f"--{name}-port={port}" for name, port in ports._asdict().items()]


class Server:
    def __init__(self, process, ports, log, routes, host):
        self.process, self.ports, self.log, self.routes = process, ports, log, routes
        self.url, self.metrics_url = f"{host}:{ports.grpc}", f"{host}:{ports.metrics}"
        wait_for(self._is_up, seconds=270)
        self.grpc = grpc.InferenceServerClient(self.url)

    def _is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(OSError):
            return self.metrics_text()

    def metrics_text(self):
        with urllib.request.urlopen(f"http://{self.metrics_url}/metrics") as reply:
            return reply.read().decode()

    def infer(self, model, tensors, parameters=None, over="grpc", **options):
        api = {"grpc": grpc, "http": http}[over]
        inputs = [
            api.InferInput(
                name, list(array.shape), api.np_to_triton_dtype(array.dtype)
            ).set_data_from_numpy(array)
            for name, array in tensors.items()
        ]
        if over == "grpc":
            return self.grpc.infer(
                model, inputs, parameters=parameters, client_timeout=200, **options
            )
        with http.InferenceServerClient(f"127.0.0.1:{self.ports.http}", network_timeout=200) as own:
            return own.infer(model, inputs, parameters=parameters, **options)

    def ocr(self, image, over="grpc", model="ocr", **parameters):
        reply = self.infer(model, {"IMAGE": np.array([image], object)}, parameters, over)
        return json.loads(reply.as_numpy("RESULT")[0])

    def statistics(self, model, version=""):
        """Executions, and rows."""
        stats = self.grpc.get_inference_statistics(model, version).model_stats
        return np.sum([[each.execution_count, each.inference_count] for each in stats], axis=0)

    def workers(self):
        """Under `serve`."""
        [triton] = psutil.Process(self.process.pid).children()
        return Workers(triton.pid).alive()

    def cache_hits(self):
        [stats] = self.grpc.get_inference_statistics("ocr_preprocess").model_stats
        return stats.inference_stats.cache_hit.count

    def series(self, name, **labels):
        """The labels and value of each of a router metric's series that has these labels."""
        found = re.findall(rf"^router_bls_{name}\{{(.*)\}} (\S+)$", self.metrics_text(), re.M)
        parsed = [(dict(re.findall(r'(\w+)="([^"]*)"', text)), float(n)) for text, n in found]
        return [(has, value) for has, value in parsed if labels.items() <= has.items()]

    def metric(self, name, **labels):
        return sum(value for _, value in self.series(name, **labels))

    def wait_for_revision(self, data, router=None):
        def all_switched():
            revisions = {
                labels["revision"] for labels, _ in self.series("routes_info", router=router)
            }
            return revisions == {revision_of(data)}

        router = router or self.routes.name.partition(".")[0]
        wait_for(all_switched)

    def set_routes(self, text):
        self.routes.write_text(text)
        self.wait_for_revision(text.encode())


@contextmanager
def started(command, environment, ports, scratch, routes, host="127.0.0.1"):
    log = scratch / "server.log"
    with log.open("wb") as file:
        process = subprocess.Popen(
            command, env=environment, stdout=file, stderr=file, start_new_session=True
        )
    try:
        yield Server(process, ports, log, routes, host)
    except Exception:
        print(*log.read_text(errors="replace").splitlines()[-40:], sep="\n")  # pytest shows it
        raise
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def plain(repository, scratch, router, *, flags=(), ports=None, **environment):
    """`tritonserver --model-repository`, with no launcher and none of its tuning."""
    triton, ports = find_triton(scratch), ports or Ports.free()
    prefix = f"test_{uuid.uuid4().hex}_"
    command = [
        *triton.command,
        f"--model-repository={repository}",
        f"--backend-config=python,shm-region-prefix-name={prefix}",
        *port_flags(ports),
        *flags,
        *(f"--{name}-address=127.0.0.1" for name in ports._fields),
    ]
    environment = {**triton.environment, "ROUTER_BLS_WEIGHTS": str(WEIGHTS), **environment}
    routes = Path(environment.get("ROUTER_BLS_ROUTES", f"{repository}/{router}.routes.yaml"))
    try:
        with started(command, environment, ports, scratch, routes) as server:
            yield server
    finally:
        for region in Path("/dev/shm").glob(f"{prefix}*"):
            region.unlink()


def served(repository, scratch, router, *flags, triton_flags=(), **environment):
    """`router-bls serve`."""
    ports = Ports.free()
    arguments = [
        "serve",
        "--model-repository",
        repository,
        "--weights",
        WEIGHTS,
        *port_flags(ports),
        *flags,
        *("--", QUICK_START, *triton_flags),
    ]
    routes = Path(repository, f"{router}.routes.yaml")
    return started([COMMAND, *arguments], {**os.environ, **environment}, ports, scratch, routes)


@contextmanager
def beside(*arguments, **environment):
    """A command that runs beside the test."""
    line, pipe = [COMMAND, *map(str, arguments)], subprocess.PIPE
    env = {**os.environ, **environment}
    with subprocess.Popen(line, stdout=pipe, stderr=pipe, text=True, env=env) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def traffic(send, clients=2):
    """Calls `send` over and over. Gives a list of what it returns, and raises what it raises."""
    done, results = threading.Event(), []

    def keep_sending():
        while not done.wait(0.03):
            results.append(send())

    with ThreadPoolExecutor(clients) as pool:
        senders = [pool.submit(keep_sending) for _ in range(clients)]
        try:
            yield results
        finally:
            done.set()
    for sender in senders:
        sender.result()


def example(name, scratch, *flags):
    """`scripts/example`."""
    ports = Ports.free()
    command = [ROOT / "scripts" / "example", name, "--weights", WEIGHTS, *port_flags(ports)]
    return started([*command, *flags], os.environ, ports, scratch, None)

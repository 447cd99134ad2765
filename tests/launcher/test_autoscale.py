import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import servers, toys
from tests.support.servers import wait_for

pytestmark = pytest.mark.large


def test_instances_follow_a_shift_of_load_and_no_request_fails(tmp_path):
    models = tmp_path / "models"
    for name in ("left", "right"):
        toys.add_sleeper(models, name, 0.1, "max_batch_size: 1")
    toys.add_counter(models, "stateful")
    toys.new(models, "router", "left,right")
    flags = "--autoscale", "--min-instances=1", "--max-instances=2"
    with servers.served(models, tmp_path, "router", *flags) as server, ThreadPoolExecutor() as pool:
        chosen, done = ["left"], threading.Event()

        def call():
            while not done.is_set():
                reply = server.infer("router", {"X": np.int32([[5]])}, {"models": chosen[0]})
                assert reply.as_numpy("Y").item() == 5

        def counts():
            names = "left", "right", "stateful", "router"
            return [server.grpc.get_model_config(n).config.instance_group[0].count for n in names]

        callers = [pool.submit(call) for _ in range(5)]
        try:
            wait_for(lambda: counts() == [2, 1, 2, 1], 60)
            chosen[0] = "right"
            wait_for(lambda: counts() == [1, 2, 2, 1], 90)
        finally:
            done.set()
        for caller in callers:
            caller.result()
        wait_for(lambda: server.log.read_text().count("Autoscale:") == 3)
        expected = ["left", "right", "right", "router", "stateful", "stateful"]
        wait_for(lambda: sorted(worker.model for worker in server.workers()) == expected)


def test_a_saturated_model_keeps_growing_and_a_slow_load_holds_up_no_revival(tmp_path):
    models, hold = tmp_path / "models", tmp_path / "hold"
    toys.add_sleeper(models, "full", 0.1, "max_batch_size: 1")
    code = models / "full" / "1" / "model.py"
    slow_start = f"import os, time\nwhile os.path.exists({str(hold)!r}): time.sleep(0.05)\n"
    code.write_text(slow_start + code.read_text())
    toys.add_toy(models, "a")
    toys.add_router(models, "router")
    with servers.served(models, tmp_path, "router", "--autoscale", "--max-instances=3") as server:

        def pids(model):
            return [worker.pid for worker in server.workers() if worker.model == model]

        hold.touch()
        with servers.traffic(lambda: server.infer("full", {"X": np.int32([[5]])}), 12) as replies:
            wait_for(lambda: len(pids("full")) > 1, 60)
            servers.kill(*pids("a"))
            wait_for(lambda: "a is back" in server.log.read_text())
            assert "Autoscale:" not in server.log.read_text()
            hold.unlink()
            wait_for(lambda: "full went from 2 to 3" in server.log.read_text(), 60)
            wait_for(lambda: len(pids("full")) == 3)
        assert {reply.as_numpy("Y").item() for reply in replies} == {5}
        assert toys.who(server) == ["a:1"]

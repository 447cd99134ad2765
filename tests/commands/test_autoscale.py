import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.support import servers, toys
from tests.support.servers import wait_for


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
        assert sorted(w.model for w in server.workers() if w.model in ("left", "right")) == [
            "left",
            "right",
            "right",
        ]

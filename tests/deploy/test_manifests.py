"""No cluster runs these. They are built, checked against the API's schemas, and acted out."""

import os
import re
import subprocess
import urllib.request

import pytest
import yaml

from router_bls.launcher.settings import Ports
from tests.support import servers, toys
from tests.support.paths import COMMAND, REPOSITORY, ROOT, WEIGHTS, tool

PROMETHEUS = ROOT / "deploy" / "prometheus"


def built(overlay):
    text = subprocess.check_output([tool("kustomize"), "build", ROOT / "deploy" / overlay])
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text)}


@pytest.mark.parametrize(("overlay", "gpus"), [("cpu", None), ("gpu", "1")])
def test_an_overlay_fits_the_schemas_and_selects_its_own_pods(overlay, gpus):
    objects, schemas = built(overlay), pytest.importorskip("kubernetes_validate")
    pod = objects["Deployment", "router-bls"]["spec"]["template"]
    for (kind, _), each in objects.items():
        schemas.validate(each, "1.33", strict=True)
        if kind in ("Service", "PodDisruptionBudget"):
            selector = each["spec"]["selector"]
            assert selector.get("matchLabels", selector) == pod["metadata"]["labels"]
    assert pod["spec"]["containers"][0]["resources"]["limits"].get("nvidia.com/gpu") == gpus


def test_the_pods_own_commands_start_a_server_that_passes_its_probes(tmp_path):
    objects, ports = built("cpu"), Ports.free()
    pod = objects["Deployment", "router-bls"]["spec"]["template"]["spec"]
    [fetcher], [container] = pod["initContainers"], pod["containers"]
    [(name, routes)] = objects["ConfigMap", "router-bls-routes"]["data"].items()
    toys.config_map(tmp_path, name, routes.encode())
    here = {"/opt/router-bls/models": REPOSITORY, "/routes": tmp_path, "0.0.0.0": "127.0.0.1"}
    here["10"] = 0  # the notice

    def ours(command):
        flags = (word.partition("=") for word in command[1:])
        return [COMMAND, *(f"{flag}{sign}{here.get(value, value)}" for flag, sign, value in flags)]

    environment = {**os.environ, "ROUTER_BLS_WEIGHTS": str(WEIGHTS)}
    environment["ROUTER_BLS_URL"] = f"127.0.0.1:{ports.grpc}"
    subprocess.run([*ours(fetcher["command"]), "--help"], check=True)  # parsed, with no hub to ask
    command = [*ours(container["command"]), *servers.port_flags(ports)]
    with servers.started(command, environment, ports, tmp_path, tmp_path / name) as server:
        server.wait_for_revision(routes.encode())
        for probe in ("startupProbe", "livenessProbe"):
            subprocess.run(ours(container[probe]["exec"]["command"]), env=environment, check=True)
        ready = container["readinessProbe"]["httpGet"]["path"]
        with urllib.request.urlopen(f"http://127.0.0.1:{ports.http}{ready}") as reply:
            assert reply.status == 200


def test_each_alert_fires_on_its_fault_and_none_when_all_is_well():
    cases = ROOT / "tests" / "deploy" / "alerts.yaml"
    subprocess.run([tool("promtool"), "test", "rules", cases], check=True)
    alerts = re.findall(r"alert: (\w+)", (PROMETHEUS / "alerts.yaml").read_text())
    assert set(alerts) == set(re.findall(r'alertname="(\w+)"', cases.read_text()))


def test_the_rules_read_metrics_that_a_server_has(toy_server):
    text = "".join(file.read_text() for file in PROMETHEUS.iterdir())
    names = set(re.findall(r"(?:router_bls|nv)_\w+", text)) - {"router_bls_queue_time"}
    toy_server.set_routes(toys.routes(r="{serve: {model: a}, shadow: {model: b}}"))
    toys.ask(toy_server, models="r")
    servers.wait_for(lambda: toy_server.metric("shadow_rows_total", route="r"))
    assert names <= set(re.findall(r"^\w+", toy_server.metrics_text(), re.M))

"""A repository of toy models behind a router, which has nothing to do with OCR."""

import json
import re
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from router_bls.protocol.packing import unpack
from tests.support.paths import REPOSITORY
from tests.support.servers import run

TOY = """
backend: "python"
max_batch_size: 4
input [ { name: "X" data_type: TYPE_INT32 dims: [ 1 ] } ]
output [
  { name: "Y" data_type: TYPE_INT32 dims: [ 1 ] },
  { name: "SCORE" data_type: TYPE_FP32 dims: [ 1 ] },
  { name: "BY" data_type: TYPE_STRING dims: [ 1 ] },
  { name: "SEEN" data_type: TYPE_STRING dims: [ 1 ] }
]
dynamic_batching { }
version_policy { all { } }
"""
ROUTER = """
backend: "python"
input [
  { name: "X" data_type: TYPE_INT32 dims: [ -1, -1 ] },
  { name: "HINT" data_type: TYPE_STRING dims: [ -1, 1 ] optional: true }
]
output [
  { name: "REPORT" data_type: TYPE_STRING dims: [ 1 ] },
  { name: "ANSWERS" data_type: TYPE_UINT8 dims: [ -1 ] }
]
instance_group [ { kind: KIND_CPU count: %d } ]
"""
SLEEPER = """
import time
import triton_python_backend_utils as pb_utils

class TritonPythonModel:
    def execute(self, requests):
        time.sleep(%s)
        tensors = (pb_utils.Tensor("Y", each.inputs()[0].as_numpy()) for each in requests)
        return [pb_utils.InferenceResponse([tensor]) for tensor in tensors]
"""
GATED = """
import time
import numpy as np
from router_bls.models import Stage

class TritonPythonModel(Stage):
    def prepare(self):
        self.marker = self.instance.folder.with_suffix(".hang")

    def process(self, inputs, parameters):
        self.instance.folder.with_suffix(".entered").write_text(" ".join(parameters.values))
        while self.marker.exists():
            time.sleep(0.01)
        shape = inputs["WIDTH"].shape
        return {"TEXT": np.full(shape, b"passed", object), "CONFIDENCE": np.ones(shape, "f")}
"""
STAGE = """
import numpy as np
from router_bls.models import Stage

class TritonPythonModel(Stage):
    def prepare(self):
        pass

    def process(self, inputs, parameters):
        return %s
"""
PLAIN_ROUTES = """
version: 1
default: a
routes:
  a: {model: a, version: 1}
  b: {model: b, version: 1}
"""


def add_model(repository, name, config, source, versions=(1,)):
    for version in versions:
        folder = repository / name / str(version)
        folder.mkdir(parents=True)
        shutil.copy(source, folder / "model.py")
    (repository / name / "config.pbtxt").write_text(config)


def add_toy(repository, name, versions=(1,)):
    add_model(repository, name, TOY, Path(__file__).with_name("toy_model.py"), versions)


def add_router(repository, name, routes=PLAIN_ROUTES, instances=1):
    add_model(repository, name, ROUTER % instances, REPOSITORY / "ocr_router" / "1" / "model.py")
    (repository / f"{name}.routes.yaml").write_text(routes)


def routes(**named):
    return "version: 1\nroutes:\n" + "".join(f"  {name}: {text}\n" for name, text in named.items())


def ask(server, *values, request_id="", router="router", **parameters):
    """The report and the answers."""
    rows = np.array(values or [1], np.int32).reshape(-1, 1)
    reply = server.infer(router, {"X": rows}, parameters, request_id=request_id)
    return json.loads(reply.as_numpy("REPORT")[0]), unpack(reply.as_numpy("ANSWERS"))


def column(answers, name):
    """Each row's first answer."""
    return [found[0][0].output(name).item(found[0][1]) for found in answers.by_row().values()]


def who(server, *values, **parameters):
    return [label.decode() for label in column(ask(server, *values, **parameters)[1], "BY")]


@contextmanager
def making(server, model, fault, how=""):
    marker = server.routes.with_name(f"{model}.{fault}")
    marker.write_text(how)
    try:
        yield
    finally:
        marker.unlink()


def declare(side, **tensors):
    """`declare("input", X="INT32 2,3")`."""
    entries = (
        '{{ name: "{}" data_type: TYPE_{} dims: [ {} ] {} }}'.format(
            name, *f"{text} ".split(" ", 2)
        )
        for name, text in tensors.items()
    )
    return f"{side} [ {', '.join(entries)} ]\n"


def add_echo(repository, name, max_batch_size, **inputs):
    outputs = {f"{tensor}_out": " ".join(text.split()[:2]) for tensor, text in inputs.items()}
    config = f'backend: "python"\nmax_batch_size: {max_batch_size}\n' + declare("input", **inputs)
    config += declare("output", **outputs, BY="STRING 1")
    add_model(repository, name, config, Path(__file__).with_name("plain_model.py"))


def add_counter(repository, name, idle_seconds=60):
    """Two instances of two slots."""
    controls = ", ".join(
        f'{{ name: "{c}" control {{ kind: CONTROL_SEQUENCE_{c} fp32_false_true: [ 0, 1 ] }} }}'
        for c in ("START", "READY", "END")
    )
    config = f"""
        backend: "python"
        max_batch_size: 2
        {declare("input", X="INT32 -1 allow_ragged_batch: true")}
        {declare("output", STATE="STRING 1")}
        instance_group [ {{ kind: KIND_CPU count: 2 }} ]
        sequence_batching {{
          max_sequence_idle_microseconds: {idle_seconds * 1_000_000}
          direct {{ }}
          control_input [ {controls} ]
        }}"""
    add_model(repository, name, config, Path(__file__).with_name("counter_model.py"))


def add_code(repository, name, config, code):
    (repository / name / "1").mkdir(parents=True)
    (repository / name / "1" / "model.py").write_text(code)
    (repository / name / "config.pbtxt").write_text(f'backend: "python"\n{config}')


def add_sleeper(repository, name, seconds, config):
    """Gives X back as Y. An execution takes as long whatever its size, and no processor time."""
    config += "\n" + declare("input", X="INT32 1") + declare("output", Y="INT32 1")
    add_code(repository, name, config, SLEEPER % seconds)


def add_classifier(repository, name, labels, scores):
    config = "max_batch_size: 4\n" + declare("input", X="INT32 1")
    config += declare("output", P=f'FP32 {len(labels)} label_filename: "labels.txt"')
    add_code(
        repository, name, config, STAGE % f'{{"P": np.float32([{scores}] * len(inputs["X"]))}}'
    )
    (repository / name / "labels.txt").write_text("\n".join(labels) + "\n")


def add_gated(repository, name):
    """A recogniser that reads "passed" on every line, unless it is being made to hang."""
    config = re.sub('.*"(WORDS|SCRIPT).*', "", (REPOSITORY / "ocr_zh" / "config.pbtxt").read_text())
    add_code(repository, name, config.replace('backend: "python"', ""), GATED)


def new(repository, name, models, *options):
    done = run("new", name, "--model-repository", repository, "--models", models, *options)
    assert done.returncode == 0, done.stderr


def config_map(folder, name, data):
    """Lays a file out, or replaces it, as the kubelet does."""
    stamp = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    (stamp / name).write_bytes(data)
    (stamp / name).chmod(0o444)
    (folder / "..data_tmp").symlink_to(stamp.name)
    (folder / "..data_tmp").replace(folder / "..data")
    if not (folder / name).is_symlink():
        (folder / name).symlink_to(f"..data/{name}")

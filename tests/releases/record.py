"""Fill a release's `recorded` folder, with that release's own code.

python -m tests.releases.record tests/releases/VERSION CHECKOUT
"""

import hashlib
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.releases import replay
from tests.releases.install import ROLLOUT, Install
from tests.releases.release import Release
from tests.support.paths import WEIGHTS
from tests.support.servers import traffic

ADD_A_RECOGNISER = """
cp -r my_models/ocr_zh my_models/ocr_v4
echo 'weights: PP-OCRv4_mobile_rec_onnx' > my_models/ocr_v4/1/weights.yaml
echo '  ocr_v4: {model: ocr_v4, version: 1}' >> my_models/ocr_router.routes.yaml
"""
PULL = """
for example in examples/*; do
  HF_HUB_OFFLINE=0 router-bls weights pull --model-repository "$example" --weights weights
done
"""
TUNE = """
python -c 'import numpy; numpy.save("x.npy", numpy.ones((1, 1), "i"))'
router-bls tune x.npy --model-repository models --weights weights --model filled --models b \
  --goal throughput --clients 8 --budget 90
"""
# Leaves each action in a history: a file that was found, one applied, and a rollback.
CHANGE_ROUTES = """
cp surest.py models/surest_fuse/1/model.py
router-bls routes apply rolling.routes.yaml --routes models/rolling.routes.yaml
live=models/every.routes.yaml
router-bls routes apply windows.yaml --routes $live
router-bls routes rollback --routes $live
echo '  by_hand: {model: b}' >> $live
router-bls routes apply every.routes.yaml --routes $live
"""
REOPEN = """
cp models/rolling.routes.yaml before-rollout.yaml
echo '  reopened: _done.before' >> before-rollout.yaml
router-bls routes apply before-rollout.yaml --routes models/rolling.routes.yaml
"""


def store(release, checkout, install):
    """Does what a user did with the release, and keeps the files that it left."""
    folder, recorded = install.folder, release.folder / "recorded"
    shutil.copytree(release.folder / "given", folder, symlinks=True)
    unwanted = shutil.ignore_patterns("__pycache__", "*.wav")
    for source, name in (("model_repository", "my_models"), ("examples", "examples")):
        shutil.copytree(checkout / source, folder / name, symlinks=True, ignore=unwanted)
    shutil.copytree(WEIGHTS, folder / "weights")
    written = install.new(release.given("new"))
    install.output(ADD_A_RECOGNISER + PULL + TUNE + CHANGE_ROUTES)
    with install.serve("models", "rolling") as server:
        roll_out(install, server)

    for name in ("my_models", "examples", "models"):
        shutil.copytree(folder / name, recorded / name, symlinks=True, ignore=unwanted)
    for file in files_in(release.folder / "given" / "models"):
        (recorded / "models" / file).unlink()
    shutil.copy(folder / "before-rollout.yaml", recorded)
    weights = [file for file in files_in(folder / "weights") if "/." not in file]
    (recorded / "weights.txt").write_text("".join(f"{file}\n" for file in weights))
    save(release, "new", written)


def roll_out(install, server):
    """Finishes one rollout, and leaves another holding at its first share."""
    server.wait_for_revision(server.routes.read_bytes())
    with traffic(lambda: replay.report(server, "rolling", "done", str(time.time()))):
        install.output(ROLLOUT.format("done"), server)
    install.output(REOPEN)
    server.wait_for_revision(server.routes.read_bytes())

    def send_while_in_shadow():
        time.sleep(0.3)
        if "weight" not in server.routes.read_text():
            replay.report(server, "rolling", "moving", "key")

    with traffic(send_while_in_shadow, clients=1):
        assert install.shell(ROLLOUT.format("moving --patience 10"), server).returncode == 3


def observe(release, scratch, programs):
    """Notes what the release answers, from the stored files as the tests will find them."""
    install = Install(release.unpack(scratch / "commands"), programs)
    save(release, "help", install.commands())
    save(release, "commands", replay.play(release.given("commands"), install))

    install = Install(release.unpack(scratch / "models"), programs)
    with install.serve_models() as server:
        save(release, "models", replay.play(release.given("models"), install, server))
        save(release, "names", replay.inspect(server, release.given("names")))
        time.sleep(2)  # for the metrics to catch up
        lines = [line for line in server.metrics_text().splitlines() if is_kept(line)]
        (release.folder / "recorded" / "metrics.txt").write_text("\n".join(sorted(lines)) + "\n")

    install = Install(release.unpack(scratch / "ocr"), programs)
    with install.serve("my_models", "ocr_router") as server:
        save(release, "ocr", replay.play(release.given("ocr"), install, server))


def is_kept(line):
    """One router's series, and of its latencies only one route's."""
    one_route = 'route="relative"' in line or 'split="relative"' in line
    return 'router="every"' in line and (one_route or "_seconds_" not in line)


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def save(release, name, data):
    """A line for each entry."""
    lines = (f'"{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in data.items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    (release.folder / "recorded" / f"{name}.json").write_text(text, "utf-8")


def main(folder, checkout):
    release, programs = Release(folder), checkout / ".venv" / "bin"
    (folder / "recorded").mkdir()  # never a second time
    with tempfile.TemporaryDirectory() as scratch:
        store(release, checkout, Install(Path(scratch, "user"), programs))
        observe(release, Path(scratch), programs)
    sums = (
        f"{hashlib.sha256((folder / file).read_bytes()).hexdigest()}  {file}\n"
        for file in files_in(folder)
    )
    (folder / "SHA256SUMS").write_text("".join(sums))


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))

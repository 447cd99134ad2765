import re
import subprocess

from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def block(language, mark):
    [code] = [each for each in blocks(language) if mark in each]
    return code


def output_of(interpreter, language, mark, server, sample="docs/sample.png"):
    """Runs a block unchanged, but for the ports and the file."""
    code = block(language, mark).replace("docs/sample.png", str(sample))
    code = code.replace(":8000", f":{server.ports.http}").replace(":8001", f":{server.ports.grpc}")
    return subprocess.check_output([interpreter, "-c", code], cwd=ROOT, text=True)

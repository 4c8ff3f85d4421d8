"""The README's code works as it is written."""

import json
import re
import shlex
from pathlib import Path

from vae_dprior.cli import make_parser

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"^``` ?{language}\n(.*?)^```", README, re.S | re.M)


def test_python_prints_lines_like_those_shown(capsys):
    exec("".join(blocks("python")), {})
    shown = re.findall(r"^    (\w+): \S", README, re.M)  # another processor may sample other texts
    assert shown and re.findall(r"^(\w+): \S", capsys.readouterr().out, re.M) == shown


def test_commands_exist():
    commands = [shlex.split(line, comments=True) for block in blocks("sh") for line in block.splitlines()]
    ours = [make_parser().parse_args(words[1:]) for words in commands if words[0] == "vae-dprior"]
    targets = {*re.findall(r"^([a-z]+):", (ROOT / "Makefile").read_text("utf-8"), re.M)}
    assert ours and {"demo", "test"} <= {*re.findall(r"(?:^|`)make ([a-z]+)", README, re.M)} <= targets


def test_it_shows_the_notebooks_code():
    cells = json.loads((ROOT / "nbs" / "index.ipynb").read_text("utf-8"))["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    assert [block.strip() for block in blocks("python")] == [cell for cell in code if not cell.startswith("#|")]

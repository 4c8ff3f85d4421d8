"""What a release promises, as plain data. To pin one, run `python tests/release_snapshot.py FOLDER` in its checkout."""

import inspect
import json
import re
import sys
from pathlib import Path

from safetensors import safe_open

import vae_dprior
from vae_dprior.cli import make_parser

PACKAGE = Path(vae_dprior.__file__).parent


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("vae_dprior")


def parameters(function):
    """Each parameter in order, as "name", "name=" if it has a default, and "*name" if it takes keywords only."""
    marks = {"KEYWORD_ONLY": "*", "VAR_POSITIONAL": "...", "VAR_KEYWORD": "**"}
    return [
        marks.get(parameter.kind.name, "") + name + ("" if parameter.default is parameter.empty else "=")
        for name, parameter in inspect.signature(function).parameters.items()
    ]


def calls():
    """The parameters of every public function, constructor and method. A property has none."""
    found = {}
    for name in vae_dprior.__all__:
        thing = getattr(vae_dprior, name)
        if not inspect.isclass(thing):
            found[name] = parameters(thing)
            continue
        found[name] = parameters(thing.__init__) if is_ours(thing.__init__) else []
        for key, member in inspect.getmembers(thing):
            if not key.startswith("_") and inspect.isroutine(member) and is_ours(member):
                found[f"{name}.{key}"] = parameters(member)
            elif not key.startswith("_") and isinstance(member, property) and is_ours(member.fget):
                found[f"{name}.{key}"] = []
    return found


def commands():
    """For each command, its flags and positional arguments: whether each is required, and its choices."""
    subparsers = next(action for action in make_parser()._actions if action.dest == "command")
    return {
        command: {
            flag: {"required": action.required, "choices": list(action.choices or [])}
            for action in parser._actions
            for flag in action.option_strings or [action.dest]
        }
        for command, parser in subparsers.choices.items()
    }


def shipped_layout():
    """The shipped checkpoint without its numbers: its config, and each tensor's shape."""
    config = json.loads((PACKAGE / "pretrained" / "config.json").read_text("utf-8"))
    with safe_open(PACKAGE / "pretrained" / "model.safetensors", "pt") as file:
        shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118 (not a dict)
    config.pop("checksum", None)
    return {"config": config | {"word_labels": config["word_labels"][:5]}, "shapes": shapes}


def notebooks():
    """The code cells that a student runs in each lesson and guide."""
    found = {}
    for path in sorted((PACKAGE.parent / "nbs").glob("[lg]*/*.ipynb")):
        cells = json.loads(path.read_text("utf-8"))["cells"]
        code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
        skipped = re.compile(r"^#\| (slow|gpu|eval: false)", re.M)
        found[f"{path.parent.name}/{path.stem}"] = [cell for cell in code if not skipped.search(cell)]
    return found


if __name__ == "__main__":
    for part in calls, commands, shipped_layout, notebooks:
        lines = [f"{json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in part().items()]
        Path(sys.argv[1], f"{part.__name__}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")

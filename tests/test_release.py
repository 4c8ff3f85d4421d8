"""What was written against a release still works. The files in tests/releases/ are never made again."""

import ast
import json
import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import release_snapshot
import torch
from safetensors.torch import save_file

from vae_dprior import ContraARAE, DPrior, toy_reviews
from vae_dprior.forwarding import MOVED

TESTS = Path(__file__).parent
RELEASES = sorted(path.name for path in (TESTS / "releases").iterdir())
every_release = pytest.mark.parametrize("release", RELEASES)
# These reach furthest into the library, and so rely most on its table of old names.
ALWAYS_RUN = {"lessons/07_objective", "lessons/25_gaps", "lessons/26_restyling"}
# These assert what the weights of their day wrote, and so get those weights. The others get today's.
ABOUT_THE_WEIGHTS = {"lessons/09_steering", "lessons/10_quality", "lessons/25_gaps"}
FEELINGS_AS_DEFAULT = "from vae_dprior.dprior import loading; loading.SHIPPED = loading.FEELINGS_FOLDER"


def pinned(release, part):
    return json.loads((TESTS / "releases" / release / f"{part}.json").read_text("utf-8"))


def breaks(then, now):
    """Whether some call that fitted the parameters `then` may not fit `now`."""
    names = [parameter.rstrip("=") for parameter in now]
    kept = [parameter.rstrip("=") for parameter in then]
    positional = [name for name in kept if not name.startswith("*")]
    required = {parameter for parameter in now if not parameter.endswith("=") and parameter[:2] not in ("**", "..")}
    in_order = [name for name in names if name in kept] == kept
    return not (in_order and names[: len(positional)] == positional and required <= set(then))


@pytest.mark.parametrize(
    ("now", "broken"),
    [
        (["a", "b=", "*c="], False),
        (["a=", "b=", "new=", "*c=", "*more="], False),
        (["b=", "a", "*c="], True),
        (["a", "new=", "b=", "*c="], True),
        (["a", "b", "*c="], True),
        (["a", "*b=", "*c="], True),
        (["a", "b="], True),
        (["a", "b=", "*c=", "*new"], True),
    ],
)
def test_each_kind_of_break_is_seen(now, broken):
    assert breaks(["a", "b=", "*c="], now) == broken


@every_release
def test_public_calls_keep_their_parameters_and_order(release):
    now = release_snapshot.calls()
    for name, then in pinned(release, "calls").items():
        assert name in now and not breaks(then, now[name]), name


@every_release
def test_commands_keep_their_flags(release):
    now = release_snapshot.commands()
    for command, flags in pinned(release, "commands").items():
        for flag, then in flags.items():
            choices = now[command][flag]["choices"]
            assert not choices or then["choices"] and set(then["choices"]) <= set(choices), (command, flag)
        required = {flag for flag, entry in now[command].items() if entry["required"]}
        assert all(flag in flags and flags[flag]["required"] for flag in required), command


@every_release
def test_a_checkpoint_laid_out_as_the_shipped_one_was_loads_whole(release, tmp_path):
    layout = pinned(release, "shipped_layout")
    weights = {name: torch.full(shape, i + 1.0) for i, (name, shape) in enumerate(layout["shapes"].items())}
    save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(layout["config"]), "utf-8")
    model = DPrior.from_pretrained(tmp_path, device="cpu")
    assert model.labels == layout["config"]["labels"]
    loaded = model._stored_weights()
    assert loaded.keys() == weights.keys()
    assert all(loaded[name].float().equal(weights[name]) for name in weights)


@pytest.mark.parametrize(("kind", "folder"), [(DPrior, "dprior"), (ContraARAE, "contra-arae")])
def test_a_run_that_was_stopped_in_format_1_goes_on(kind, folder, tmp_path):
    """The first release was interrupted in this call, after 7 of its 10 steps."""
    shutil.copytree(TESTS / "checkpoints" / "format-1" / "stopped" / folder, tmp_path, dirs_exist_ok=True)
    rows = toy_reviews(40)
    small = {"tune_layers": 0, "prefix_length": 2, "prefix_rank": 4} if kind is DPrior else {}
    model = kind("tiny", device="cpu", **small)
    model.fit(rows.text, rows.label, steps=10, checkpoint_dir=tmp_path, resume=True)
    assert model.steps == 10 and model.history.step.tolist() == list(range(1, 11))


@every_release
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_all_that_a_released_notebook_imports_is_there(release):
    cells = [cell for cells in pinned(release, "notebooks").values() for cell in cells]
    imports = [node for cell in cells for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.ImportFrom)]
    ours = [(node.module, name.name) for node in imports if node.module.startswith("vae_dprior") for name in node.names]
    assert len(ours) > 200
    assert not [(module, name) for module, name in ours if not hasattr(import_module(module), name)]


@pytest.mark.parametrize("old", [old for old in MOVED if ":" in old and "." not in old.partition(":")[2]])
def test_an_old_name_warns_at_the_line_that_uses_it(old):
    module, name = old.split(":")
    with pytest.warns(DeprecationWarning, match=f"{name} is now") as caught:
        getattr(import_module(f"vae_dprior.{module}"), name)
    assert caught[0].filename == __file__


def test_an_old_attribute_can_be_read_and_set():
    generator = DPrior("tiny").network.generator
    other = torch.nn.Identity()
    with pytest.warns(DeprecationWarning, match="Generator.prefix is now Generator.conditioner"):
        generator.prefix = other
        assert generator.prefix is other
    assert generator.conditioner is other


@pytest.mark.parametrize(("release", "name"), [(one, name) for one in RELEASES for name in pinned(one, "notebooks")])
def test_a_released_notebook_runs(release, name, request, tmp_path):
    if name not in ALWAYS_RUN and not request.config.getoption("--all-released-notebooks"):
        pytest.skip("needs --all-released-notebooks")
    script = tmp_path / "notebook.py"
    set_up = ["from IPython.display import display"]
    if name in ABOUT_THE_WEIGHTS:
        set_up.append(FEELINGS_AS_DEFAULT)
    script.write_text("\n\n".join([*set_up, *pinned(release, "notebooks")[name]]), "utf-8")
    environment = os.environ | {"PYTHONPATH": str(TESTS.parent)}
    done = subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]

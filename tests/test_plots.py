"""Plots and tables show users' names as they were typed."""

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from matplotlib import cbook

from vae_dprior import InputError, plot_comparison, plot_losses, show_changes

NAMES = ["cost_$5_vs_$10", "_base", r"a\$b ^{", "my_klass", "method 0"]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn(text):
    """What a `Text` shows, which must not be a formula."""
    if not text.get_parse_math():
        return text.get_text()
    assert not cbook.is_math_text(text.get_text())
    return text.get_text().replace(r"\$", "$")


def test_each_method_has_its_name_and_its_point():
    methods = [*NAMES, 7, "7"]
    table = pd.DataFrame({"method": methods, "shots": 1, "$_$": range(len(methods))})
    ax = plot_comparison(table, "$_$")
    ax.figure.canvas.draw()
    legend = ax.get_legend()
    assert [drawn(text) for text in legend.get_texts()] == [*NAMES, "7", "7"]
    assert drawn(ax.yaxis.label) == "$_$"
    height_of = {line.get_color(): line.get_ydata()[0] for line in ax.lines if len(line.get_ydata()) == 1}
    assert [height_of[handle.get_color()] for handle in legend.legend_handles] == list(range(len(methods)))
    assert [drawn(text).strip() for text in ax.legend().get_texts()] == [*NAMES, "7", "7"]


def test_many_methods_with_long_names_fit_and_can_be_told_apart():
    methods = [f"{i} " + "very long " * 20 for i in range(12)]
    ax = plot_comparison(pd.DataFrame({"method": methods, "shots": 1, "accuracy": 0.5}))
    ax.figure.canvas.draw()
    legend = ax.get_legend()
    assert all(ax.figure.bbox.contains(*corner) for corner in legend.get_window_extent().corners())
    assert len({(handle.get_color(), handle.get_marker()) for handle in legend.legend_handles}) == 12


def test_each_extra_loss_has_a_panel_under_its_name():
    history = pd.DataFrame({"step": [1, 2], "stage": [1, 2], "loss": 9.0, "label_kl": 0.0})
    history = history.assign(**{name: i + 1.0 for i, name in enumerate(NAMES)})
    axes = plot_losses(history)
    axes[0].figure.canvas.draw()
    assert [drawn(ax.title) for ax in axes] == ["label KL", *NAMES]
    assert [ax.lines[0].get_ydata()[0] for ax in axes] == [0, 1, 2, 3, 4, 5]
    assert [ax.get_ylabel() for ax in axes] == ["nats a text"] + ["value"] * len(NAMES)
    with pytest.raises(InputError, match="got 2 axes for 6 terms"):
        plot_losses(history, axes[:2])


def test_a_notebook_is_told_that_prices_are_no_formula():
    rewrites = pd.DataFrame({"source": ["From $5 to $9"], "text": "From $5 to $10", "label": "dear"})
    assert show_changes(rewrites)._repr_html_().startswith('<div class="tex2jax_ignore mathjax_ignore">')

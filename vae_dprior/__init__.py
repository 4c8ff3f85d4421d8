"""Write texts for labels a model never saw. Names load on first use, so importing the package is instant."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "dprior.model": ["DPrior"],
    "arae.model": ["ContraARAE"],
    "evaluation.style_judge": ["StyleJudge"],
    "data.files": ["read_texts"],
    "errors": ["InputError"],
    "evaluation.compare": ["compare"],
    "evaluation.augmenter": ["Augmenter"],
    "evaluation.plots": ["plot_losses"],
    "core.decoding": ["Decoding"],
    "latent.gaussian": ["Posterior"],
    "latent.priors": ["ContentPrior", "MixturePrior", "LabelPrior", "GaussianLabelPrior"],
    "latent.regularizers": ["Regularizer", "MMD", "NoRegularizer"],
    "dprior.quality": ["QualityControl", "LabelMargin", "NearestToLabel", "LowPerplexity", "RandomChoice"],
    "latent.other_priors": [
        *("StandardPrior", "RandomMixturePrior", "EmpiricalPrior", "QuantizedPrior", "CategoricalPrior", "VampPrior"),
        *("StandardLabelPrior", "PointLabelPrior"),
    ],
    "latent.independence": ["HSIC", "Adversary", "IDEL"],
    "evaluation.report": ["report"],
    "evaluation.latents": ["interpolate"],
    "dprior.steering": ["Steering"],
    "dprior.restyling": ["Editing"],
    "evaluation.reading": ["show_changes", "rating_sheet"],
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

"""Write texts for labels a model never saw. Names load on first use, so importing the package is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "dprior.model": ["DPrior"],
    "arae.model": ["ContraARAE"],
    "evaluation.style_judge": ["StyleJudge"],
    "data.files": ["read_texts"],
    "errors": ["InputError"],
    "evaluation.compare": ["compare"],
    "evaluation.augmenter": ["Augmenter"],
    "evaluation.plots": ["plot_losses", "plot_comparison"],
    "evaluation.explorer": ["explore"],
    "baselines.simple": ["NoAugmentation"],
    "core.parts": ["Part"],
    "core.decoding": ["Decoding"],
    "latent.gaussian": ["Posterior"],
    "latent.priors": ["ContentPrior", "MixturePrior", "LabelPrior", "GaussianLabelPrior"],
    "latent.regularizers": ["Regularizer", "MMD", "NoRegularizer"],
    "dprior.quality": ["Pool", "QualityControl", "LabelMargin", "NearestToLabel", "LowPerplexity", "RandomChoice"],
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

if TYPE_CHECKING:  # the same names, for editors and type checkers
    from .arae.model import ContraARAE as ContraARAE
    from .baselines.simple import NoAugmentation as NoAugmentation
    from .core.decoding import Decoding as Decoding
    from .core.parts import Part as Part
    from .data.files import read_texts as read_texts
    from .dprior.model import DPrior as DPrior
    from .dprior.quality import (
        Pool as Pool,
        QualityControl as QualityControl,
        LabelMargin as LabelMargin,
        NearestToLabel as NearestToLabel,
        LowPerplexity as LowPerplexity,
        RandomChoice as RandomChoice,
    )
    from .dprior.restyling import Editing as Editing
    from .dprior.steering import Steering as Steering
    from .errors import InputError as InputError
    from .evaluation.augmenter import Augmenter as Augmenter
    from .evaluation.compare import compare as compare
    from .evaluation.explorer import explore as explore
    from .evaluation.latents import interpolate as interpolate
    from .evaluation.plots import plot_losses as plot_losses, plot_comparison as plot_comparison
    from .evaluation.reading import show_changes as show_changes, rating_sheet as rating_sheet
    from .evaluation.report import report as report
    from .evaluation.style_judge import StyleJudge as StyleJudge
    from .latent.gaussian import Posterior as Posterior
    from .latent.independence import HSIC as HSIC, Adversary as Adversary, IDEL as IDEL
    from .latent.other_priors import (
        StandardPrior as StandardPrior,
        RandomMixturePrior as RandomMixturePrior,
        EmpiricalPrior as EmpiricalPrior,
        QuantizedPrior as QuantizedPrior,
        CategoricalPrior as CategoricalPrior,
        VampPrior as VampPrior,
        StandardLabelPrior as StandardLabelPrior,
        PointLabelPrior as PointLabelPrior,
    )
    from .latent.priors import (
        ContentPrior as ContentPrior,
        MixturePrior as MixturePrior,
        LabelPrior as LabelPrior,
        GaussianLabelPrior as GaussianLabelPrior,
    )
    from .latent.regularizers import Regularizer as Regularizer, MMD as MMD, NoRegularizer as NoRegularizer


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

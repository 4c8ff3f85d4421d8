"""Write texts for labels a model never saw. Names load on first use, so importing the package is instant."""

__version__ = "0.1.0"

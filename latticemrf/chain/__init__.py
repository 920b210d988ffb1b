"""Linear-chain conditional random fields."""

from typing import TYPE_CHECKING

from latticemrf.chain.model import Chain
from latticemrf.chain.rules import TagRules, tag_rules

if TYPE_CHECKING:
    from latticemrf.chain.crf.estimator import ChainCRF

__all__ = ["Chain", "ChainCRF", "TagRules", "tag_rules"]


def __getattr__(name: str) -> type:
    """Import scikit-learn only for those who ask for the estimator."""
    if name != "ChainCRF":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from latticemrf.chain.crf.estimator import ChainCRF

    return ChainCRF

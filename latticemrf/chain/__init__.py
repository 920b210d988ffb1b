"""Linear-chain conditional random fields."""

from latticemrf.chain.model import Chain
from latticemrf.chain.rules import TagRules, tag_rules

__all__ = ["Chain", "TagRules", "tag_rules"]

"""A general-purpose vector without the hidden attributes."""

from attrveil.hiders.embedding.hider import EmbeddingHider
from attrveil.hiders.embedding.release import Embedding

__all__ = ["Embedding", "EmbeddingHider"]

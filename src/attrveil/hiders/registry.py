"""The hiders by their --method names."""

from attrveil.hiders.adversarial import AdversarialHider
from attrveil.hiders.base import Hider
from attrveil.hiders.code.hider import CodeHider
from attrveil.hiders.embedding import EmbeddingHider
from attrveil.hiders.linear import LinearHider

HIDERS: dict[str, type[Hider]] = {
    each.name: each for each in (AdversarialHider, CodeHider, EmbeddingHider, LinearHider)
}

"""Subreddit embeddings, and the neighbours, analogies, axes and map that are computed from them.

`EMBEDDINGS` maps each value of the `method` option to the class that implements it.
"""

from subatlas.choices import MethodName
from subatlas.models.embeddings.base import Embedding
from subatlas.models.embeddings.community2vec import ExplicitEmbedding, GloveEmbedding, PcaEmbedding
from subatlas.models.embeddings.svd import SvdEmbedding

EMBEDDINGS: dict[MethodName, type[Embedding]] = {
    "svd": SvdEmbedding,
    "explicit": ExplicitEmbedding,
    "pca": PcaEmbedding,
    "glove": GloveEmbedding,
}

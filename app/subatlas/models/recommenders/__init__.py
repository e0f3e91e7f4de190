"""The models that recommend subreddits to users. Each is a module named in `choices.ModelName`."""

from importlib import import_module

from subatlas.models.recommenders.base import Recommender


def load_recommender_class(model: str) -> type[Recommender]:
    """Import the module named `model`, and return its class: `KnnRecommender` for "knn".

    The import is deferred until this call because some of the modules are slow to import.
    """
    module = import_module(f"{__name__}.{model}")
    model_class: type[Recommender] = getattr(module, f"{model.capitalize()}Recommender")
    return model_class

"""The baseline of `serving.py`: FastAPI routes over implicit's ALS and gensim's `KeyedVectors`.

It reuses subatlas's validation, logging and metrics, so that only the model code differs.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import orjson
from baseline_als import fit_als
from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from gensim.models import KeyedVectors
from prometheus_client import CollectorRegistry
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from subatlas.api.metrics import RequestMetrics
from subatlas.api.middleware import RequestMiddleware
from subatlas.api.routes import QueryParameters
from subatlas.api.server import reserve_address, run_server, start_listening
from subatlas.api.validation import RequestModelRoute
from subatlas.arrays import get_row_columns
from subatlas.models.embeddings.svd import SvdModel
from subatlas.query import requests
from subatlas.settings import Settings
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.repository import SnapshotRepository
from subatlas.snapshot.sections import Activity

REASON_COUNT = 3


def make_response(snapshot: Snapshot, **fields: object) -> Response:
    """Serialize `fields` with orjson, since FastAPI's encoder would dominate the request time."""
    body = orjson.dumps({"snapshot": snapshot.directory.name, **fields})
    return Response(body, media_type="application/json")


def add_recommendation_routes(router: APIRouter, snapshot: Snapshot) -> None:
    """Fit ALS on the activity of `snapshot`, and add the routes for known users and newcomers."""
    model, confidence = fit_als(snapshot.open_section(Activity).counts)
    item_factors = model.item_factors
    names = snapshot.subreddits.all_names
    subreddit_indices = {name: index for index, name in enumerate(names)}
    user_indices = {name: index for index, name in enumerate(snapshot.users.get_names())}

    def get_known_indices(subreddits: Iterable[str]) -> list[int]:
        return sorted({subreddit_indices[name] for name in subreddits if name in subreddit_indices})

    def rank_subreddits(
        user_index: int | None, user_items: csr_matrix, request: requests.RecommendationOptions
    ) -> list[object]:
        """Return the result rows for one row `user_items`. A newcomer's `user_index` is None."""
        top_indices, scores = model.recommend(
            user_index or 0,
            user_items,
            N=request.k,
            filter_items=get_known_indices(request.exclude) or None,
            recalculate_user=user_index is None,
        )
        # The reasons are the user's most similar subreddits: implicit's `explain` is far slower.
        distances = -item_factors[top_indices] @ item_factors[user_items.indices].T
        reason_indices = user_items.indices[np.argsort(distances)[:, :REASON_COUNT]]
        return [
            {
                "subreddit": names[index],
                "score": score,
                "because": [names[reason] for reason in reasons],
            }
            for index, score, reasons in zip(
                top_indices.tolist(), scores.tolist(), reason_indices.tolist(), strict=True
            )
        ]

    @router.get("/users/{name}/recommendations")
    async def recommend_for_user(
        http_request: Request, request: QueryParameters[requests.UserRecommendationRequest]
    ) -> Response:
        if (user_index := user_indices.get(request.user)) is None:
            raise HTTPException(404)
        results = rank_subreddits(user_index, confidence[user_index], request)
        return make_response(snapshot, user=request.user, model="als", unknown=[], results=results)

    @router.get("/recommendations")
    async def recommend_for_newcomer(
        http_request: Request, request: QueryParameters[requests.NewcomerRecommendationRequest]
    ) -> Response:
        liked_indices = get_known_indices(request.subreddit)
        weights = np.full(len(liked_indices), np.log1p(requests.DEFAULT_LIKE_WEIGHT), np.float32)
        user_items = csr_matrix((weights, liked_indices, [0, len(liked_indices)]), (1, len(names)))
        results = rank_subreddits(None, user_items, request)
        return make_response(
            snapshot, subreddits=request.subreddit, model="als", unknown=[], results=results
        )


def add_vector_routes(router: APIRouter, snapshot: Snapshot) -> None:
    """Load the SVD vectors of `snapshot` into gensim, and add the analogy and similar routes."""
    svd_vectors = snapshot.open_section(SvdModel).vectors
    subreddit_users = snapshot.open_section(Activity).counts.T.tocsr()
    names = snapshot.subreddits.all_names[: len(svd_vectors)]
    keyed_vectors = KeyedVectors(svd_vectors.shape[1])
    keyed_vectors.add_vectors(names, np.array(svd_vectors))
    users_by_subreddit = {
        name: np.array(get_row_columns(subreddit_users, index)) for index, name in enumerate(names)
    }

    def find_nearest(plus: Iterable[str], minus: Iterable[str], k: int) -> list[dict[str, object]]:
        try:
            matches = keyed_vectors.most_similar(list(plus), list(minus), topn=k)
        except KeyError:
            raise HTTPException(404) from None
        return [{"subreddit": name, "score": score} for name, score in matches]

    @router.get("/analogy")
    async def solve_analogy(
        http_request: Request, request: QueryParameters[requests.AnalogyRequest]
    ) -> Response:
        results = find_nearest(request.plus, request.minus, request.k)
        return make_response(
            snapshot, plus=request.plus, minus=request.minus, method=request.method, results=results
        )

    @router.get("/subreddits/{name}/similar")
    async def find_similar(
        http_request: Request, request: QueryParameters[requests.SimilarSubredditsRequest]
    ) -> Response:
        results = find_nearest([request.subreddit], [], request.k)
        member_mask = np.zeros(subreddit_users.shape[1], bool)
        member_mask[users_by_subreddit[request.subreddit]] = True
        for result in results:
            shared_mask = member_mask[users_by_subreddit[str(result["subreddit"])]]
            result["shared_users"] = int(np.count_nonzero(shared_mask))
        return make_response(
            snapshot, subreddit=request.subreddit, method=request.method, results=results
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a data directory whose snapshot has svd")
    snapshot = Snapshot(SnapshotRepository(parser.parse_args().data).get_current())
    app = FastAPI(telemetry={"tracing": False, "metrics": False, "logs": False})
    app.router.route_class = RequestModelRoute
    add_recommendation_routes(app.router, snapshot)
    add_vector_routes(app.router, snapshot)
    app.add_middleware(
        RequestMiddleware, metrics=RequestMetrics(CollectorRegistry()), settings=Settings()
    )
    listener = reserve_address("127.0.0.1", 0)
    print(f"Serving at {start_listening(listener)}", flush=True)
    with threadpool_limits(1):  # One thread, like a subatlas worker.
        run_server(lambda: app, listener, worker_count=1)


if __name__ == "__main__":
    main()

"""Each method of the Python API has the parameters and defaults of its request model."""

import inspect
import pydoc

import pytest

from subatlas import Client, Local
from subatlas.query import change_requests, graph_requests, requests
from subatlas.query.plot_requests import PlotOptions

# Method name, request model, and the field for each parameter whose name differs. None marks a
# parameter that is not a field of the model.
METHOD_SPECS = [
    ("recommend", requests.UserRecommendationRequest, {"likes": None}),
    ("recommend_for", requests.RecommendationOptions, {"subreddits": None}),
    ("recommend_batch", requests.BatchRequest, {}),
    ("topic", requests.TopicRequest, {}),
    ("similar", requests.SimilarSubredditsRequest, {}),
    ("analogy", requests.ResampledAnalogyRequest, {}),
    ("axis", requests.ResampledAxisRequest, {}),
    ("overlap", requests.OverlapRequest, {}),
    ("clusters", requests.ClustersRequest, {}),
    ("search", requests.SearchRequest, {}),
    ("map", requests.MapRequest, {}),
    ("subreddit", requests.SubredditRequest, {"name": "subreddit"}),
    ("user", requests.UserRequest, {"name": "user"}),
    ("similar_users", requests.SimilarUsersRequest, {"name": "user"}),
    ("interactions", graph_requests.InteractionsRequest, {}),
    ("users", graph_requests.SubgraphRankingRequest, {}),
    ("bridges", graph_requests.BridgesRequest, {}),
    ("user_communities", graph_requests.UserCommunitiesRequest, {}),
    ("user_community", graph_requests.UserCommunityRequest, {}),
    ("path", graph_requests.PathRequest, {}),
    ("status", requests.StatusRequest, {}),
    ("compare", requests.CompareRequest, {"subreddit": None}),
    ("timeline", requests.TimelineRequest, {"subreddit": None}),
    ("axis_users", change_requests.AxisScoresRequest, {}),
    ("axis_periods", change_requests.AxisScoresRequest, {}),
    ("axis_subreddits", change_requests.AxisSubredditsRequest, {}),
    ("drift", change_requests.DriftRequest, {}),
    ("period_vectors", change_requests.SegmentOptions, {}),
    ("export", requests.ExportRequest, {}),
    ("plot", PlotOptions, {"chart": None, "names": None, "out": None}),
]
LOCAL_METHODS_WITHOUT_REQUEST = {"activity", "bots", "publish", "vectors"}
WRITE_METHODS = {"record_events", "clear_events", "forget"}


@pytest.mark.parametrize(("method_name", "request_class", "field_by_parameter"), METHOD_SPECS)
def test_signature_matches_request_model(method_name, request_class, field_by_parameter):
    method = getattr(Local, method_name)
    _, *parameters = inspect.signature(method).parameters.values()
    default_by_field = {
        field_by_parameter.get(parameter.name, parameter.name): parameter.default
        for parameter in parameters
    }
    default_by_field.pop(None, None)
    assert default_by_field == {
        name: inspect.Parameter.empty if field.is_required() else field.default
        for name, field in request_class.model_fields.items()
    }
    for parameter in parameters:
        assert parameter.annotation is not inspect.Parameter.empty
        assert f"{parameter.name}: " in method.__doc__


def test_every_public_method_is_checked():
    public_methods = {name for name in dir(Local) if not name.startswith("_")}
    assert (
        public_methods - WRITE_METHODS
        == {name for name, _, _ in METHOD_SPECS} | LOCAL_METHODS_WITHOUT_REQUEST
    )


def test_help_lists_every_recommendation_option():
    help_text = pydoc.render_doc(Client.recommend)
    assert [name for name in requests.BatchQuery.model_fields if f"{name}: " not in help_text] == []

"""The panels, by name."""

from subatlas.plot import (
    activity,
    comment_volume,
    conversations,
    evaluation,
    karma,
    subreddit_map,
    subreddit_queries,
    user_graph,
)

PANELS = {
    panel.name: panel
    for panel in (
        *subreddit_map.PANELS,
        *subreddit_queries.PANELS,
        *activity.PANELS,
        *comment_volume.PANELS,
        *karma.PANELS,
        *conversations.PANELS,
        *user_graph.PANELS,
        *evaluation.PANELS,
    )
}

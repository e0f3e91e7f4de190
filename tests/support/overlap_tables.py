"""Overlap tables derived from generated memberships, and a loopback server for files."""

from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import combinations, product
from threading import Thread

import numpy as np

LEAGUES = ("nba", "nfl", "nhl", "mlb")
CITIES = ("chicago", "boston", "denver", "dallas", "miami", "seattle")
TEAM_BY_LEAGUE_AND_CITY = {
    (league, city): f"{city}_{league}_team" for league, city in product(LEAGUES, CITIES)
}
ADULT_SEED_NAMES = ("gonewild", "nsfw_knots", "hentai")
INFERRED_ADULT_NAME = "velvetroom"
"""Has a neutral name, so only the users that it shares with the adult seeds identify it."""
SUBREDDIT_NAMES = [
    *LEAGUES,
    *CITIES,
    *TEAM_BY_LEAGUE_AND_CITY.values(),
    *ADULT_SEED_NAMES,
    INFERRED_ADULT_NAME,
]

NOISE_PROBABILITY = 0.002
JOIN_PROBABILITY = 0.7
ADULT_USER_INTERVAL = 20


def generate_memberships(user_count=4000):
    """Return a 0/1 matrix of shape (user_count, len(SUBREDDIT_NAMES)).

    One user in `ADULT_USER_INTERVAL` joins the adult subreddits. Each of the others joins a league,
    a city and their team. Each join happens with `JOIN_PROBABILITY`.
    """
    rng = np.random.default_rng(0)
    memberships = rng.random((user_count, len(SUBREDDIT_NAMES))) < NOISE_PROBABILITY
    for user_index, row in enumerate(memberships):
        league = rng.choice(LEAGUES)
        city = rng.choice(CITIES)
        if user_index % ADULT_USER_INTERVAL:
            interests = (league, city, TEAM_BY_LEAGUE_AND_CITY[league, city])
        else:
            interests = (*ADULT_SEED_NAMES, INFERRED_ADULT_NAME)
        for name in interests:
            row[SUBREDDIT_NAMES.index(name)] |= rng.random() < JOIN_PROBABILITY
    return memberships.astype(int)


def write_overlap_tables(directory, gram, names=SUBREDDIT_NAMES, min_count=1):
    """Write the Gram matrix `gram` as `overlaps.csv` and `sizes.csv` in `directory`.

    Pairs with a count under `min_count` are omitted. Returns the paths as keywords for `build`.
    """
    pair_lines = (
        f"{names[first]},{names[second]},{gram[first, second]}\n"
        for first, second in combinations(range(len(names)), 2)
        if gram[first, second] >= min_count
    )
    size_lines = (f"{name},{size}\n" for name, size in zip(names, gram.diagonal(), strict=True))
    paths = {"overlaps": directory / "overlaps.csv", "sizes": directory / "sizes.csv"}
    paths["overlaps"].write_text("a,b,count\n" + "".join(pair_lines))
    paths["sizes"].write_text("subreddit,size\n" + "".join(size_lines))
    return paths


def write_generated_overlap_tables(directory):
    """Write the tables of `generate_memberships()`, and return the paths as `build` keywords."""
    memberships = generate_memberships()
    return write_overlap_tables(directory, memberships.T @ memberships)


@contextmanager
def serve_directory(directory):
    """Serve `directory` on loopback. Yield the base URL and the list of requested paths."""
    requested_paths = []

    class RecordingFileHandler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requested_paths.append(self.path)

    handler_factory = partial(RecordingFileHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler_factory) as server:
        server.socket.listen(128)
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requested_paths
        finally:
            server.shutdown()

"""Prometheus metrics. Their labels have route templates, and so no user name."""

import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cache
from time import time
from typing import Any

from fastapi import Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from subatlas.runtime import METRICS_DIRECTORY_VARIABLE

LATENCY_BUCKETS_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)


class RequestMetrics:
    """The metrics that requests update, registered in `registry`."""

    def __init__(self, registry: CollectorRegistry) -> None:
        latency_histogram = Histogram(
            "subatlas_request_seconds",
            "Time to answer a request",
            ["method", "route", "status"],
            buckets=LATENCY_BUCKETS_SECONDS,
            registry=registry,
        )
        # Cached, because `labels` validates its arguments and takes a lock on every call.
        self.get_latency_histogram = cache(latency_histogram.labels)
        # Two counters, because a ratio cannot be summed over workers or limited to a time range.
        self._result_counter = Counter(
            "subatlas_recommendations", "Recommended subreddits returned", registry=registry
        )
        self._filler_counter = Counter(
            "subatlas_filler_recommendations",
            "Recommended subreddits that were popular filler",
            registry=registry,
        )
        self._event_counter = Counter(
            "subatlas_events",
            "Events received, by what became of them",
            ["outcome"],
            registry=registry,
        )

    def count_events(self, body: Mapping[str, Any]) -> None:
        """Count the events in `body`, a response to a batch of them."""
        for outcome in ("accepted", "duplicates", "forgotten"):
            self._event_counter.labels(outcome).inc(body[outcome])

    def count_recommendations(self, body: Mapping[str, Any]) -> None:
        """Count the results and the filler in `body`, a recommendation or batch response."""
        for answer in body.get("answers", (body,)):
            if results := answer.get("results"):
                self._result_counter.inc(len(results))
                if filler_results := [result for result in results if "filler" in result]:
                    self._filler_counter.inc(len(filler_results))


class SnapshotAgeCollector(Collector):
    """Reports the time since `build_time`. Each scrape computes it, so no worker stores it."""

    def __init__(self, build_time: datetime) -> None:
        self._build_time = build_time

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "subatlas_snapshot_age_seconds",
            "Time since the served snapshot was built or updated",
            time() - self._build_time.timestamp(),
        )


def render_metrics(registry: CollectorRegistry, build_time: datetime) -> Response:
    """Return the metrics of `registry`, or of all workers, in Prometheus's text format.

    `build_time` is that of the snapshot in service.
    """
    if METRICS_DIRECTORY_VARIABLE in os.environ:
        # Each worker writes its metrics to a shared directory, so any of them can report all.
        registry = CollectorRegistry()
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    content = generate_latest(registry) + generate_latest(SnapshotAgeCollector(build_time))
    return Response(content, media_type=CONTENT_TYPE_LATEST)

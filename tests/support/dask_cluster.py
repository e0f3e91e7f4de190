"""A Dask cluster for tests, bound to the loopback interface."""

from distributed import LocalCluster


def start_loopback_cluster(worker_count: int) -> LocalCluster:
    """Start a cluster of `worker_count` single-threaded worker processes."""
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        # The scheduler serves its health routes on this address even without a dashboard.
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )

"""Selecting the records and the steps of one build."""

from collections.abc import Collection
from dataclasses import dataclass, field

from subatlas.pipeline.steps import BUILD_STEPS, BuildStep
from subatlas.settings import Settings
from subatlas_loaders.store.record_filter import RecordFilter


@dataclass(frozen=True)
class BuildPlan:
    """The options of one build. The default runs every step on every stored record."""

    record_filter: RecordFilter = field(default_factory=RecordFilter)
    """A build replaces its `seed` with that of the settings."""
    skip: Collection[str] = ()
    """The names of steps that do not run, even if another step requires them."""
    only: Collection[str] = ()
    """If not empty, only these steps run, with those that they require."""
    cluster_address: str | None = None
    """The address of a Dask scheduler, whose workers then aggregate the records."""

    @property
    def steps(self) -> list[BuildStep]:
        """The steps that run, in execution order."""
        selected_names = set(self.only or BUILD_STEPS)
        # Requirements precede their step, so one backward pass computes the transitive closure.
        for build_step in reversed(BUILD_STEPS.values()):
            if build_step.name in selected_names:
                selected_names.update(build_step.requires)
        selected_names.difference_update(self.skip)
        return [
            build_step
            for build_step in BUILD_STEPS.values()
            if build_step.name in selected_names or not build_step.is_optional
        ]

    @property
    def unselected_step_names(self) -> list[str]:
        """The steps that do not run because `only` omits them, in execution order."""
        accounted_names = {*(build_step.name for build_step in self.steps), *self.skip}
        return [name for name in BUILD_STEPS if name not in accounted_names]

    def check_settings(self, settings: Settings) -> None:
        """Raise `SubatlasError` if one of `steps` would reject `settings`."""
        for build_step in self.steps:
            if build_step.check_settings:
                build_step.check_settings(settings)

    def explain_omission(self, step_name: str, command: str) -> str:
        """Return why `step_name` does not run, and how to run it with `command`."""
        if step_name in self.skip:
            return f"{step_name} was skipped. Run `{command}` without --skip {step_name}."
        return (
            f"{step_name} was not built. "
            f"Run `{command}` with --only {step_name} too, or without --only."
        )

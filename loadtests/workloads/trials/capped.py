"""This trial runs another one with less memory for each side than its data needs."""

from dataclasses import dataclass

from loadtests.data.datasets import Dataset
from loadtests.workloads.rounds import Result
from loadtests.workloads.stage import Stage
from loadtests.workloads.trials import Trial


@dataclass(frozen=True)
class Capped:
    """The sides stay capped afterwards, so this must be the last trial on its data set."""

    trial: Trial

    @property
    def dataset(self) -> Dataset:
        return self.trial.dataset

    def run(self, stage: Stage) -> Result:
        stage.load(self.dataset, stage.sides)
        notes = []
        for side in stage.sides:
            cgroup = stage.cgroups[side.name]
            side.restart_within(cgroup)
            side.pause()
            size = side.disk_bytes()
            notes.append(
                f"{side.name}: {size / 1e6:,.0f} MB on disk,"
                f" {size / cgroup.limit:.1f} times its cap of {cgroup.limit / 1e6:,.0f} MB"
            )
        result = self.trial.run(stage)
        result.notes.extend(notes)
        return result

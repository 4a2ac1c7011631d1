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
            share, cap = side.disk_bytes() / cgroup.limit, f"{cgroup.limit / 1e6:,.0f} MB"
            notes.append(f"{side.name}: starts with data of {share:.1f} times its cap of {cap}")
        result = self.trial.run(stage)
        result.notes.extend(notes)
        return result

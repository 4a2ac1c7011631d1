"""Running one workload on each side in turn, under the same conditions."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from loadtests import wrk
from loadtests.sides import Lodestore, Peer, Side
from loadtests.workloads import Draw, Workload
from loadtests.wrk import Request, Round

WARM_UP_SHARE = 1 / 3
FEW_CONNECTIONS = 64  # A small scale thins a crowd down to this, and no further.


@dataclass(frozen=True)
class Method:
    rounds: int
    seconds: float
    scale: float
    load_core: int


@dataclass(frozen=True)
class Result:
    workload: Workload
    connections: int
    rounds: dict[str, list[Round]]
    """Each side's measured rounds, by its name."""
    failures: list[str]

    def rate(self, side: str) -> float:
        return statistics.median(each.rate for each in self.rounds[side])

    def spread(self, side: str) -> float:
        """Half the range of a side's rounds, as a share of their median."""
        rates = [each.rate for each in self.rounds[side]]
        return (max(rates) - min(rates)) / 2 / (self.rate(side) or 1)

    @property
    def ratio(self) -> float | None:
        """Lodestore's throughput over the peer's, if both ran and nothing failed."""
        if self.failures or self.rounds.keys() != {Lodestore.name, Peer.name}:
            return None
        return self.rate(Lodestore.name) / self.rate(Peer.name)


def measure(
    workload: Workload, sides: Sequence[Side], draw: Draw, method: Method, script: Path
) -> Result:
    """Check the answers of paused sides, warm them up, and time them. `script` is scratch space."""
    failures = check_answers(sides, [workload.request(draw) for _ in range(workload.samples)])
    scaled = max(FEW_CONNECTIONS, round(workload.connections * method.scale))
    connections = min(workload.connections, scaled)

    rounds: dict[str, list[Round]] = {side.name: [] for side in sides}
    for number in range(1 + method.rounds):
        warming_up = number == 0
        seconds = method.seconds * WARM_UP_SHARE if warming_up else method.seconds
        length = connections + math.ceil(workload.ceiling * seconds)
        wrk.write_script(script, (workload.request(draw) for _ in range(length)))
        for side in reversed(sides) if number % 2 else sides:
            with side.awake():
                timed = wrk.replay(
                    script,
                    side.url,
                    headers=side.headers,
                    connections=connections,
                    seconds=seconds,
                    core=method.load_core,
                )
            if timed.errors or not timed.answers:
                failures.append(f"{side.name}: {timed.errors} errors, {timed.answers} answers")
            if not warming_up:
                rounds[side.name].append(timed)
    return Result(workload, connections, rounds, failures)


def check_answers(sides: Sequence[Side], requests: Sequence[Request]) -> list[str]:
    """Describe the first request that a side refuses or that the sides answer differently."""
    answers = {}
    for side in sides:
        with side.awake():
            answers[side.name] = [
                side.http.request(method, path, content=body) for method, path, body in requests
            ]
    for request, *responses in zip(requests, *answers.values(), strict=True):
        first = responses[0]
        if not all(each.is_success and each.json() == first.json() for each in responses):
            said = (
                f"{name} said {each.status_code} {each.text}"
                for name, each in zip(answers, responses, strict=True)
            )
            return [f"{request.method} {request.path}: {'; '.join(said)}"]
    return []

"""Run workloads on Lodestore and on the MongoDB-backed peer, and print the ratios."""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from loadtests import HarnessError, report, tools, wrk
from loadtests.processes import prepare_to_supervise
from loadtests.replicated import REPLICATED_SIDES
from loadtests.rounds import Method
from loadtests.sides import SIDES, Side
from loadtests.stage import Stage
from loadtests.workloads import CLUSTER_WORKLOADS, WORKLOADS, Workload

NAMES = list(dict.fromkeys(workload.name for workload in WORKLOADS))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m loadtests.bench", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME[:CASE]", help=f"default: all of {', '.join(NAMES)}")
    add("--scale", type=float, default=1, help="share of the full data and crowd (default: 1)")
    add("--rounds", type=int, default=3, help="measured rounds for each side (default: 3)")
    add("--seconds", type=float, default=2, help="length of a round (default: 2)")
    add("--only", choices=SIDES, help="run one side alone")
    add("--cluster", action="store_true", help="compare three nodes with a replica set of three")
    add("--work", type=Path, default=tools.CHECKOUT / ".bench", help="folder for data and results")
    options = parser.parse_args()
    for name in options.names:
        if not choose([name], options.cluster):
            known = dict.fromkeys(each.name for each in choose([], options.cluster))
            parser.error(f"no workload is named {name}; choose from {', '.join(known)}")
    if min(options.scale, options.rounds, options.seconds) <= 0:
        parser.error("--scale, --rounds and --seconds must be positive")
    return options


def choose(names: list[str], cluster: bool = False) -> list[Workload]:
    wanted = set(names or NAMES)
    offered = CLUSTER_WORKLOADS if cluster else WORKLOADS
    return [each for each in offered if wanted & {each.name, f"{each.name}:{each.case}"}]


def run(options: argparse.Namespace) -> bool:
    """Run the benchmarks, and say whether every request got the right answer."""
    prepare_to_supervise()
    wrk.check_installed()
    cores = psutil.Process().cpu_affinity()
    if len(cores) < 2:
        raise HarnessError("The benchmarks need two cores: one to serve and one to make the load.")
    method = Method(options.rounds, options.seconds, options.scale, load_core=cores[0])
    work: Path = options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)

    with ExitStack() as stack:
        # Not the system's temporary folder: that may be in memory, where fsync costs nothing.
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="run-", dir=work)))
        sides: list[Side] = []
        kinds = REPLICATED_SIDES if options.cluster else SIDES
        for name in [options.only] if options.only else kinds:
            sides.append(stack.enter_context(kinds[name](scratch / name, core=cores[-1])))
            sides[-1].pause()
        stage = Stage(sides, method, cache=work / "data")

        print(report.HEADER, flush=True)
        results = []
        for workload in choose(options.names, options.cluster):
            result = workload.trial.run(stage)
            print(report.row(workload, result), flush=True)
            results.append((workload, result))

    versions = {side.name: side.version for side in sides}
    saved = work / ("cluster-results" if options.cluster else "results")
    print(f"\nSaved {report.save(results, method, versions, saved)}")
    return not any(result.failures for _, result in results)


if __name__ == "__main__":
    try:
        sys.exit(0 if run(parse_options()) else "Some requests failed or got wrong answers.")
    except HarnessError as error:
        sys.exit(str(error))

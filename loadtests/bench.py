"""Run workloads on Lodestore and on the MongoDB-backed peer, and print the ratios."""

import argparse
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path

import httpx
from pymongo.errors import PyMongoError

from loadtests import HarnessError
from loadtests.clients import wrk
from loadtests.command import finish, parser_for, scratch
from loadtests.harness import cgroups
from loadtests.harness.processes import prepare_to_supervise, serving_and_loading_cores
from loadtests.harness.replicated import REPLICATED_SIDES
from loadtests.harness.sides import SIDES, TRANSACTIONAL_SIDES, Side
from loadtests.reporting import charts, report
from loadtests.workloads.catalogue import CLUSTER_WORKLOADS, WORKLOADS, Workload
from loadtests.workloads.rounds import Method, Result
from loadtests.workloads.stage import Stage
from loadtests.workloads.trials.capped import Capped

NAMES = list(dict.fromkeys(workload.name for workload in WORKLOADS))
UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


def size(text: str) -> int:
    unit = UNITS.get(text[-1:].upper())
    return int(text[:-1]) * unit if unit else int(text)


def parse_options() -> argparse.Namespace:
    parser = parser_for("bench", __doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME[:CASE]", help=f"default: all of {', '.join(NAMES)}")
    add("--scale", type=float, default=1, help="share of the full data and crowd (default: 1)")
    add("--rounds", type=int, default=3, help="measured rounds for each side (default: 3)")
    add("--seconds", type=float, default=2, help="length of a round (default: 2)")
    add("--only", choices=SIDES, help="run one side alone")
    add("--cluster", action="store_true", help="compare three nodes with a replica set of three")
    add(
        "--memory", type=size, metavar="BYTES", help="add the capped cases, with a cap such as 384M"
    )
    add("--generate", action="store_true", help="only make the data files, for a later run")
    options = parser.parse_args()
    for name in options.names:
        if not choose([name], options.cluster, capped=True):
            known = dict.fromkeys(each.name for each in choose([], options.cluster))
            parser.error(f"no workload is named {name}; choose from {', '.join(known)}")
        if options.memory is None and not choose([name], options.cluster):
            parser.error(f"{name} needs --memory")
    if min(options.scale, options.rounds, options.seconds) <= 0:
        parser.error("--scale, --rounds and --seconds must be positive")
    if options.memory is not None and (options.memory <= 0 or options.cluster):
        parser.error("--memory must be positive, and is not for a cluster")
    return options


def choose(names: list[str], cluster: bool = False, capped: bool = False) -> list[Workload]:
    wanted = set(names or NAMES)
    return [
        each
        for each in (CLUSTER_WORKLOADS if cluster else WORKLOADS)
        if wanted & {each.name, f"{each.name}:{each.case}"}
        and (capped or not isinstance(each.trial, Capped))
    ]


def run(options: argparse.Namespace) -> bool:
    """Run the benchmarks, and return whether every request got the right answer."""
    work: Path = options.work
    chosen = choose(options.names, options.cluster, capped=bool(options.memory))
    if options.generate:
        for workload in chosen:
            workload.trial.dataset.generate(options.scale, work / "data")
        return True

    prepare_to_supervise()
    wrk.check_installed()
    cores = serving_and_loading_cores()
    spare_core = cores[-2] if len(cores) > 2 else None
    method = Method(options.rounds, options.seconds, options.scale, cores[0], spare_core)
    names = [name for name in SIDES if options.only in (None, name)]
    record = report.Record(work / ("cluster-results" if options.cluster else "results"), method)

    with ExitStack() as stack:
        groups = {}
        if options.memory:
            groups = stack.enter_context(cgroups.capped(options.memory, names))
        print(report.HEADER, flush=True)
        for dataset, workloads in groupby(chosen, lambda each: each.trial.dataset):
            single = TRANSACTIONAL_SIDES if dataset.transactional else SIDES
            kinds = REPLICATED_SIDES if options.cluster else single
            with _started({name: kinds[name] for name in names}, work, cores[-1]) as sides:
                _run_on(Stage(sides, method, work / "data", groups), workloads, record)

    chart = work / "charts" / record.path.with_suffix(".svg").name
    charts.ratios(record.results, chart)
    print(f"\nSaved {record.path} and {chart}")
    return not any(result["failures"] for result in record.results)


@contextmanager
def _started(kinds: Mapping[str, type[Side]], work: Path, core: int) -> Iterator[list[Side]]:
    """Start empty sides, so that earlier data sets affect neither their size nor their speed."""
    with ExitStack() as stack:
        folder = stack.enter_context(scratch(work))
        sides = []
        for name, kind in kinds.items():
            sides.append(stack.enter_context(kind(folder / name, core)))
            sides[-1].pause()
        yield sides


def _run_on(stage: Stage, workloads: Iterable[Workload], record: report.Record) -> None:
    """Run the workloads of one data set. If one raises an error, the rest fail without running."""
    broken = False
    for workload in workloads:
        try:
            untried = Result(failures=["not run, after an earlier failure"])
            result = untried if broken else workload.trial.run(stage)
        except (HarnessError, httpx.HTTPError, PyMongoError) as error:
            result, broken = Result(failures=[str(error) or repr(error)]), True
        print(report.row(workload, result), flush=True)
        record.footprints |= stage.footprints
        record.add(report.entry(workload, result), stage.sides)


if __name__ == "__main__":
    finish(run, parse_options(), "Some requests failed or got wrong answers.")

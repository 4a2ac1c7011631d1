"""The `explain` command runs another command's search, and reports the plan in MongoDB's terms."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice

from app.access import Role
from app.mongo.call import Call
from app.mongo.commands.aggregate import run_pipeline
from app.mongo.commands.reads import Pages
from app.mongo.commands.writes import DELETE_MEMBERS, UPDATE_MEMBERS
from app.mongo.errors import Refused, unsupported
from app.mongo.fields import Fields
from app.mongo.table import COMMANDS, command
from app.service.pipelines import split_sink
from schemas.error_numbers import Mongo
from schemas.extjson import show
from schemas.indexes import PRIMARY, PRIMARY_DEFINITION, IndexDefinition
from schemas.values import Document
from storage import budget
from storage.engine.store import Snapshot
from storage.write.commands.updates import Where

_VERBOSITIES = ("queryPlanner", "executionStats", "allPlansExecution")


@command("explain", Role.READ, "verbosity:text")
async def explain(call: Call) -> Document:
    inner = call.required("explain", dict)
    verbosity = _VERBOSITIES[-1] if call.raw.get("verbosity") is None else call.raw["verbosity"]
    if verbosity not in _VERBOSITIES:
        raise Refused(Mongo.BadValue, f"verbosity is one of {', '.join(_VERBOSITIES)}.")
    declared = COMMANDS.get(name := next(iter(inner), ""))
    if declared is None:
        raise Refused(Mongo.CommandNotFound, f"There is no command {show(name)} to explain.")
    explained = Call(call.client, inner | {"$db": call.database}, declared.known, call.size)
    search = _search(explained, declared.name)

    def run(snapshot: Snapshot) -> tuple[int, Document, Document, float]:
        profile = budget.current().profile
        returned = search(snapshot)
        if not profile.plans:
            raise unsupported("explain of a pipeline that reads no collection")
        plan = profile.plans[0]()
        definition = snapshot.named_or_empty(plan["collection"]).collection.definition
        return returned, plan, _stages(plan["index"], definition.live_indexes), profile.elapsed()

    returned, plan, winner, seconds = await call.service.read(run, call.timeout_ms, call.client)
    planner = {"namespace": explained.namespace, "winningPlan": winner, "rejectedPlans": []}
    reply: Document = {
        "explainVersion": "1",
        "queryPlanner": planner | {"lodestorePlan": plan["plan"]},
    }
    if verbosity != "queryPlanner":
        reply["executionStats"] = {
            "executionSuccess": True,
            "nReturned": returned,
            "executionTimeMillis": round(seconds * 1000),
            "totalKeysExamined": plan["keys_examined"],
            "totalDocsExamined": plan["documents_examined"],
            "executionStages": winner,
        }
    return reply | {"command": explained.raw}


def _pipeline_size(call: Call, snapshot: Snapshot) -> int:
    stages = split_sink(f"{call.database}.", call.required("pipeline", list))[0]
    with run_pipeline(call, stages, snapshot) as documents:
        return sum(1 for _ in documents)


def _stages(name: str | None, indexes: Iterable[IndexDefinition]) -> Document:
    if not name:
        return {"stage": "COLLSCAN"}
    scan: Document = {"stage": "IXSCAN", "indexName": name}
    for index in (PRIMARY_DEFINITION, *indexes):
        if index.name == name:
            scan["keyPattern"] = dict(index.keys)
            scan["isUnique"], scan["isSparse"] = index.unique or name == PRIMARY, index.sparse
            scan["isPartial"] = bool(index.partial_filter)
    return {"stage": "FETCH", "inputStage": scan}


def _search(call: Call, name: str) -> Callable[[Snapshot], int]:
    """Return a function that runs a command's search, and counts the documents that it finds."""
    match name:
        case "find":
            return lambda snapshot: len(Pages(call).read_page(None, snapshot))
        case "aggregate":
            return partial(_pipeline_size, call)
        case "count" | "distinct" | "findAndModify":
            where = Where.of(
                call.document("query"),
                name != "findAndModify",
                call.sort(),
                call.hint(),
                call.terms(),
            )
        case "update" | "delete":
            known = UPDATE_MEMBERS if name == "update" else DELETE_MEMBERS
            first = Fields(next(iter(call.required(f"{name}s", list)), None), name, known)
            many = first.flag("multi") or first.integer("limit") == 0
            where = Where.of(
                first.document("q"), many, first.sort(), first.hint(), first.terms(call)
            )
        case _:
            raise unsupported(f"explain of {show(name)}")

    def search(snapshot: Snapshot) -> int:
        with where.applied(records := snapshot.named_or_empty(call.collection)):
            selection = where.selection(records)
            return sum(
                1
                for _ in (selection.unordered() if where.many else islice(selection.ordered(1), 1))
            )

    return search

"""The route for transactions."""

from app.access import Role
from app.http.request import Request
from app.http.response import Response
from app.http.routes.updates import updated
from app.http.routing import Honours, route
from schemas import extjson
from schemas.api.responses import Results
from schemas.api.transactions import Transaction
from schemas.errors import Problem
from storage.write.commands.target import pack_request
from storage.write.commands.transact import Transact
from storage.write.outcomes import Result


@route(
    "POST",
    "/v1/transaction",
    Role.WRITE,
    body=Transaction,
    answers={200: Results},
    honours=Honours.IDEMPOTENCY_KEY,
)
async def run_transaction(request: Request) -> Response:
    """Run operations as one

    They are serializable, may span collections, and are all applied or none is. Each sees those
    before it.
    """
    try:
        body = await request.model(Transaction)
    except Problem as problem:
        match problem.where.get("path", "").split("."):
            case ["operations", number, *_] if number.isdigit():
                problem.at(index=int(number))
        raise
    operations = [
        {name: getattr(op, name) for name in op.model_fields_set} for op in body.operations
    ]
    command = Transact(pack_request(operations), int(request.service.settings.answer_bytes))
    result = await request.service.write(
        lambda _: command,
        await request.idempotency_key(),
        dry_run=body.dry_run,
        timeout_ms=body.timeout_ms,
    )
    steps = map(_printed, (operation.op for operation in body.operations), result.steps)
    return Response(result.answer or b'{"results":[%b]}' % b",".join(steps))


def _printed(kind: str, result: Result) -> bytes:
    """Return what an operation's own route would answer."""
    match kind:
        case "find":
            return extjson.documents_answer(result.documents, next=result.next)
        case "update":
            return extjson.dumps(updated(result))
        case "delete":
            return extjson.dumps({"deleted": result.count})
    return result.documents[0] if result.documents else b"null"

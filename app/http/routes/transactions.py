"""The route for transactions."""

from app import results
from app.access import Role
from app.http.request import Request
from app.http.response import Response
from app.http.routing import Honours, route
from schemas.api.responses import Results
from schemas.api.transactions import Transaction
from schemas.errors import Problem
from storage.write.commands.target import pack_request
from storage.write.commands.transact import Transact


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
    command = Transact(pack_request(operations), int(request.service.settings.answer_bytes), True)
    result = await request.service.write(
        lambda _: command,
        await request.idempotency_key(),
        dry_run=body.dry_run,
        timeout_ms=body.timeout_ms,
    )
    return Response(results.transaction_answer([op.op for op in body.operations], result))

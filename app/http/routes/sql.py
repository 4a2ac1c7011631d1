"""This route answers SQL."""

from itertools import chain
from typing import cast

from app.access import Role
from app.http.guard import denial
from app.http.request import Request
from app.http.response import Response, StreamedResponse, in_parts, json_response
from app.http.routing import Honours, route
from app.service.core import destination
from schemas.api.sql import Changed, Rows, Sql
from storage.engine.store import Snapshot
from storage.read.sql.statements import Answer, Prepared, Query, with_prepared
from storage.write.commands.sql import SqlWrite
from storage.write.commands.target import pack_request

_HEAD = b'{"columns":%b,"rows":['


@route(
    "POST",
    "/v1/sql",
    Role.READ,
    body=Sql,
    answers={200: Rows | Changed},
    honours=Honours.IDEMPOTENCY_KEY,
    direct=True,
)
async def run_sql(request: Request) -> Response:
    """Run a statement of SQL

    A query sees one snapshot, and its answer may be of any size. `INSERT`, `UPDATE` and `DELETE` are
    atomic, and need the `write` role.
    """
    body, service = await request.model(Sql), request.service
    key = await request.idempotency_key() if b"idempotency-key" in request.headers else None
    query = Query(body.query, body.database, body.parameters)

    def use(prepared: Prepared) -> Answer | SqlWrite:
        plan, _, change, is_explained, _ = prepared.statement
        if is_explained or body.explain:
            return prepared.explanation()
        if change is None:
            return prepared.answer(body.max_rows)
        if request.grant.role < Role.WRITE:
            raise denial(request.grant.role, Role.WRITE)
        parameters = pack_request(list(map(list, prepared.execution.parameters.items())))
        target = destination(prepared.execution.context.snapshot, change.table)[0]
        return SqlWrite(target, change, plan, parameters, int(service.settings.stage_bytes))

    def run(snapshot: Snapshot) -> Answer | SqlWrite:
        return with_prepared(snapshot, service.room(), query, use)

    outcome = await request.read(run, body.timeout_ms)
    if isinstance(outcome, SqlWrite):
        first = [outcome]
        result = await service.write(
            lambda snapshot: first.pop() if first else cast(SqlWrite, run(snapshot)),
            key,
            long=True,
            timeout_ms=body.timeout_ms,
        )
        return json_response({"changed": result.count})
    if type(outcome.rows) is list:
        return Response(_HEAD % outcome.columns + b",".join(outcome.rows) + b"]}")
    rows = (b"," + row if number else row for number, row in enumerate(outcome.rows))
    return StreamedResponse(parts=in_parts(chain([_HEAD % outcome.columns], rows, [b"]}"])))

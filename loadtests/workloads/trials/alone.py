"""This module holds what the trials that run on Lodestore alone share."""

from loadtests.clients.client import Client
from loadtests.clients.traffic import Draw, Maker
from loadtests.clients.wrk import Round
from loadtests.harness.sides import Lodestore, Side
from loadtests.workloads.rounds import Turn
from loadtests.workloads.stage import Stage

SKIPPED = "skipped: it is for Lodestore alone"


def lodestore_of(stage: Stage) -> Side | None:
    return next((side for side in stage.sides if isinstance(side, Lodestore)), None)


def turn_of(
    stage: Stage, side: Side, draw: Draw, make: Maker, connections: int = 1, series: str = ""
) -> Turn:
    client = Client(side, draw.stream(make), stage.method.load_core, connections)
    return turn_with(stage, side, client, series)


def turn_with(stage: Stage, side: Side, client: Client, series: str) -> Turn:
    def send(share: float) -> dict[str, Round]:
        with side.awake():
            return {series or side.name: client.send_for(stage.method.seconds * share)}

    return send

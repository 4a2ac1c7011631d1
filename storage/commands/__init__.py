"""Commands: every change that can be asked of the writer.

A command is plain data, prepared and validated in a worker. Executing it reads the edit and applies
effects to it; it may raise at any point, and then its effects are undone.
"""

from storage.commands.bulk import Bulk, Refuse
from storage.commands.chores import Chores
from storage.commands.collections import Create, Drop, Publish, Rename, Stage, Unstage
from storage.commands.documents import Insert, Load, Remove, Save
from storage.commands.indexes import DeclareIndex, DropIndex, FillIndex, PublishIndex
from storage.commands.replay import Replay
from storage.commands.target import Ping
from storage.commands.transaction import Transact
from storage.commands.updates import DeleteWhere, Patch, UpdateWhere

Command = (
    Ping
    | Create
    | Drop
    | Rename
    | DeclareIndex
    | FillIndex
    | PublishIndex
    | DropIndex
    | Stage
    | Publish
    | Unstage
    | Insert
    | Load
    | Save
    | Transact
    | Patch
    | UpdateWhere
    | DeleteWhere
    | Remove
    | Bulk
    | Refuse
    | Replay
    | Chores
)

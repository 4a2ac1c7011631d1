"""Commands: every change that can be asked of the writer.

A command is plain data. A *worker*, the process that serves the client, prepares and validates it.
The *writer*, the one process that changes data, executes it: the command reads from the write
transaction and applies effects to it. A command may raise at any point, and its effects are then
undone.

`target` holds the base class, and each other module holds one family of commands. This folder may
import `transaction`, `fence` and `outcomes` from `write`, and `read`, `engine`, `query` and `codec`.
"""

from storage.write.commands.bulk import Bulk, Refuse
from storage.write.commands.collections import (
    Configure,
    Create,
    Drop,
    Publish,
    Rename,
    StageCollection,
    Unstage,
)
from storage.write.commands.commit import Commit
from storage.write.commands.documents import Insert, Load, Remove, Save
from storage.write.commands.groups import Drain, Enlist, Mirror, Renew
from storage.write.commands.indexes import (
    AbandonIndex,
    ConfigureIndex,
    DeclareIndex,
    DropIndex,
    FillIndex,
    PublishIndex,
)
from storage.write.commands.keys import AddKey, RevokeKey
from storage.write.commands.maintenance import Maintain
from storage.write.commands.merging import Merge
from storage.write.commands.moves import Arrive, Depart, EndMove, Inherit
from storage.write.commands.phases import Decide, Finish, Hold, Prepare, Resolve, Retire
from storage.write.commands.schemas import Convert, Seal, StageSchema, Swap
from storage.write.commands.sql import SqlWrite
from storage.write.commands.target import Ping
from storage.write.commands.transact import Transact
from storage.write.commands.updates import DeleteWhere, Patch, Replace, UpdateWhere

Command = (
    Ping
    | Create
    | Configure
    | ConfigureIndex
    | Merge
    | Drop
    | Rename
    | DeclareIndex
    | FillIndex
    | PublishIndex
    | AbandonIndex
    | DropIndex
    | StageCollection
    | Publish
    | Unstage
    | StageSchema
    | Convert
    | Insert
    | Load
    | Save
    | Transact
    | Patch
    | UpdateWhere
    | Replace
    | DeleteWhere
    | Remove
    | Bulk
    | Refuse
    | Commit
    | Maintain
    | AddKey
    | RevokeKey
    | SqlWrite
    | Seal
    | Swap
    | Enlist
    | Drain
    | Renew
    | Mirror
    | Prepare
    | Decide
    | Finish
    | Resolve
    | Retire
    | Hold
    | Depart
    | Arrive
    | Inherit
    | EndMove
)

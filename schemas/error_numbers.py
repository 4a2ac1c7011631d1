"""MongoDB's error *numbers*, by which its drivers choose an exception or a retry.

Most numbers have no name, and stand for one check of one operator. Those are declared with the operator.
"""

from enum import IntEnum


class Mongo(IntEnum):
    """The numbers that have names. They keep MongoDB's names, because a reply holds the name too."""

    InternalError = 1
    BadValue = 2
    NoSuchKey = 4
    GraphContainsCycle = 5
    FailedToParse = 9
    Unauthorized = 13
    TypeMismatch = 14
    Overflow = 15
    InvalidLength = 16
    AuthenticationFailed = 18
    IllegalOperation = 20
    NamespaceNotFound = 26
    IndexNotFound = 27
    PathNotViable = 28
    ConflictingUpdateOperators = 40
    CursorNotFound = 43
    NoMatchingDocument = 47
    NamespaceExists = 48
    MaxTimeMSExpired = 50
    InvalidIdField = 53
    EmptyFieldName = 56
    CommandNotFound = 59
    ImmutableField = 66
    CannotCreateIndex = 67
    InvalidOptions = 72
    InvalidNamespace = 73
    UnknownReplWriteConcern = 79
    IndexOptionsConflict = 85
    IndexKeySpecsConflict = 86
    UnsatisfiableWriteConcern = 100
    WriteConflict = 112
    CommandNotSupported = 115
    DocumentValidationFailure = 121
    CappedPositionLost = 136
    ExceededMemoryLimit = 146
    DurationOverflow = 159
    IncompatibleCollationVersion = 161
    ViewDepthLimitExceeded = 165
    CommandNotSupportedOnView = 166
    OptionNotSupportedOnView = 167
    InvalidPipelineOperator = 168
    QueryPlanKilled = 175
    AmbiguousIndexKeyPattern = 181
    InvalidIndexSpecificationOption = 197
    IncompleteTransactionHistory = 217
    TransactionTooOld = 225
    SnapshotTooOld = 239
    ConversionFailure = 241
    NoSuchTransaction = 251
    TransactionCommitted = 256
    #: Drivers retry after this error, and do not close their connections.
    ExceededTimeLimit = 262
    OperationNotSupportedInTransaction = 263
    ChangeStreamFatalError = 280
    ChangeStreamHistoryLost = 286
    NoQueryExecutionPlans = 291
    QueryExceededMemoryLimitNoDiskUseAllowed = 292
    CursorInUse = 316
    MechanismUnavailable = 334
    UnsupportedOpQueryCommand = 352
    BSONObjectTooLarge = 10334
    DuplicateKey = 11000
    MergeStageNoMatchingDocument = 13113
    OutOfDiskSpace = 14031
    IDLFailedToParse = 40414
    IDLUnknownField = 40415


def name_of(number: int) -> str:
    return _NAMES.get(number, f"Location{number}")


_NAMES = {int(member): member.name for member in Mongo}

"""Packs a task's exception into the error detail of its failure, and unpacks it in the client."""

import pickle
import traceback

from cudacluster._binding import capi
from cudacluster._serialization import by_value
from cudacluster.errors import RemoteError

_TAG = b"\x93pyE"


def _pickle(error: BaseException) -> bytes | None:
    from tblib import pickling_support

    try:
        pickling_support.install(error)
        return by_value.dumps(error)
    except Exception:  # noqa: BLE001
        return None


def pack(error: BaseException) -> bytes:
    """The traceback goes as text too, in case the client cannot unpickle the exception."""
    text = "".join(traceback.format_exception(error))[-capi.MAX_ERROR_DETAIL // 8 :]
    packed = pickle.dumps((text, _pickle(error)))
    fits = len(_TAG) + len(packed) <= capi.MAX_ERROR_DETAIL
    return _TAG + (packed if fits else pickle.dumps((text, None)))


def is_packed(detail: bytes) -> bool:
    return detail.startswith(_TAG)


def unpack(detail: bytes) -> BaseException | None:
    """Returns None if the detail comes from a native function."""
    if not is_packed(detail):
        return None
    text, pickled = pickle.loads(detail[len(_TAG) :])
    try:
        error = pickle.loads(pickled)
    except Exception:  # noqa: BLE001
        error = None
    return error if isinstance(error, BaseException) else RemoteError(text)

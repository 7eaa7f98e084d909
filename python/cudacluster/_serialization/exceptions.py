"""Packs a task's exception into the error detail of its failure, and unpacks it in the client."""

import pickle
import traceback

from cudacluster._binding import capi
from cudacluster._serialization import by_value
from cudacluster.errors import RemoteError

_TAG = b"\x93pyE"
_OURS = "cudacluster._client."
_LONGEST_MESSAGE = capi.MAX_ERROR_DETAIL // 4


def _pickle(error: BaseException) -> bytes | None:
    from tblib import pickling_support

    try:
        pickling_support.install(error)
        return by_value.dumps(error)
    except Exception:  # noqa: BLE001
        return None


def _shorten(error: BaseException) -> None:
    """Cuts the middle out of long messages, so that the exception can keep its type."""
    half = _LONGEST_MESSAGE // 2
    error.args = tuple(
        f"{each[:half]} [...] {each[-half:]}"
        if isinstance(each, str) and len(each) > _LONGEST_MESSAGE
        else each
        for each in error.args
    )


def pack(error: BaseException) -> bytes:
    """The traceback goes as text too, in case the client cannot unpickle the exception."""
    text = "".join(traceback.format_exception(error))[-capi.MAX_ERROR_DETAIL // 8 :]
    packed = _TAG + pickle.dumps((text, _pickle(error)))
    if len(packed) > capi.MAX_ERROR_DETAIL:
        _shorten(error)
        packed = _TAG + pickle.dumps((text, _pickle(error)))
    return packed if len(packed) <= capi.MAX_ERROR_DETAIL else _TAG + pickle.dumps((text, None))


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


def drop_client_frames(error: BaseException) -> None:
    """Leaves our frames out of a traceback that goes on into a task or other code."""
    entry = error.__traceback__
    while entry is not None and str(entry.tb_frame.f_globals.get("__name__")).startswith(_OURS):
        entry = entry.tb_next
    error.__traceback__ = entry or error.__traceback__

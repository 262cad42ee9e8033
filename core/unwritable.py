"""Telling a disk that takes no more from other faults."""

import errno

from kayser.errors import KayserError


class ScratchError(KayserError):
    """Kayser has nowhere to work. It is no fault of the data, so none is left out for it."""


def is_unwritable(error: BaseException) -> bool:
    codes = errno.ENOSPC, errno.EDQUOT, errno.EROFS
    return isinstance(error, ScratchError) or getattr(error, "errno", None) in codes

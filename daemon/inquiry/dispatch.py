"""From a request to whatever answers it. A handler registers itself with `answer`."""

from functools import singledispatch
from importlib import import_module

from kayser.daemon.inquiry.subject import Subject
from kayser.errors import KayserError
from kayser.protocol.questions import OfRun, Reply

# The module of this package that holds the handlers for each module of requests.
_HANDLERS = {"questions": "answers", "teaching": "teaching", "night": "night"}


@singledispatch
def answer(request: OfRun, subject: Subject) -> Reply:
    """Answer a question, or carry out a command on a run's folder. A `KayserError` refuses it."""
    kind = type(request)
    if handlers := _HANDLERS.get(kind.__module__.rpartition(".")[2]):
        import_module(f"{__package__}.{handlers}")  # only now, since each has much to import
    if kind not in answer.registry:
        raise KayserError(f"This daemon cannot carry out `{kind.__struct_config__.tag}`.")
    return answer(request, subject)

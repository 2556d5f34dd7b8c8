"""Records a trial's trace. Its options are those of `TraceOptions`, without the root."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

from ..patching import Instrument
from .api import begin
from .options import TraceOptions


class Tracing(Instrument):
    def start(self) -> None:
        self._undo = contextlib.ExitStack()
        self._undo.enter_context(begin(TraceOptions(root=self.project.tree, **self.options)))

    def finish(self) -> Any:
        self._undo.close()
        return {"torch": "torch" in sys.modules}

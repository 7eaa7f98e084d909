"""Calls the scheduler plugins that clients have registered."""

import logging
from typing import Any

from distributed import Scheduler

logger = logging.getLogger("distributed.scheduler")


def tell_plugins(scheduler: Scheduler, event: str, /, *args: Any, **kwargs: Any) -> None:
    """As in `distributed`, a plugin's failure is only logged."""
    for plugin in list(scheduler.plugins.values()):
        try:
            getattr(plugin, event)(*args, **kwargs)
        except Exception:
            logger.exception("A plugin's %s failed", event)

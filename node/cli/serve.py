"""`atcxr serve`."""

import logging
import os
import signal
import threading

from node.cli import options
from node.logs import configure_logging
from pipeline import product

log = logging.getLogger(__name__)


def serve(config: options.ConfigFile = options.DEFAULT_CONFIG) -> None:
    """Run the node until it is stopped."""
    from node.config_file import load_config

    settings = load_config(config, os.environ)

    from node.service import running_node

    configure_logging()
    stop = threading.Event()
    for stopping in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stopping, lambda *_: stop.set())
    log.info("%s %s. %s", product.NAME, product.VERSION, product.RESEARCH_USE)
    with running_node(settings) as node:
        log.info("listening as %s on %s:%d", settings.node.ae_title, settings.node.host, node.port)
        while not stop.wait(1):  # a signal that another thread receives does not end a wait
            pass
        log.info("stopping")

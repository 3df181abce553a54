"""`atcxr serve`."""

import logging
import os

from node.cli import options
from node.cli.stopping import stop_signal
from node.logs import configure_logging
from pipeline.base import product

log = logging.getLogger(__name__)


def serve(config: options.ConfigFile = options.DEFAULT_CONFIG) -> None:
    """Run the node until it is stopped."""
    from node.config.file import load_config

    settings = load_config(config, os.environ)

    from node.service import running_node

    configure_logging()
    wait_for_stop = stop_signal()
    log.info("%s %s. %s", product.NAME, product.VERSION, product.RESEARCH_USE)
    with running_node(settings) as node:
        log.info("listening as %s on %s:%d", settings.node.ae_title, settings.node.host, node.port)
        wait_for_stop()
        log.info("stopping")

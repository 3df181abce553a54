"""What is valid in a config, and still worth a warning."""

from collections.abc import Iterator

from node.config.sections import Config
from node.delivery.alert_policy import UNCALIBRATED
from node.intake.access import exposure_warning
from pipeline.base.addresses import is_loopback


def config_warnings(config: Config) -> Iterator[str]:
    if warning := exposure_warning(config.node):
        yield warning
    console = config.console
    if console and console.users and not (console.tls or is_loopback(console.host)):
        yield "console passwords and patient data cross the network in the clear; set [console.tls]"
    if config.node.shadow:
        yield "shadow mode is on, so nothing is sent"
    elif not config.destinations:
        yield f"no destination is configured, so results stay in {config.node.data_dir}"
    if config.triage.site and config.triage.router != "rules":
        yield "site thresholds are fitted with the rule router; check this one with atcxr evaluate"
    for destination in config.destinations:
        if destination.kind == "hl7" and not (config.triage.site or destination.allow_uncalibrated):
            yield f'destination "{destination.name}": alerts are withheld, because {UNCALIBRATED}'
        if destination.kind == "hl7" and destination.order_priority:
            yield f'destination "{destination.name}": order_priority can lower an order that was STAT'
        if destination.kind == "sender" and not any(peer.host for peer in config.peers):
            yield f'destination "{destination.name}": no sender has a host under [[peers]]'

"""Which of the metadata given to `fit` go to the splitter, and which to the scorer."""

from typing import Any, TypeAlias

from sklearn import get_config
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

Metadata: TypeAlias = dict[str, Any]


def gather(estimator: Any, params: Metadata, **named: Any) -> Metadata:
    """All that were given. `named` are the arguments that `fit` takes with or without routing."""
    if params and not get_config()["enable_metadata_routing"]:
        raise ValueError(
            f"fit got {sorted(params)}, but extra arguments are only supported if "
            "enable_metadata_routing=True, which sklearn.set_config sets"
        )
    if params:
        process_routing(estimator, "fit", **params)  # refuses those that nothing asks for
    return {name: value for name, value in (params | named).items() if value is not None}


def requests_of(consumer: Any, method: str) -> dict[str, bool | str]:
    """Whether a method wants each argument, or under which other name. Without routing, none counts."""
    if not get_config()["enable_metadata_routing"]:
        return {}
    requests = getattr(get_routing_for_object(consumer), method).requests
    return {name: request for name, request in requests.items() if request is not None}


def routed(consumer: Any, method: str, metadata: Metadata, usual: str) -> Metadata:
    """The arguments that a method asks for, and the `usual` one unless it declines."""
    requests = {usual: True} | requests_of(consumer, method)
    sources = {name: name if request is True else request for name, request in requests.items()}
    return {name: metadata[source] for name, source in sources.items() if source in metadata}

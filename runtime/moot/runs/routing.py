"""What free text becomes when `modes.default` is an ensemble."""

from moot.config.schema import Config
from moot.requests import AgentRequest, ArenaRequest, BaseRequest, CouncilRequest, Request


def route(request: AgentRequest, config: Config) -> Request:
    """A request that pins a model or asks for checks is for one agent, whatever the default."""
    shared = {name: getattr(request, name) for name in BaseRequest.model_fields}
    match None if request.model or request.verify else config.modes.default:
        case "council":
            return CouncilRequest(question=request.text, **shared)
        case "arena":
            return ArenaRequest(task=request.text, **shared)
        case _:
            return request


def routing_notes(asked: AgentRequest, routed: Request) -> list[str]:
    return [
        f"The {option} was not used: modes.default sent the text to the {routed.tool}."
        for option in ("complexity", "specialist")
        if routed.tool != asked.tool and getattr(asked, option)
    ]

"""Three ways to give a real cluster the same terms."""

from collections.abc import Callable
from dataclasses import dataclass, field

from lab import Framework, Lab, hollow_cluster, rule

OnOffer = Callable[[Framework, dict], None]


@dataclass(frozen=True)
class Terms:
    weight: float = 1
    limits: dict[str, float] = field(default_factory=dict)


class Alone:
    """Mesos as it comes, with all frameworks in one role. It has no way to state the terms."""

    def __init__(self, lab: Lab, is_hollow: bool = False) -> None:
        self.lab = lab
        self.is_hollow = is_hollow

    def start(self, agents: int | list[str], **terms: Terms) -> None:
        self._cluster(agents)

    def framework(self, name: str, on_offer: OnOffer) -> Framework:
        return Framework(self.lab, name, on_offer, **self.info(name))

    def info(self, name: str) -> dict[str, str]:
        return {}

    def _cluster(self, agents: int | list[str], *flags: str) -> None:
        if self.is_hollow:
            hollow_cluster(self.lab, agents, *flags)
        else:
            self.lab.cluster(agents, *flags)


class Tuned(Alone):
    """An offer timeout as long as the gate's `contended_hold`, and a role for each framework."""

    def start(self, agents: int | list[str], **terms: Terms) -> None:
        self._cluster(agents, "--offer_timeout=5secs")
        for role, own in terms.items():
            quota = {"role": role, "limits": {name: {"value": most} for name, most in own.limits.items()}}
            self._operate("UPDATE_QUOTA", {"force": True, "quota_configs": [quota]})
            self._operate("UPDATE_WEIGHTS", {"weight_infos": [{"role": role, "weight": own.weight}]})

    def info(self, name: str) -> dict[str, str]:
        return {"role": name}

    def _operate(self, kind: str, payload: dict) -> None:
        status = self.lab.operator({"type": kind, kind.lower(): payload})
        assert status == 200, f"{kind} got {status}"


class Gated(Alone):
    """Mesos as it comes, behind a gate with its default deadlines."""

    def start(self, agents: int | list[str], **terms: Terms) -> None:
        self._cluster(agents)
        self.lab.gate("".join(rule(name, _settings(own)) for name, own in terms.items()))


def _settings(terms: Terms) -> str:
    limits = ", ".join(f"{name} = {most}" for name, most in terms.limits.items())
    return f"weight = {terms.weight}\nlimits = {{ {limits} }}"

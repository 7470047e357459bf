"""A large synthetic cluster in which tasks end and offers go out at a steady rate."""

import asyncio
import random
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from . import messages
from .master import Master

TASKS_OF_A_FRAMEWORK = 50
TASKS_ON_AN_AGENT = 5
FRAMEWORKS_IN_A_GROUP = 10
BEATS_A_SECOND = 100


@dataclass(frozen=True)
class Size:
    agents: int

    @property
    def tasks(self) -> int:
        return self.frameworks * TASKS_OF_A_FRAMEWORK

    @property
    def frameworks(self) -> int:
        return self.agents * TASKS_ON_AN_AGENT // TASKS_OF_A_FRAMEWORK

    @property
    def groups(self) -> int:
        return max(1, self.frameworks // FRAMEWORKS_IN_A_GROUP)


class Churn(Master):
    """It ignores filters and SUPPRESS, so that the gate cannot steer its own load down."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = size
        self.chance = random.Random(0)
        self.agent_of_task: list[dict[int, int]] = [{} for _ in range(size.frameworks)]
        self.tasks_on_agent: list[int] = []
        self.agent_of_offer: dict[int, int] = {}
        self.missing_tasks: Counter[int] = Counter()
        self.lost_launches = 0

    def populate(self) -> None:
        self.tasks_on_agent = [0] * self.size.agents
        for agent in range(self.size.agents):
            self.state.put_agent(agent, TASKS_ON_AN_AGENT)
        for task in range(self.size.tasks):
            self._add_task(task // TASKS_OF_A_FRAMEWORK, task, task % self.size.agents)
        for framework in range(self.size.frameworks):
            self._list_framework(framework)

    def add_agent(self) -> None:
        """An offer from an agent that the gate does not know makes it ask for a snapshot."""
        self.tasks_on_agent.append(0)
        agent = len(self.tasks_on_agent) - 1
        self.state.put_agent(agent, 0)
        self._offer_agent(self._neediest(), agent)

    async def run(self, seconds: float) -> None:
        start = time.monotonic()
        for beat in range(int(seconds * BEATS_A_SECOND)):
            await asyncio.sleep(start + beat / BEATS_A_SECOND - time.monotonic())
            self._offer_any_agent(self._neediest())
            self._end_a_task(self.chance.randrange(self.size.frameworks))

    def on_call(self, framework: int, kind: str, call: Any) -> None:
        if kind == "REVIVE":
            self._offer_any_agent(framework)
        elif kind == "DECLINE":
            for offer_id in call.decline.offer_ids:
                self._take_back(offer_id.value)
        elif kind == "ACCEPT":
            [offer_id] = call.accept.offer_ids
            [operation] = call.accept.operations
            is_valid = self._take_back(offer_id.value)
            self._launch(framework, operation.launch.task_infos[0], is_valid)

    def _take_back(self, offer_id: str) -> bool:
        """Whether the offer was valid. The gate spoils the id of one that it has reclaimed."""
        if not offer_id[-1].isdigit():
            return False
        return self.agent_of_offer.pop(messages.number_in(offer_id), None) is not None

    def _launch(self, framework: int, info: Any, is_valid: bool) -> None:
        task = messages.number_in(info.task_id.value)
        agent = messages.number_in(info.agent_id.value)
        if is_valid:
            self._add_task(framework, task, agent)
            self.missing_tasks[framework] -= 1
            self._list_framework(framework)
        else:
            self.lost_launches += 1
        self.update(framework, task, agent, "TASK_RUNNING" if is_valid else "TASK_LOST")

    def _neediest(self) -> int:
        """By group and then by framework, as the gate sees it. Any other order would let the cluster drain."""
        self.missing_tasks = Counter({framework: count for framework, count in self.missing_tasks.items() if count > 0})
        by_group: Counter[str] = Counter()
        for framework, missing in self.missing_tasks.items():
            by_group[self.subscribers[framework].user] += missing
        return max(
            self.missing_tasks,
            key=lambda framework: (by_group[self.subscribers[framework].user], self.missing_tasks[framework]),
            default=self.chance.randrange(self.size.frameworks),
        )

    def _end_a_task(self, framework: int) -> None:
        """Its framework now has the lowest share, so the real allocator too would offer it the agent."""
        if tasks := self.agent_of_task[framework]:
            task = next(iter(tasks))
            agent = tasks.pop(task)
            self.tasks_on_agent[agent] -= 1
            self.missing_tasks[framework] += 1
            self.state.tasks.remove(task)
            self._list_framework(framework)
            self.update(framework, task, agent, "TASK_FINISHED")
            self._offer_agent(framework, agent)

    def _offer_any_agent(self, framework: int) -> None:
        if self.tasks_on_agent:
            self._offer_agent(framework, self.chance.randrange(self.size.agents))

    def _offer_agent(self, framework: int, agent: int) -> None:
        free = messages.AGENT_CPUS - self.tasks_on_agent[agent] * messages.TASK_CPUS
        if free and agent not in self.agent_of_offer.values():
            [offer] = self.offer(framework, {agent: free})
            self.agent_of_offer[offer] = agent

    def _add_task(self, framework: int, task: int, agent: int) -> None:
        self.agent_of_task[framework][task] = agent
        self.tasks_on_agent[agent] += 1
        self.state.put_task(task, framework, agent)

    def _list_framework(self, framework: int) -> None:
        subscriber = self.subscribers[framework]
        self.state.put_framework(framework, subscriber.name, subscriber.user, len(self.agent_of_task[framework]))

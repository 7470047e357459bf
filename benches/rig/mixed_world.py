"""A cluster of two kinds of agent, and jobs with tasks of several shapes, all from one seed."""

import random
from dataclasses import dataclass

# In cpus and GiB.
Shape = tuple[float, float]
AGENTS: list[Shape] = [(8, 32), (16, 64), (32, 32), (32, 64), (64, 32), (8, 128)]
TASKS: list[Shape] = [(0.5, 1), (1, 0.5), (1, 4), (1, 16), (2, 2), (2, 8), (4, 4), (4, 16)]
# These leave two masters and their jobs room on two cores.
MOST_ENDS_A_SECOND = 30
MOST_TASKS = 500
SHORTEST_TASK = 8.0
# With fewer, one task more or less would decide the outcome.
LEAST_TASKS_FOR_A_JOB = 10


@dataclass(frozen=True)
class MixedWorld:
    agents: dict[Shape, int]
    # The task of each job. All of them want more than they can get.
    jobs: list[Shape]

    def total(self) -> Shape:
        cpus = sum(cpus * count for (cpus, _), count in self.agents.items())
        memory = sum(memory * count for (_, memory), count in self.agents.items())
        return cpus, memory

    def room_for(self, task: Shape) -> int:
        fits = {agent: min(agent[0] // task[0], agent[1] // task[1]) for agent in self.agents}
        return int(sum(fits[agent] * count for agent, count in self.agents.items()))

    def task_seconds(self) -> float:
        return max(SHORTEST_TASK, max(map(self.room_for, self.jobs)) / MOST_ENDS_A_SECOND)

    def __str__(self) -> str:
        agents = " and ".join(f"{count} of {_name(shape)}" for shape, count in self.agents.items())
        return f"{agents}; {len(self.jobs)} jobs of {', '.join(map(_name, sorted(set(self.jobs))))}"


def draw(seed: int) -> MixedWorld:
    chance = random.Random(seed)
    while True:
        agents = {shape: chance.randint(4, 40) for shape in chance.sample(AGENTS, 2)}
        shapes = chance.sample(TASKS, chance.randint(2, 3))
        further_jobs = chance.choices(shapes, k=chance.choice([0, 2, 9]))
        world = MixedWorld(agents, shapes + further_jobs)
        room = [world.room_for(task) for task in shapes]
        if min(room) >= LEAST_TASKS_FOR_A_JOB * len(world.jobs) and max(room) <= MOST_TASKS:
            return world


def _name(shape: Shape) -> str:
    return f"{shape[0]:g}/{shape[1]:g}"

"""Runs eight tasks with Yelp's task_processing, and prints how each ends."""

import sys

from task_processing.plugins.mesos.mesos_task_executor import MesosTaskExecutor
from task_processing.plugins.mesos.task_config import MesosTaskConfig

executor = MesosTaskExecutor(role="*", mesos_address=sys.argv[1], framework_name="task_processing")
for _ in range(8):
    executor.run(MesosTaskConfig(cmd="sleep 1", cpus=1, containerizer="MESOS"))
ended = 0
while ended < 8:
    event = executor.get_event_queue().get()
    if event.kind == "task" and event.terminal:
        ended += 1
        print(event.raw.state, flush=True)
executor.stop()

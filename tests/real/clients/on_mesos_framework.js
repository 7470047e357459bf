// Wants four endless tasks, on npm's mesos-framework. That gives up on a stream which is silent for 10 s.

const { Scheduler, Mesos } = require("mesos-framework");

const [masterUrl, port] = process.argv[2].split(":");
const commandInfo = new (Mesos.getMesos().CommandInfo)(null, null, true, "sleep 600", null, null);
const scheduler = new Scheduler({
  masterUrl,
  port,
  frameworkName: "mesos-framework",
  tasks: { work: { priority: 1, instances: 4, commandInfo, resources: { cpus: 1, mem: 32, ports: 0, disk: 0 } } },
});
scheduler.on("error", (error) => console.log("ERROR", error));
scheduler.on("ready", () => scheduler.subscribe());

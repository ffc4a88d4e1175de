import { SANDBOX_NAME } from "../../core/model/container-config";
import { startWorld } from "../support/world";

/** A world that notes each start and stop. A version is told by its container's name: `web-0:v1`. */
export async function workloadWorld(policy = {}) {
  const world = await startWorld(policy);
  const running = () =>
    world.runtime
      .running()
      .filter(({ identity }) => identity.container !== SANDBOX_NAME)
      .map(({ identity }) => `${identity.podName}:${identity.container}`)
      .sort();
  const idOf = (id) => world.runtime.all().find((one) => one.id.id === id.id)?.identity;
  let steps: string[] = [];
  world.runtime.intercept(({ method, args }, phase) => {
    const identity = phase === "before" && (method === "start" || method === "signal") && idOf(args[0]);
    if (!identity || identity.container === SANDBOX_NAME) return;
    steps.push(`${method === "start" ? "+" : "-"}${identity.podName}:${identity.container}`);
  });
  return Object.assign(world, {
    pods: running,
    /** Those since the last call. */
    steps() {
      const taken = steps.join(" ");
      steps = [];
      return taken;
    },
    workload: async (name = "web") => (await world.agent.view.snapshot()).workloads.find((one) => one.name === name),
    async restartTarget(kind: string, name: string) {
      const result = await world.agent.control.restart({ targets: [{ kind, namespace: "default", name }] });
      await world.advance();
      return result;
    },
  });
}

import { expect, test } from "bun:test";
import { SECOND } from "../../core/lib/clock";
import { idle } from "../support/pods";
import { replicated } from "../support/workloads";
import { workloadWorld } from "./workload-world";

const actionsOf = ({ changes }) => changes.filter(({ kind }) => kind === "Pod").map(({ action }) => action);

test.each([
  ["Deployment", { paused: true }, ["unchanged", "unchanged"], ["replace", "replace"]],
  [
    "StatefulSet",
    { updateStrategy: { rollingUpdate: { partition: 1 } } },
    ["unchanged", "replace"],
    ["replace", "unchanged"],
  ],
])(
  "the plan for a %s says that a pod is replaced when its edit is let go, and not before",
  async (kind, hold, held, freed) => {
    await using world = await workloadWorld();
    const web = (version, spec = {}) =>
      replicated(kind, "web", { replicas: 2, ...spec }, { containers: [idle(version)] });
    await world.sync(web("v1"));
    await world.advance(10 * SECOND);
    expect(actionsOf(await world.sync(web("v2", hold)))).toEqual(held);
    await world.advance(10 * SECOND);
    const released = await world.sync(web("v2"));
    expect(actionsOf(released)).toEqual(freed);
    expect(released.changes[0].strategy).toBeString();
    await world.advance(10 * SECOND);
    expect(world.pods()).toEqual(["web-0:v2", "web-1:v2"]);
  },
);

import { describe, expect, test } from "bun:test";
import { runsForEver } from "../../cli/sync/goal";
import { runsToEnd } from "../../core/apps/release";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { terminationIsFinal } from "../../core/lifecycle/restart";
import { SANDBOX_NAME } from "../../core/model/container-config";
import { idle, pod } from "../support/pods";
import { job, replicated } from "../support/workloads";
import { startWorld } from "../support/world";
import { workloadWorld } from "./workload-world";

const own = (restartPolicy: string) => ({ restartPolicy });
const on = (operator: string, ...values: number[]) => ({
  restartPolicy: "Never",
  restartPolicyRules: [{ action: "Restart", exitCodes: { operator, values } }],
});
const withApp = (restartPolicy: string, fields: object) =>
  pod("web", { restartPolicy, containers: [idle("main", fields)] });
const withInit = (restartPolicy: string, fields: object) =>
  pod("web", { restartPolicy, initContainers: [idle("setup", fields)] });

describe("a container's own policy and rules", () => {
  test.each([
    ["Always", own("Never"), 0, "Succeeded", 0],
    ["Always", own("Never"), 1, "Failed", 0],
    ["Always", own("OnFailure"), 0, "Succeeded", 0],
    ["Never", own("OnFailure"), 1, "Running", 1],
    ["Never", own("Always"), 0, "Running", 1],
    ["Never", on("In", 42), 42, "Running", 1],
    ["Always", on("In", 42), 1, "Failed", 0],
    ["Never", on("NotIn", 42), 42, "Failed", 0],
    ["Never", on("NotIn", 42), 0, "Running", 1],
    ["Never", { ...on("In", 42), ...own("OnFailure") }, 1, "Running", 1],
  ])("in a pod under %s, %j and exit code %d leave it %s", async (policy, fields, code, phase, restartCount) => {
    await using world = await startWorld();
    await world.sync(withApp(policy, fields));
    await world.exit("web", "main", code);
    expect(await world.status("web")).toMatchObject({ phase, containerStatuses: [{ restartCount }] });
  });

  test.each([
    ["Always", own("Never"), 1, "Failed", []],
    ["Never", own("OnFailure"), 1, "Pending", ["setup"]],
    ["Never", on("In", 42), 42, "Pending", ["setup"]],
    ["Always", on("In", 42), 1, "Failed", []],
    ["Never", on("In", 0), 0, "Running", ["main"]],
  ])("of an init container under %s, %j and exit code %d leave it %s", async (policy, fields, code, phase, running) => {
    await using world = await startWorld();
    await world.sync(withInit(policy, fields));
    await world.exit("web", "setup", code);
    expect([(await world.status("web")).phase, world.running()]).toEqual([phase, running]);
  });

  test("back off as usual", async () => {
    await using world = await startWorld();
    await world.sync(withApp("Never", on("In", 42)));
    await world.exit("web", "main", 42);
    await world.exit("web", "main", 42);
    await world.advance(10 * SECOND - 1);
    expect((await world.container("web")).state.waiting.reason).toBe("CrashLoopBackOff");
    await world.advance(1);
    expect(world.running()).toEqual(["main"]);
  });

  test("decide which containers return in a new sandbox", async () => {
    await using world = await startWorld();
    await world.sync(pod("web", { restartPolicy: "Never", containers: [idle("once"), idle("main", own("Always"))] }));
    await world.exit("web", SANDBOX_NAME, 137);
    expect([(await world.status("web")).phase, world.running()]).toEqual(["Running", ["main"]]);
  });

  test.each([
    ["Always", own("OnFailure"), false],
    ["Never", own("Always"), true],
    ["Never", on("In", 42), false],
    ["Never", on("In", 0), true],
  ])("under %s, %j tell sync and Helm whether the pod runs for ever", (policy, fields, endless) => {
    const object = withApp(policy, fields);
    expect([runsForEver(object), runsToEnd({ kind: "Pod", object })]).toEqual([endless, !endless]);
  });

  test("let an app container leave its termination on an API server, but not an init container", () => {
    const [app, init] = [withApp("Never", on("In", 42)), withInit("Never", on("In", 42))];
    expect(terminationIsFinal(app, app.spec.containers[0], 42)).toBe(false);
    expect(terminationIsFinal(app, app.spec.containers[0], 1)).toBe(true);
    expect(terminationIsFinal(init, init.spec.initContainers[0], 42)).toBe(true);
  });
});

test("restarts by a rule do not count toward a Job's backoffLimit", async () => {
  await using world = await workloadWorld();
  await world.sync(job("work", { backoffLimit: 0 }, { containers: [idle("main", on("In", 42))] }));
  await world.exit("work-0", "main", 42);
  await world.exit("work-0", "main", 0);
  expect(await world.workload("work")).toMatchObject({ condition: "Complete" });
});

describe.each(["Deployment", "StatefulSet"])("a %s", (kind) => {
  const ending = (name = "main", spec = {}) =>
    replicated(kind, "web", spec, { containers: [idle(name, own("Never"))] });

  test.each([0, 1])("replaces a pod that ends with code %d", async (code) => {
    await using world = await workloadWorld();
    await world.sync(ending());
    await world.advance(MINUTE);
    const { podUid } = world.find("web-0").identity;
    await world.exit("web-0", "main", code);
    expect(world.pods()).toEqual(["web-0:main"]);
    expect(world.find("web-0").identity.podUid).not.toBe(podUid);
  });

  test("replaces a pod that keeps ending once in 10 s", async () => {
    await using world = await workloadWorld();
    world.runtime.behave("main", { exitAfterMs: 1, exitCode: 1 });
    await world.sync(ending());
    await world.advance(55 * SECOND);
    expect(world.steps().match(/\+/g)).toHaveLength(6);
  });

  test("stops a rollout whose new pods keep ending, and takes the fix", async () => {
    await using world = await workloadWorld();
    const version = (name: string) =>
      ending(name, { replicas: 3, ...(kind === "Deployment" && { progressDeadlineSeconds: 60 }) });
    await world.sync(version("v1"));
    await world.advance(MINUTE);
    world.runtime.behave("v2", { exitAfterMs: SECOND, exitCode: 1 });
    await world.sync(version("v2"));
    await world.advance(2 * MINUTE);
    expect(world.pods().filter((name) => name.endsWith("v1")).length).toBeGreaterThanOrEqual(2);
    if (kind === "Deployment") expect(await world.workload()).toMatchObject({ condition: "Stalled" });
    await world.sync(version("v3"));
    await world.advance(MINUTE);
    expect(world.pods()).toEqual(["web-0:v3", "web-1:v3", "web-2:v3"]);
  });
});

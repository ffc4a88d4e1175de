import { expect, test } from "bun:test";
import { isReady } from "../../core/model/pod";
import { eventually } from "../support/eventually";
import { testNode } from "../support/node";
import { IDLE, idle, manifestText, pod, shell } from "../support/pods";

const ready = ({ status }) => isReady(status);

test.concurrent("a pod that is taken off the bridge gets a new sandbox, and one that joins a second network runs on", async () => {
  await using node = testNode();
  const agent = await node.startAgent();
  node.write("db.yaml", pod("db"));
  const { podIP } = (await node.waitForPod("db", ready)).status;
  const { Id } = (await node.containers()).find(({ Names }) => Names[0].includes("_POD_"));

  // Its name sorts before the bridge's.
  const second = await node.engine.createNetwork({ Name: `a-${crypto.randomUUID()}` });
  try {
    await second.connect({ Container: Id });
    await agent.stop("SIGTERM");
    const next = await node.startAgent();
    node.write("later.yaml", pod("later"));
    await node.waitForPod("later", ready);
    expect((await node.pod("db")).status).toMatchObject({
      podIP,
      containerStatuses: [{ ready: true, restartCount: 0 }],
    });

    await node.engine.getNetwork("bridge").disconnect({ Container: Id });
    // Sooner than a relist would find it.
    await eventually(() => next.log().includes("SandboxChanged"), { timeoutMs: 8000 });
    const { status } = await node.waitForPod(
      "db",
      (db) => ready(db) && db.status.containerStatuses[0].restartCount === 1,
    );
    const sandbox = (await node.containers()).find(({ Names }) => Names[0].includes("_db_POD_"));
    expect([sandbox.Id === Id, sandbox.NetworkSettings.Networks.bridge.IPAddress]).toEqual([false, status.podIP]);
  } finally {
    await second.disconnect({ Container: Id, Force: true }).catch(() => {});
    await second.remove();
  }
});

test.concurrent("two pods swap their host ports in one sync", async () => {
  await using node = testNode();
  const onPort = (name: string, hostPort: number) =>
    pod(name, {
      containers: [idle("main", { ports: [{ containerPort: 80, hostPort, hostIP: "127.0.0.1" }], readinessProbe })],
    });
  const readinessProbe = { exec: { command: ["true"] }, initialDelaySeconds: 0 };
  await node.startAgent();
  for (const [a, b] of [
    [18471, 18472],
    [18472, 18471],
  ]) {
    const { code, stderr } = await node.cli(["sync", "-"], { stdin: manifestText([onPort("a", a), onPort("b", b)]) });
    expect(code, stderr).toBe(0);
    const sandbox = (await node.containers()).find(
      ({ Names, State }) => State === "running" && Names[0].includes("_a_POD_"),
    );
    expect(sandbox.Ports[0].PublicPort).toBe(a);
  }
});

test.concurrent("a reply that only Go's client took passes a probe", async () => {
  await using node = testNode();
  const reply = String.raw`HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\nX-A : b\r\n\r\nok`;
  const script = `printf '${reply}' > /tmp/reply; nc -ll -p 80 -e sh -c 'head -n 1 >/dev/null; cat /tmp/reply; cat >/dev/null' & ${IDLE}`;
  const readinessProbe = { httpGet: { port: 80 }, initialDelaySeconds: 0, periodSeconds: 1 };
  node.write("odd.yaml", pod("odd", { containers: [shell("main", script, { readinessProbe })] }));
  await node.startAgent();
  await node.waitForPod("odd", ready);
  expect((await node.cli(["probe", "odd"])).code).toBe(0);
});

import { expect } from "bun:test";
import { mkdirSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createDockerRuntime } from "../../core/docker/runtime";
import { systemClock } from "../../core/lib/clock";
import { SANDBOX_NAME } from "../../core/model/container-config";
import { createPodSetup } from "../../core/volumes/pod-setup";
import { BUSYBOX, dockerHost } from "../support/engine";
import { rootTest } from "../support/needs";
import { testNode } from "../support/node";
import { idle } from "../support/pods";
import { identityOf } from "../support/runtime-configs";
import { contextOf, podWith } from "../support/setup-context";

// It drives the set-up by hand, to act between the last check and the start.
rootTest(
  "a subPath swapped for a link after the last check still mounts what was checked",
  async () => {
    await using node = testNode();
    const runtime = createDockerRuntime({ host: dockerHost, owner: `${node.name}.race`, clock: systemClock });
    const setup = createPodSetup({ stateDir: node.stateDir, runtime });
    const main = idle("main", { volumeMounts: [{ name: "work", mountPath: "/part", subPath: "part" }] });
    const waiting = contextOf(podWith({ containers: [main], volumes: [{ name: "work", emptyDir: {} }] }));
    const identity = identityOf({ podName: "web", container: "main" });

    const sandbox = await runtime.createSandbox(
      await setup.sandboxConfig(waiting, { ...identity, container: SANDBOX_NAME }),
    );
    await runtime.start(sandbox);
    const context = { ...waiting, sandbox: { id: sandbox, pid: (await runtime.inspect(sandbox))?.pid } };
    await setup.refresh(context);
    const image = { id: BUSYBOX, user: "", fromRegistry: false };
    const id = await runtime.createContainer(await setup.containerConfig(context, main, identity, image));
    await setup.beforeStart(context, main, identity);

    const [part, outside] = [join(node.stateDir, "pods/uid-web/volumes/work/part"), join(node.dir, "outside")];
    mkdirSync(outside);
    writeFileSync(join(outside, "where"), "outside");
    writeFileSync(join(part, "where"), "inside");
    renameSync(part, `${part}-moved`);
    symlinkSync(outside, part);
    await runtime.start(id);

    const { output } = await runtime.runCommand(id, ["cat", "/part/where"], new AbortController().signal);
    expect(output).toBe("inside");
  },
  60_000,
);

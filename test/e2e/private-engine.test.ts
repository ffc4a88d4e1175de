import { expect } from "bun:test";
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import Docker from "dockerode";
import { importBusybox } from "../../scripts/lab/busybox";
import { PrivateEngine } from "../../scripts/lab/private-engine";
import { BUSYBOX, docker } from "../support/engine";
import { eventually } from "../support/eventually";
import { rootTest } from "../support/needs";

rootTest("a second engine runs beside the first, survives a crash, and leaves nothing", async () => {
  const engine = await PrivateEngine.create(["--live-restore"]);
  const socketPath = engine.host.replace("unix://", "");
  let pid: number;
  try {
    await importBusybox(engine.host, BUSYBOX);
    const second = new Docker({ socketPath });
    const container = await second.createContainer({ Image: BUSYBOX, Cmd: ["httpd", "-f", "-h", "/www"] });
    await container.start();
    pid = (await container.inspect()).State.Pid;
    await expect(docker.getContainer(container.id).inspect()).rejects.toMatchObject({ statusCode: 404 });

    await engine.stop("SIGKILL");
    await expect(second.ping()).rejects.toThrow();
    await engine.start();
    const { State, NetworkSettings } = await container.inspect();
    expect(State).toMatchObject({ Running: true, Pid: pid });
    const response = await eventually(() => fetch(`http://${NetworkSettings.Networks.bridge?.IPAddress}/`));
    expect(await response.text()).toBe("hello\n");
  } finally {
    await engine.dispose();
  }
  expect([existsSync(`/proc/${pid}`), existsSync(dirname(socketPath))]).toEqual([false, false]);
});

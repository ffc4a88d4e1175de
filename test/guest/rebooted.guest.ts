import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { uptime } from "node:os";
import { isReady } from "../../core/model/pod";
import { run } from "../../scripts/tool";
import { containerIdOf, inPod, patiently, podNamed, waitForPod } from "./installed";

const readySinceBoot = (name: string) =>
  waitForPod(name, ({ status }) => {
    const startedAt = Date.parse(status.containerStatuses?.[0]?.state?.running?.startedAt ?? "");
    return isReady(status) && startedAt > Date.now() - uptime() * 1000;
  });

test("pods return with their limits, Secrets and data", async () => {
  const web = await readySinceBoot("web");
  expect(web.status.containerStatuses?.[0]?.restartCount).toBe(1);
  const scope = `/sys/fs/cgroup/system.slice/docker-${containerIdOf(web)}.scope`;
  expect(readFileSync(`${scope}/memory.max`, "utf8")).toBe(`${64 * 2 ** 20}\n`);
  expect(await inPod("web", "stat -f -c %T /key; cat /data/file /key/value")).toBe("tmpfs\nkept\nhidden");
});

test("the Service answers a pod by its name, and the node on its port", async () => {
  await readySinceBoot("watcher");
  expect(await patiently(() => inPod("watcher", "wget -qO- -T 20 web"), "the Service")).toBe("hello");
  expect(await (await fetch("http://172.17.0.1:30080/")).text()).toBe("hello\n");
});

test("a finished pod is not run again, and the agent came up at the first try", async () => {
  expect((await podNamed("greedy")).status).toMatchObject({
    phase: "Failed",
    containerStatuses: [{ restartCount: 0 }],
  });
  expect(await run("systemctl", "show", "--property=NRestarts", "podwright")).toBe("NRestarts=0\n");
});

import { expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { run } from "../../scripts/tool";
import { inPod, isGone, MANIFESTS, waitForPod } from "./installed";
import { EXPORT, firewall, mountsOfPod, waitForMessage } from "./nfs-server";

test("after a reboot, a pod waits for its server and does not start on an empty folder", async () => {
  const { uid } = (await waitForMessage("writer", /NFS share .*(refused|does not answer)/)).metadata;
  expect(mountsOfPod(uid).filter((line) => / - nfs/.test(line))).toEqual([]);
  expect(await run("docker", "ps", "--format={{.Names}}")).not.toMatch(/writer.*main|main.*writer/);

  await run("systemctl", "start", "nfs-server");
  await waitForPod("writer");
  expect(await inPod("writer", "cat /part/greeting /file")).toBe("hello\nkept");
});

test("the last pod of a server goes while that server hangs", async () => {
  const { uid } = (await waitForPod("writer")).metadata;
  await firewall("-I");
  rmSync(`${MANIFESTS}/writer.yaml`);
  await isGone("writer");
  expect(mountsOfPod(uid)).toEqual([]);
  await firewall("-D");
  expect(await Bun.file(`${EXPORT}/precious`).text()).toBe("kept");
});

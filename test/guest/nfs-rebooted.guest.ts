import { expect, test } from "bun:test";
import { run } from "../../scripts/tool";
import { inPod, waitForPod } from "./installed";
import { mountsOfPod, waitForMessage } from "./nfs-server";

test("after a reboot, a pod waits for its server and does not start on an empty folder", async () => {
  const { uid } = (await waitForMessage("writer", /NFS share .*(refused|does not answer)/)).metadata;
  expect(mountsOfPod(uid).filter((line) => / - nfs/.test(line))).toEqual([]);
  expect(await run("docker", "ps", "--format={{.Names}}")).not.toMatch(/writer.*main|main.*writer/);

  await run("systemctl", "start", "nfs-server");
  await waitForPod("writer");
  expect(await inPod("writer", "cat /part/greeting /file")).toBe("hello\nkept");
});

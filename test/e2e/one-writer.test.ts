import { expect, setDefaultTimeout, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { claim, hostVolume, mounting } from "../support/claims";
import { eventuallyPasses } from "../support/eventually";
import { engineContainer } from "../support/inside";
import { testNode } from "../support/node";
import { IDLE, manifestText, pod, shell } from "../support/pods";
import { replicated } from "../support/workloads";

setDefaultTimeout(60_000);

async function sync(node, content, ...flags) {
  const { code, stderr } = await node.cli(["sync", "--timeout", "40s", ...flags, "-"], {
    stdin: manifestText(content),
  });
  expect({ code, stderr }).toMatchObject({ code: 0 });
  return stderr;
}

test.concurrent("sync waits while a renamed Deployment's pod waits for the old writer, with no agent", async () => {
  await using node = testNode();
  const app = (name) => {
    const script = `trap "sleep 2; echo ${name} ends >>/data/log; exit" TERM; echo ${name} starts >>/data/log; sleep 999 & wait`;
    return [claim("data"), replicated("Deployment", name, {}, mounting("data", shell("main", script)))];
  };
  const log = () => readFileSync(join(node.stateDir, "claims/default/data/log"), "utf8");
  await sync(node, app("old"), "--prune");
  await eventuallyPasses(async () => expect(log()).toBe("old starts\n"));
  expect(await sync(node, app("new"), "--prune")).toContain("pod default/old-0 still writes to");
  await eventuallyPasses(async () => expect(log()).toBe("old starts\nold ends\nnew starts\n"));
});

test.concurrent("a container that crashes after an edit to its volume's path starts on the new path", async () => {
  await using node = testNode();
  await node.startAgent();
  const disk = (name) =>
    hostVolume("disk", "", { hostPath: { path: join(node.dir, name), type: "DirectoryOrCreate" } });
  const db = pod("db", mounting("data", shell("main", `echo db >>/data/who; ${IDLE}`)));
  await sync(node, [disk("one"), claim("data"), db]);
  await sync(node, disk("two"));
  await engineContainer(await node.pod("db")).kill();
  await eventuallyPasses(async () => expect(readFileSync(join(node.dir, "two/who"), "utf8")).toBe("db\n"));
});

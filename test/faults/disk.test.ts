import { describe, expect } from "bun:test";
import { appendFileSync, mkdirSync, rmSync, statfsSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { attempt, run } from "../../scripts/tool";
import { eventually } from "../support/eventually";
import { inside } from "../support/inside";
import { rootTest } from "../support/needs";
import { configMap, idle, pod } from "../support/pods";
import { AuditedNode, idOf, ready, restarted } from "./audited-node";

const MIB = 2 ** 20;
const THRESHOLD = ["--low-diskspace-threshold-mb", "8"];

/** ext4 where the machine has loop devices: unlike a tmpfs, it needs space for a folder too. */
async function mountSmallDisk({ dir, stateDir }: AuditedNode) {
  const image = join(dir, "disk.img");
  writeFileSync(image, "");
  truncateSync(image, 40 * MIB);
  mkdirSync(stateDir);
  await attempt("mkfs.ext4", "-q", "-m0", image);
  if ((await attempt("mount", "-o", "loop", image, stateDir)).ok) return;
  await run("mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", stateDir);
}

function fillUp(file: string) {
  for (const size of [MIB, 16 * 1024, 1024]) {
    expect(() => {
      for (let written = 0; written < 64 * MIB; written += size)
        appendFileSync(file, Buffer.alloc(size), { flush: true });
    }).toThrow("ENOSPC");
  }
}

describe.concurrent("a small disk", () => {
  rootTest(
    "a disk that runs low and then fills refuses new pods, and costs the others nothing",
    async () => {
      await using node = new AuditedNode();
      await mountSmallDisk(node);
      const filler = join(node.stateDir, "filler");
      node.write("leaver.yaml", pod("leaver"));
      const keeper = await node.startHousehold([pod("steady")], THRESHOLD);
      await node.until("leaver", ready);
      const steady = await node.until("steady", ready);
      const refused = (name: string) => node.until(name, ({ status }) => JSON.stringify(status).includes("OutOfDisk"));

      const { bavail, bsize } = statfsSync(node.stateDir);
      writeFileSync(filler, Buffer.alloc(bavail * bsize - 4 * MIB));
      node.write("low.yaml", pod("low"));
      await refused("low");
      const { stdout } = await node.cli(["status", "--node"]);
      for (const condition of ["OutOfDisk", "DiskPressure"]) expect(stdout).toMatch(new RegExp(`${condition} +True`));

      // Filled again after each step, as whatever filled it would.
      for (const [index, signal] of (["SIGKILL", "SIGTERM"] as const).entries()) {
        fillUp(filler);
        await node.agent.stop(signal);
        fillUp(filler);
        expect((await node.pod("keeper")).status).toMatchObject({ phase: "Running" });
        fillUp(filler);
        await node.start(THRESHOLD);
        fillUp(filler);
        if (index === 0) await node.engine.getContainer(idOf(steady)).kill();
        await node.until("steady", restarted(1));
      }
      fillUp(filler);
      await node.engine.getContainer(idOf(keeper)).kill();
      await node.expectRuns(2);

      fillUp(filler);
      await (await node.sandboxOf("keeper")).kill();
      await node.expectRuns(3);

      fillUp(filler);
      node.write("full.yaml", pod("full"));
      await refused("full");
      node.remove("leaver.yaml");
      await eventually(async () => (await node.pods()).every(({ metadata }) => metadata.name !== "leaver"));
      expect(await node.containersOf("leaver")).toEqual([]);
      expect(node.agent.log()).not.toContain("StoreFailed");

      rmSync(filler);
      for (const name of ["low", "full"]) await node.until(name, ready);
      await node.finish();
    },
    150_000,
  );

  rootTest("on a full disk a container restarts on the files that it has, and gets the edit later", async () => {
    await using node = new AuditedNode();
    await mountSmallDisk(node);
    const filler = join(node.stateDir, "filler");
    const volumeMounts = [
      { name: "conf", mountPath: "/conf" },
      { name: "scratch", mountPath: "/part", subPath: "part" },
    ];
    const volumes = [
      { name: "conf", configMap: { name: "conf" } },
      { name: "scratch", emptyDir: {} },
    ];
    await node.start(THRESHOLD);
    await node.sync([
      configMap("conf", { v: "old" }),
      pod("web", { volumes, containers: [idle("main", { volumeMounts })] }),
    ]);
    const web = await node.until("web", ready);

    fillUp(filler);
    await node.sync([configMap("conf", { v: "new".repeat(50_000) })]);
    await eventually(() => node.agent.log().includes("no space left on device"));
    fillUp(filler);
    await node.engine.getContainer(idOf(web)).kill();
    const again = await node.until("web", restarted(1));
    expect(await inside(again, "head -c 3 /conf/v")).toBe("old");

    rmSync(filler);
    await node.sync([configMap("conf", { v: "newer" })]);
    await eventually(async () => (await inside(again, "cat /conf/v")) === "newer");
  });
});

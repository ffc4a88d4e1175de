import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { databasePath, STORE_FORMAT } from "../../core/store/database";
import { DAMAGES, runSql } from "../support/damage";
import { pod } from "../support/pods";
import { AuditedNode, HOUSEHOLD, idOf, job, ready, restarted, succeeded } from "./audited-node";

// One node suffers them all in turn.
describe("a database", () => {
  let node: AuditedNode;
  let path: string;
  const statuses = async () => Object.fromEntries((await node.pods()).map((one) => [one.metadata.name, one.status]));
  const kill = async (name: string) => node.engine.getContainer(idOf(await node.until(name, ready))).kill();

  beforeAll(async () => {
    node = new AuditedNode();
    path = databasePath(node.stateDir);
    node.write("followed.yaml", pod("followed"));
    await node.start();
    await node.sync(HOUSEHOLD);
    await kill("followed");
    await node.until("followed", restarted(1));
    await node.expectRuns(1);
    for (const { Id } of await node.containersOf("job"))
      await node.engine
        .getContainer(Id)
        .remove({ force: true })
        .catch(() => {});
  });
  afterAll(() => node.dispose());

  test.each(["a bad header", "cut short", "damaged pages", "a row of bad JSON"])(
    "with %s is set aside and rebuilt, and no pod's status changes",
    async (kind) => {
      const before = await statuses();
      await node.agent.stop("SIGKILL");
      DAMAGES[kind](path);
      expect(await node.cli(["status"])).toMatchObject({ code: 1, stderr: expect.stringContaining("is damaged") });
      await node.start();
      const [, aside] = await node.agent.waitFor(/set aside as \S+\/(state\.db\.damaged-[\w-]+)/);
      expect(readdirSync(node.stateDir)).toContain(aside);
      expect(await statuses()).toEqual(before);
    },
  );

  test("that is missing costs no synced pod its restarts or its Secret, and reruns no pruned job", async () => {
    await node.agent.stop("SIGKILL");
    for (const suffix of ["", "-wal", "-shm"]) rmSync(path + suffix);
    await node.start();
    await kill("keeper");
    await node.expectRuns(2);
    expect(await node.containersOf("job")).toEqual([]);
  });

  test("from a newer version is refused untouched", async () => {
    await node.agent.stop();
    runSql(path, `PRAGMA user_version = ${STORE_FORMAT + 1}`);
    const spare = join(node.stateDir, "spare");
    const contents = () =>
      [path, ...readdirSync(spare).map((name) => join(spare, name))].map((file) => Bun.hash(readFileSync(file)));
    const before = contents();
    for (const command of [["run"], ["status"], ["sync", "--delete", "pod/keeper"]]) {
      expect(await node.cli(command)).toMatchObject({ code: 1, stderr: expect.stringContaining("newer podwright") });
    }
    expect(contents()).toEqual(before);
    runSql(path, `PRAGMA user_version = ${STORE_FORMAT}`);
    await node.start();
    await node.expectRuns(2);
  });

  test("that is lost with its spare copy is rebuilt from the labels", async () => {
    await node.sync([HOUSEHOLD[3]], ["--delete"]);
    node.write("done.yaml", job("done"));
    await node.until("done", succeeded);
    const [followed, keeper] = [await node.until("followed", ready), await node.until("keeper", ready)];
    await node.agent.stop("SIGKILL");
    DAMAGES["a bad header"](path);
    rmSync(join(node.stateDir, "spare"), { recursive: true });
    node.forgive();
    await node.start();
    expect(idOf(await node.until("followed", restarted(1)))).toBe(idOf(followed));
    const { stdout, stderr } = await node.cli(["status"]);
    expect(stdout + stderr).toContain("pod default/keeper: has containers but no known manifest");

    await node.sync(HOUSEHOLD.slice(0, 3));
    expect(idOf(await node.until("keeper", restarted(1)))).toBe(idOf(keeper));
    await node.until("done", succeeded);
    expect([node.lines("keeper").length, node.lines("done")]).toEqual([2, ["ran"]]);
    await node.sync(HOUSEHOLD.slice(0, 3), ["--delete"]);
    await node.finish();
  });
});

import { expect } from "bun:test";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDownloaded, SERVERS } from "../../scripts/lab/debian-image";
import { TestAuthority } from "../../scripts/lab/test-authority";
import { isRoot, ROOT } from "../../scripts/tool";
import { dockerHost } from "../support/engine";
import { eventually } from "../support/eventually";
import { frontDoorNode } from "../support/front-door";
import { askTimes, startLoad } from "../support/load";
import { testNeeding } from "../support/needs";
import { nfsStandIn } from "../support/nfs-stand-in";
import { otherHost } from "../support/other-host";
import { importHomelabImage, withTools } from "../support/repository";

testNeeding("root on Debian or Ubuntu", isRoot() && isDownloaded(SERVERS))(
  "a repository goes from git clone to two HTTPS hosts in one command, and through an upgrade and a rollback with no failed request",
  async () => {
    await using _image = await importHomelabImage(dockerHost);
    await using far = await otherHost();
    await using node = await frontDoorNode();
    const { run, writeEncrypted } = withTools(node);
    const share = nfsStandIn(node.dir);
    node.env.PATH = `${join(node.dir, "bin")}:${node.env.PATH}`;
    writeFileSync(join(share.exported, "photo"), "from the share");

    const [origin, checkout] = [node.manifestsDir, join(node.dir, "homelab")];
    cpSync(join(ROOT, "test/fixtures/homelab"), origin, { recursive: true });
    const volume = { accessModes: ["ReadWriteMany"], nfs: { server: "127.0.0.1", path: share.exported } };
    node.write("apps/site/overlays/prod/share.yaml", {
      apiVersion: "v1",
      kind: "PersistentVolume",
      metadata: { name: "photos" },
      spec: volume,
    });
    const authority = new TestAuthority();
    for (const [name, folder] of [
      ["site", "apps/site/overlays/prod"],
      ["shop", "apps/shop"],
    ]) {
      const { cert, key } = authority.issue(`${name}.test`, [], { usages: ["server"], hosts: [`${name}.test`] });
      const [metadata, stringData] = [
        { name: "tls", namespace: name },
        { "tls.crt": cert, "tls.key": key },
      ];
      const secret = { apiVersion: "v1", kind: "Secret", type: "kubernetes.io/tls", metadata, stringData };
      writeEncrypted(`${folder}/tls.sops.yaml`, secret, { onlyData: true });
    }
    const git = (folder, ...args) =>
      run(["git", "-c", "user.name=Test", "-c", "user.email=test@localhost", ...args], folder);
    git(origin, "init");
    git(origin, "add", ".");
    git(origin, "commit", "--message", "Add the apps");
    git(node.dir, "clone", origin, checkout);
    git(checkout, "remote", "rename", "origin", "upstream");

    const sync = () => node.cli(["sync", "-R", "--prune", "homelab"]);
    const installed = await sync();
    expect(installed).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/https:\/\/shop\.test\/[\s\S]*https:\/\/site\.test\//),
    });
    const at = (host, path) => ({
      url: `https://${far.nodeAddress}${path}`,
      tls: { ca: authority.cert, servername: host },
      timeoutMs: 20_000,
    });
    expect((await askTimes(1, at("site.test", "/photo"), far)).answers).toEqual({ "from the share": 1 });
    const fromSite = [
      "exec",
      "-n",
      "site",
      "site-0",
      "--",
      "pg_isready",
      "--timeout=1",
      "--host=shop-db.shop.svc.cluster.local",
    ];
    expect((await node.cli(fromSite)).stdout).toContain("no response");

    await using site = startLoad({ ...at("site.test", "/version"), clients: 2 }, far);
    await using shop = startLoad({ ...at("shop.test", "/"), clients: 2, pauseMs: 50 }, far);
    const serves = async (version) => {
      const seen = shop.answersSoFar().length;
      await eventually(
        () =>
          shop
            .answersSoFar()
            .slice(seen)
            .some((one) => one.includes(`version ${version}`)),
        { what: `version ${version}` },
      );
      expect((await askTimes(1, at("site.test", "/version"), far)).answers).toEqual({ [`site ${version}`]: 1 });
    };
    await serves(1);
    const database = (await node.pod("shop-db-0", "shop")).metadata.uid;

    for (const file of ["apps/site/base/nginx.conf", "apps/shop/release.yaml"])
      node.write(file, readFileSync(join(origin, file), "utf8").replace(/(site|version:) 1/, "$1 2"));
    git(origin, "commit", "--all", "--message", "Upgrade the apps");
    git(checkout, "pull");
    expect(await sync()).toMatchObject({ code: 0, stdout: expect.stringContaining("(pre-upgrade hook)") });
    await serves(2);
    for (const app of ["shop", "homelab"]) expect(await node.cli(["rollback", app])).toMatchObject({ code: 0 });
    await serves(1);

    const results = await Promise.all([site.stop(), shop.stop()]);
    console.log(`${results[0].requests + results[1].requests} requests`);
    expect(results.flatMap(({ failures }) => failures)).toEqual([]);
    expect((await node.pod("shop-db-0", "shop")).metadata.uid).toBe(database);
    const count = ["psql", "--host=127.0.0.1", "-At", "--command", "select count(*), count(since_2) from visits"];
    expect((await node.cli(["exec", "-n", "shop", "shop-db-0", "--", ...count])).stdout).toBe(
      `${results[1].requests}|0\n`,
    );
    expect(git(checkout, "status", "--porcelain", "--ignored")).toBe("");
  },
  300_000,
);

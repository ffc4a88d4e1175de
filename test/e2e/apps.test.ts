import { expect, test } from "bun:test";
import { importDebianImage, NGINX } from "../../scripts/lab/debian-image";
import { dockerHost } from "../support/engine";
import { startLoad } from "../support/load";
import { nginx, nginxTest } from "../support/nginx";
import { testNode } from "../support/node";
import { configMap, idle, manifestText, secret } from "../support/pods";
import { service } from "../support/services";
import { job, replicated } from "../support/workloads";

const NODE_PORT = 30092;

async function podsOf(node) {
  const { items } = JSON.parse((await node.cli(["status", "-A", "-o", "json"])).stdout);
  return Object.fromEntries(items.map(({ metadata }) => [`${metadata.namespace}/${metadata.name}`, metadata.uid]));
}

test.concurrent("a second app cannot take the first one's objects, and each is pruned and deleted alone", async () => {
  await using node = testNode();
  const objects = [replicated("Deployment", "db"), configMap("settings", { a: "1" })];
  const shopFile = node.write("../shop/k8s/app.yaml", objects);
  node.write("../blog/k8s/app.yaml", objects);
  expect(await node.cli(["sync", "shop/k8s"])).toMatchObject({ code: 0 });
  const shop = await podsOf(node);

  const refused = await node.cli(["sync", "blog/k8s"]);
  expect(refused.code).not.toBe(0);
  expect(refused.stderr).toContain(`Deployment default/db belongs to the app shop, and came from ${shopFile}`);
  expect(refused.stderr).toContain("--take-over");

  expect(await node.cli(["sync", "-n", "blog", "blog/k8s"])).toMatchObject({ code: 0 });
  node.write("../blog/k8s/app.yaml", objects[0]);
  const pruned = await node.cli(["sync", "-n", "blog", "--prune", "blog/k8s"]);
  expect(pruned.stdout.match(/\S+(?= deleted)/g)).toEqual(["configmap/settings"]);
  expect(await node.cli(["sync", "--delete", "--app", "blog"])).toMatchObject({ code: 0 });
  expect(await podsOf(node)).toEqual(shop);
  expect((await node.cli(["sync", "--dry-run", "shop/k8s"])).stdout).toContain("configmap/settings unchanged");
});

test.concurrent("a -n that contradicts a manifest is refused, and nothing is stored", async () => {
  await using node = testNode();
  const stdin = manifestText({ ...configMap("settings", {}), metadata: { name: "settings", namespace: "production" } });
  const refused = await node.cli(["sync", "-n", "staging", "-"], { stdin });
  expect(refused.code).not.toBe(0);
  expect(refused.stderr).toMatch(/production.*staging|staging.*production/);
  expect((await node.cli(["sync", "-n", "production", "-"], { stdin })).stdout).toContain("configmap/settings created");
});

test.concurrent("a Helm release is seeded once, keeps its password, and runs on when a migration fails", async () => {
  await using node = testNode();
  const labels = { "app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": "shop" };
  const labelled = (object, annotations = {}) => ({ ...object, metadata: { ...object.metadata, labels, annotations } });
  const hook = (name, event, code = 0) => {
    const containers = [idle("main", { command: ["sh", "-c", `exit ${code}`] })];
    return labelled(job(name, { backoffLimit: 0 }, { containers }), { "helm.sh/hook": event });
  };
  const release = (version, password, migrationCode = 0) => {
    const containers = [
      idle("main", { env: [{ name: "V", value: version }], envFrom: [{ secretRef: { name: "db" } }] }),
    ];
    const chart = [
      labelled(secret("db", { password })),
      labelled(replicated("Deployment", "web", {}, { containers })),
      hook("seed", "post-install"),
      hook("migrate", "pre-upgrade", migrationCode),
    ];
    return node.cli(["sync", "--prune", "-"], { stdin: manifestText(chart) });
  };
  const running = async () => (await node.cli(["exec", "web-0", "--", "sh", "-c", "echo $V $password"])).stdout;
  const completed = ({ code, stdout }) => [code, stdout.match(/job\/\w+(?= completed)/g)];

  expect(completed(await release("1", "aB3dE5gH7j"))).toEqual([0, ["job/seed"]]);
  expect(completed(await release("2", "kL9mN1pQ2r", 1))).toEqual([1, null]);
  expect(await running()).toBe("1 aB3dE5gH7j\n");
  const upgraded = await release("3", "sT4uV6wX8y");
  expect(completed(upgraded)).toEqual([0, ["job/migrate"]]);
  expect(upgraded.stderr).toMatch(/keeps its stored value of password.*--new-secrets/);
  expect(await running()).toBe("3 aB3dE5gH7j\n");
});

nginxTest(
  "a rollback returns to the image that ran under a rebuilt tag, and no request fails",
  async () => {
    await importDebianImage(dockerHost, NGINX);
    await using node = testNode();
    const repo = `localhost/${node.name}`;
    await using images = new AsyncDisposableStack();
    const build = async (version) => {
      const source = await node.engine.createContainer({
        Image: NGINX.reference,
        Cmd: ["true"],
        Env: [`V=${version}`],
      });
      const { Id } = await source.commit({ repo, tag: "1" }).finally(() => source.remove());
      images.defer(() => node.engine.getImage(Id).remove({ force: true }));
      return Id.replace("sha256:", "").slice(0, 12);
    };
    const server = nginx("VERSION", { image: `${repo}:1` });
    server.command[2] = '[ $V != broken ] && echo "$0" | sed s/VERSION/$V/ >/tmp/conf && exec nginx -c /tmp/conf';
    const file = node.write("../shop/app.yaml", [
      service("web", { type: "NodePort", ports: [{ port: 80, targetPort: 8080, nodePort: NODE_PORT }] }),
      replicated("Deployment", "web", { replicas: 2 }, { containers: [server] }),
    ]);
    const versions = async () => {
      const asked = ["web-0", "web-1"].map((name) => node.cli(["exec", name, "--", "sh", "-c", "echo $V"]));
      return (await Promise.all(asked)).map(({ stdout }) => stdout.trim());
    };
    try {
      const first = await build("one");
      expect(await node.cli(["sync", file])).toMatchObject({ code: 0 });
      await using load = startLoad({ url: `http://127.0.0.1:${NODE_PORT}/`, mostRequests: 1_000_000 });
      await build("two");
      expect(await node.cli(["restart", "--stale"])).toMatchObject({ code: 0 });
      await load.answered("two");
      const back = await node.cli(["rollback", "shop"]);
      expect(back).toMatchObject({ code: 0, stderr: expect.stringContaining("data is not rolled back") });
      expect(await versions()).toEqual(["one", "one"]);

      await build("broken");
      const stalled = await node.cli(["restart", "--stale"]);
      expect(stalled).toMatchObject({ code: 1, stderr: expect.stringContaining("podwright rollback shop") });
      const advice = stalled.stderr + (await node.cli(["status"])).stderr;
      expect(advice).toContain(first);
      expect(advice).not.toMatch(/old manifest|restart --stale/);
      expect(await node.cli(["restart", "--stale"])).toMatchObject({
        code: 1,
        stdout: "",
        stderr: expect.stringContaining("It stays, since that image is not working in pod web-2"),
      });
      expect(await node.cli(["rollback", "shop"])).toMatchObject({ code: 0 });
      expect((await node.cli(["rollback", "shop", "--dry-run"])).stderr).toMatch(
        /revision 4 has failed before.*--to 5/s,
      );
      expect(await versions()).toEqual(["one", "one"]);
      expect((await load.stop()).failures).toEqual([]);
    } finally {
      await node.cli(["sync", "--delete", "--app", "shop"]);
    }
  },
  120_000,
);

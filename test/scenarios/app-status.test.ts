import { expect, test } from "bun:test";
import { painterFor } from "../../cli/output";
import { claimsPage } from "../../cli/status/claims-page";
import { buildPage } from "../../cli/status/page";
import { rollbackCommand, rollbackWarning } from "../../cli/sync/way-back";
import { MINUTE, SECOND } from "../../core/lib/clock";
import "../../core/services/proxier";
import { readManifest } from "../../core/manifests/read";
import { TEST_IMAGE } from "../../scripts/lab/busybox";
import { FakeDataplane } from "../support/fake-dataplane";
import { configMap, idle, manifestText, oneShot, pod, secret } from "../support/pods";
import { openStore } from "../support/store";
import { cronJob, job } from "../support/workloads";
import { appWorld, claim, inNamespace, service, web, writer } from "./app-world";

const paint = painterFor({ isTTY: false });

/** Returns what `status` shows. In `text`, the gaps between columns are one `|`. */
async function status(world, topic, names: string[] = [], more = {}) {
  const node = world.agent.view;
  const query = { topic, names, namespace: topic === "apps" ? undefined : "default", wide: false, ...more };
  const page = await buildPage(query, { node, snapshot: await node.snapshot(), now: world.clock.now(), paint });
  const lines = [...page.lines, ...page.notices.map(({ text }) => text)];
  return { text: lines.map((line) => line.trim().replace(/ {3,}/g, "|")).join("\n"), items: page.data.items };
}
const appOf = async (world, name = "shop") => (await status(world, "apps", [name])).items[0];

test("each app has a row with its source, and a typed namespace narrows the list", async () => {
  await using world = await appWorld();
  await world.deploy("shop", web("v1"));
  await world.deploy("shop", web("v2"));
  await world.pipe("blog", inNamespace("blog", [pod("blog")]));
  await world.write("a.yaml", pod("followed"));
  const { text } = await status(world, "apps");
  expect(text).toMatch(/^shop\|Healthy\|2\|\w+ ago\|<none>\|\/srv\/shop\/k8s\/app.yaml$/m);
  expect(text).toMatch(/^blog\|Healthy\|1\|.*\|stdin$/m);
  expect(text).toContain(`|Healthy|-|-|<none>|${world.path("a.yaml")} (followed)`);
  expect((await status(world, "apps", [], { namespace: "blog", namesOnly: true })).text).toBe("app/blog");
  await expect(status(world, "apps", ["shpo"])).rejects.toThrow('no app "shpo". Did you mean shop?');
  expect((await status(world, "pods", ["web-0"])).text).toContain("App:|shop");
  expect((await status(world, "pods", ["deployment/web"])).text).toContain("App:|shop");
  expect((await status(world, "pods", ["blog"], { namespace: "blog" })).text).toContain("App:|blog");
});

test("a row has the open ports if there are any, and else the cluster IPs", async () => {
  await using world = await appWorld();
  await world.restart({ proxy: new FakeDataplane(world.runtime).proxy() });
  await world.deploy("shop", [web("v1"), service("web")]);
  const { clusterIP } = (await world.agent.view.snapshot()).services[0];
  expect((await status(world, "apps")).text).toContain(`|${clusterIP}:80|`);
  const balancer = {
    ...service("web"),
    spec: { ...service("web").spec, type: "NodePort", ports: [{ port: 80, nodePort: 30080 }] },
  };
  const ports = [{ containerPort: 53, hostPort: 5353, hostIP: "127.0.0.1", protocol: "UDP" }];
  await world.deploy("shop", [balancer, pod("dns", { containers: [idle("main", { ports })] })]);
  expect((await status(world, "apps")).text).toContain("|127.0.0.1:5353/UDP,*:30080|");
  expect((await status(world, "apps", ["shop"])).text).toContain(
    `${clusterIP}:80|service/web, from pods and this node`,
  );
});

test.each([
  ["a Pod that crashes", pod("a"), "a", "Healthy", "pod/a is not ready"],
  ["a Job that fails", job("a", { backoffLimit: 0 }), "a-0", "Progressing", "job/a has failed"],
  ["a Deployment whose pod crashes", writer("a"), "a-0", "Healthy", "deployment/a has 0 of 1 pods ready"],
])("%s degrades its own app", async (_, object, podName, before, problem) => {
  await using world = await appWorld();
  await world.deploy("shop", [claim("data"), object]);
  await world.deploy("blog", pod("blog"));
  expect((await appOf(world)).health).toBe(before);
  await world.exit(podName, "main", 1);
  if (world.find(podName)?.state === "running") await world.exit(podName, "main", 1);
  const { items, text } = await status(world, "apps");
  expect(items.map(({ health }) => health)).toEqual(["Healthy", "Degraded"]);
  expect(text).toContain(`app shop: ${problem}`);
});

test("the history has each revision's cause and images, and says what a rollback has pinned", async () => {
  await using world = await appWorld();
  await world.deploy("shop", web("v1"));
  await world.deploy("shop", web("v2"));
  const image = { name: TEST_IMAGE, id: (await world.runtime.image(TEST_IMAGE)).id };
  expect(await appOf(world)).toMatchObject({ pinnedImages: [], revisions: [{ images: [image] }, { images: [image] }] });
  expect((await status(world, "apps", ["shop"])).text).toMatch(/^To go back: podwright rollback shop$/m);
  await world.rollback("shop");
  expect((await status(world, "apps", ["shop"])).text).toMatch(/^3\|\w+ ago\|rollback to 1: deployment\/web updated$/m);
  expect((await status(world, "apps")).text).toContain(`app shop: a rollback has pinned ${TEST_IMAGE}`);
  await world.deploy("shop", web("v3"));
  expect((await appOf(world)).pinnedImages).toEqual([]);
});

test("advice leads to the latest healthy revision, and never to one that has failed", async () => {
  await using world = await appWorld();
  const { view } = world.agent;
  const broken = (version) => web(version, {}, { image: "localhost/absent", imagePullPolicy: "Never" });
  await world.deploy("shop", web("v1"));
  await world.deploy("shop", broken("v2"));
  expect(await rollbackCommand(view, "shop")).toBe("podwright rollback shop");
  await world.deploy("shop", broken("v3"));
  expect(await rollbackCommand(view, "shop")).toBe("podwright rollback shop --to 1");
  expect((await status(world, "apps", ["shop"])).text).toContain("To go back: podwright rollback shop --to 1");
  expect(await rollbackWarning(view, "shop", 2)).toMatch(/^revision 2 has failed .* podwright rollback shop --to 1$/);
  expect(await rollbackWarning(view, "shop", 1)).toBeUndefined();

  await world.rollback("shop", { revision: 1 });
  expect((await status(world, "apps", ["shop"])).text).not.toContain("To go back");
  expect(await rollbackWarning(view, "shop", 3)).toEndWith("podwright rollback shop --to 4");
  await world.deploy("shop", broken("v5"));
  expect(await rollbackCommand(view, "shop")).toBe("podwright rollback shop");
});

const LABELS = { "app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": "shop" };
const chart = (version, hook, events) => [
  { ...web(version), metadata: { name: "web", labels: LABELS } },
  { ...hook, metadata: { ...hook.metadata, annotations: { "helm.sh/hook": events } } },
];

test.each([
  ["job/check", job("check", { backoffLimit: 0 }), "check-0"],
  ["pod/check", oneShot("check", ""), "check"],
])(
  "a release waits for its hook %s, is held if that fails, and is unfinished until a sync goes on",
  async (label, hook, podName) => {
    await using world = await appWorld();
    const said = async () => (await appOf(world)).problems.map(({ health, message }) => `${health}: ${message}`).join();
    await world.pipe("ci", chart("v1", hook, "pre-upgrade"));
    expect((await status(world, "apps")).text).toMatch(/shop\|Healthy\|.*\|Helm release shop$/);
    await world.pipe("ci", chart("v2", hook, "pre-upgrade"));
    expect(await said()).toStartWith(`Progressing: the upgrade waits for its hook ${label}`);
    await world.exit(podName, "main", 1);
    expect(await said()).toStartWith(`Held: the upgrade is held by its failed hook ${label}`);
    await world.pipe("ci", chart("v2", hook, "pre-upgrade"));
    await world.exit(podName, "main", 0);
    expect(await said()).toStartWith("Unfinished: the upgrade has steps left");
    await world.pipe("ci", chart("v2", hook, "pre-upgrade"));
    expect(await said()).toBe("");
  },
);

test("a failed hook holds nothing after a later sync or a rollback", async () => {
  await using world = await appWorld();
  const release = (version) => chart(version, job("smoke", { backoffLimit: 0 }), "post-upgrade");
  const failAfter = async (steps, version) => {
    await world.pipe("ci", release(version), { afterSteps: steps });
    await world.exit("smoke-0", "main", 1);
    expect((await appOf(world)).health).toBe("Held");
  };
  await world.pipe("ci", release("v1"));
  await failAfter((await world.pipe("ci", release("v2"))).steps, "v2");
  const { steps } = await world.pipe("ci", release("v3"));
  expect((await appOf(world)).health).toBe("Unfinished");
  await failAfter(steps, "v3");
  await world.advance(SECOND);
  await world.rollback("shop", { revision: 1 });
  expect((await appOf(world)).health).toBe("Healthy");
});

test("a deleted app is shown while its data stays, and `status --claims` says how to remove that from any namespace", async () => {
  await using world = await appWorld();
  await world.deploy("shop", inNamespace("prod", [claim("data"), writer("db")]));
  await world.deleteApp("shop");
  expect(await appOf(world)).toMatchObject({ health: "Deleted", namespaces: ["prod"], keptClaims: [{ name: "data" }] });
  const { notices } = await claimsPage({ names: [], namespace: "default" }, world.stateDir, { paint });
  expect(notices.at(-1).text).toEndWith("To remove it: podwright sync --delete --volumes -n prod pvc/data");
});

test("objects that were stored with no app are named in a note", async () => {
  await using world = await appWorld();
  world.crash();
  const store = openStore(world.stateDir);
  const options = { origin: "/old.yaml", namespace: "default", validate: "strict" };
  const { declarations } = readManifest(Buffer.from(manifestText(web("v1"))), options);
  store.updateManifests([{ source: { kind: "sync", origin: "/old.yaml" }, declarations, owns: [] }], [], []);
  store.close();
  await world.start();
  expect((await status(world, "apps")).text).toContain("stored 1 object with no app: deployment/web.");
});

test("a Secret is shown with its keys and all its users, and with no value or annotation", async () => {
  await using world = await appWorld();
  const login = secret("login", { PASSWORD: "hunter2", USER: "hunter3" });
  await world.deploy("shop", [
    { ...login, metadata: { name: "login", annotations: { applied: "hunter4" } } },
    secret("spare", {}),
    web("v1", {}, { envFrom: [{ secretRef: { name: "login" } }] }),
    cronJob("backup", { suspend: true }, {}, { imagePullSecrets: [{ name: "login" }] }),
  ]);
  await world.deploy("blog", inNamespace("blog", [pod("other", { imagePullSecrets: [{ name: "spare" }] })]));
  expect((await status(world, "secrets")).text.split("\n")).toEqual([
    "NAME|STATUS|APP|KEYS|USED-BY",
    "login|InUse|shop|PASSWORD,USER|cronjob/backup,deployment/web",
    "spare|Unused|shop|<none>|<none>",
  ]);
  const { text } = await status(world, "secrets", ["login"]);
  expect(text).toEndWith("Used by:\ncronjob/backup|image pulls\ndeployment/web|variables\npod/web-0|variables");
  expect(JSON.stringify(await world.agent.view.inventory())).not.toMatch(new RegExp(`hunter|${btoa("hunter")}`));
});

test("a removed ConfigMap is Retained while an old pod uses it", async () => {
  await using world = await appWorld();
  const version = (name, more = {}) => [
    configMap(name, { key: name }),
    web(name, {}, { envFrom: [{ configMapRef: { name } }], ...more }),
  ];
  await world.deploy("shop", version("old"));
  await world.deploy("shop", version("new", { image: "localhost/absent", imagePullPolicy: "Never" }), {
    mode: "prune",
  });
  expect((await status(world, "configmaps")).text).toContain("old|Retained|shop|key|pod/web-0");
  await world.deploy("shop", version("new"), { mode: "prune" });
  await world.advance(MINUTE);
  await expect(status(world, "configmaps", ["old"])).rejects.toThrow('no ConfigMap "old" in namespace default');
});

test("a file's name and a Secret's type cannot steer the terminal", async () => {
  await using world = await appWorld();
  await world.deploy("shop", secret("a", {}, "x\x1b[2J"), { origin: "/srv/shop/\x1b[2J.yaml" });
  for (const [topic, name] of [
    ["apps", "shop"],
    ["secrets", "a"],
  ])
    for (const wide of [false, true]) {
      const { text } = await status(world, topic, [name], { wide });
      expect([text.includes("\x1b"), text.includes("\\x1b[2J")]).toEqual([false, true]);
    }
});

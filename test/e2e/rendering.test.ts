// biome-ignore-all lint/suspicious/noTemplateCurlyInString: Flux writes its variables that way.
import { describe, expect, test } from "bun:test";
import { mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { isReady } from "../../core/model/pod";
import { readStore } from "../../core/store/sqlite-store";
import { eventually } from "../support/eventually";
import { rootTest } from "../support/needs";
import { testNode } from "../support/node";
import { configMap, idle, manifestText, pod, secret } from "../support/pods";
import { startRegistry } from "../support/registry";
import { filesWith, withTools } from "../support/repository";

const CHART = "apiVersion: v2\nname: shop\nversion: 1.0.0\n";
const SETTINGS = `apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-settings}
data: {color: {{ .Values.color | quote }}, upgrade: "{{ .Release.IsUpgrade }}"}`;

function renderingNode() {
  const node = testNode();
  const tools = withTools(node);
  const writeAll = (files) => Object.entries(files).map(([file, content]) => node.write(file, content));
  return Object.assign(node, tools, {
    writeAll,
    sync: (...args) => node.cli(["sync", ...args], { cwd: node.manifestsDir }),
    /** Returns the data of a stored ConfigMap or Secret, as text. */
    dataOf(name) {
      using store = readStore(node.stateDir);
      const { object } =
        store
          .manifests()
          .flatMap((one) => one.declarations)
          .find((one) => one.name === name) ?? {};
      const decode = (value) => (object.kind === "Secret" ? Buffer.from(value, "base64").toString() : value);
      return object && Object.fromEntries(Object.entries(object.data).map(([key, value]) => [key, decode(value)]));
    },
    problems: async () => (await node.cli(["status", "--node"])).stdout,
  });
}

const planned = ({ stdout }) => stdout.match(/^\S+( \(namespace \S+\))?(?= would be created)/gm);

describe.concurrent("kustomize", () => {
  const base = {
    "base/kustomization.yaml": "resources: [web.yaml]",
    "base/web.yaml": pod("web"),
    "base/old.yaml": pod("old"),
  };

  test("-R applies an overlay and not its base, and asks which of two is meant", async () => {
    await using node = renderingNode();
    node.writeAll({ ...base, "prod/kustomization.yaml": "resources: [../base]\nnamePrefix: prod-\nnamespace: shop" });
    expect(planned(await node.sync("--dry-run", "-R", "."))).toEqual(["pod/prod-web (namespace shop)"]);
    node.write("test/kustomization.yaml", "resources: [../base]\nnamePrefix: test-");
    expect(await node.sync("--dry-run", "-R", ".")).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/prod and \S+test are overlays of \S+base\. Which do you mean\?/),
    });
    expect(planned(await node.sync("--dry-run", "-R", "prod", "test"))).toHaveLength(2);
  });

  test("links to a repository, an overlay and a base lead to the same objects", async () => {
    await using node = renderingNode();
    node.writeAll({
      ...base,
      "a/middle/kustomization.yaml": "resources: [../../base]",
      "prod/kustomization.yaml": "resources: [linked]\nnamePrefix: prod-",
    });
    for (const [target, link] of [
      ["manifests", "current"],
      ["manifests/prod", "pods"],
      ["../a/middle", "manifests/prod/linked"],
    ])
      symlinkSync(target, join(node.dir, link));
    for (const path of ["../current", "../pods"])
      expect(planned(await node.sync("--dry-run", "-R", path))).toEqual(["pod/prod-web"]);
  });

  test("an error names the file and line that has the field, also in a patch", async () => {
    await using node = renderingNode();
    const patch =
      "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  containers:\n    - name: main\n      imagePullPolicy: Sometimes\n";
    node.writeAll({
      ...base,
      "prod/kustomization.yaml": "resources: [../base]\nnamePrefix: p-\npatches: [{path: patch.yaml}]",
      "prod/patch.yaml": patch,
    });
    expect((await node.sync("--dry-run", "prod")).stderr).toContain(
      `${node.manifestsDir}/prod/patch.yaml:7: spec.containers[0].imagePullPolicy`,
    );
    node.remove("prod/patch.yaml");
    const { code, stderr } = await node.sync("prod");
    expect([code, stderr]).toEqual([2, expect.stringContaining(`kustomize failed: Error:`)]);
    expect(stderr).toContain(`${node.manifestsDir}/prod/patch.yaml`);
    expect(stderr).not.toContain("podwright-render");
  });

  test("with no tool, one that only lists files is read, and any other says how to get the tool", async () => {
    await using node = renderingNode();
    node.writeAll({
      ...base,
      "prod/kustomization.yaml": "resources: [../base]\nnamespace: shop",
      "chart/Chart.yaml": CHART,
    });
    node.writeEncrypted("secret.yaml", secret("db", { password: "correct-horse" }));
    node.env.PATH = node.dir;
    const listed = await node.sync("--dry-run", "base");
    expect([planned(listed), listed.stderr]).toEqual([["pod/web"], expect.stringContaining("old.yaml: is skipped")]);
    for (const [path, tool] of [
      ["prod", "kustomize or kubectl"],
      ["chart", "helm"],
      ["secret.yaml", "sops"],
    ])
      expect(await node.sync(path)).toMatchObject({
        code: 2,
        stderr: expect.stringMatching(
          new RegExp(`^error: \\S+: needs ${tool}, which is not on the PATH. Install it from https:\\S+\n$`),
        ),
      });
  });

  test("no plugin is run", async () => {
    await using node = renderingNode();
    const annotations = { "config.kubernetes.io/function": "exec: {path: ./plugin}" };
    node.writeAll({
      "kustomization.yaml": "generators: [generator.yaml]",
      "generator.yaml": { apiVersion: "a.example/v1", kind: "Plugin", metadata: { name: "a", annotations } },
    });
    writeFileSync(join(node.manifestsDir, "plugin"), `#!/bin/sh\ntouch ${node.dir}/ran`, { mode: 0o755 });
    expect(await node.sync(".")).toMatchObject({ code: 2, stderr: expect.stringContaining("plugins disabled") });
    expect(readdirSync(node.dir)).not.toContain("ran");
  });
});

describe.concurrent("Helm", () => {
  test("a chart takes values and a release name, is told of an upgrade, and keeps just what it generates", async () => {
    await using node = renderingNode();
    const generating = `{{- $password := randAscii 20 }}
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData:
  password: {{ $password | toJson }}
  url: {{ printf "db://app:%s@%s" $password .Values.color | toJson }}
  token: {{ .Values.color }}-{{ randAlphaNum 12 }}
  chosen: {{ .Values.color }}Pa55word`;
    node.writeAll({
      "chart/Chart.yaml": CHART,
      "chart/values.yaml": "color: red",
      "chart/templates/a.yaml": SETTINGS,
      "chart/templates/b.yaml": generating,
      "blue.yaml": "color: blu",
    });
    expect(await node.sync("--release", "one", "chart")).toMatchObject({
      code: 0,
      stderr: "app one is at revision 1\n",
    });
    expect(node.dataOf("one-settings")).toEqual({ color: "red", upgrade: "false" });
    const { password, token } = node.dataOf("login");
    expect(await node.sync("--release", "one", "--values", "blue.yaml", "chart")).toMatchObject({
      stderr: "app one is at revision 2\n",
    });
    expect(node.dataOf("one-settings")).toEqual({ color: "blu", upgrade: "true" });
    expect(node.dataOf("login")).toEqual({
      password,
      url: `db://app:${password}@blu`,
      token: token.replace("red", "blu"),
      chosen: "bluPa55word",
    });
  });

  test("a chart that refuses an upgrade for its password is upgraded, and one that refuses for another reason is not", async () => {
    await using node = renderingNode();
    const refusing = `{{ if .Release.IsUpgrade }}{{ fail "not so" }}{{ end }}\n${SETTINGS}`;
    const password = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: {{ randAlpha 9 }}}";
    node.writeAll({
      "a/Chart.yaml": CHART,
      "a/templates/a.yaml": refusing,
      "b/Chart.yaml": CHART,
      "b/templates/a.yaml": refusing,
      "b/templates/b.yaml": password,
    });
    expect((await node.sync("a", "b")).code).toBe(0);
    expect(await node.sync("a")).toMatchObject({ code: 2, stderr: expect.stringContaining("not so") });
    expect((await node.sync("b")).code).toBe(0);
  });

  test("a local dependency is rendered with its chart and not by itself, and nothing is written beside either", async () => {
    await using node = renderingNode();
    node.writeAll({
      "blueprint/Chart.yaml": CHART,
      "blueprint/templates/a.yaml": SETTINGS,
      "wiki/Chart.yaml":
        "apiVersion: v2\nname: wiki\nversion: 1.0.0\ndependencies: [{name: shop, version: 1.0.0, repository: 'file://../blueprint'}]",
    });
    expect(planned(await node.sync("--dry-run", "-R", "."))).toEqual(["configmap/wiki-settings"]);
    expect(readdirSync(join(node.manifestsDir, "wiki"))).toEqual(["Chart.yaml"]);
    node.write("blueprint/templates/a.yaml", `${SETTINGS}\ndate: {}`);
    expect((await node.sync("wiki")).stderr).toStartWith(
      `error: ${node.manifestsDir}/blueprint/templates/a.yaml: date: `,
    );
  });

  test("a template that floods is stopped", async () => {
    await using node = renderingNode();
    node.writeAll({
      "long/Chart.yaml": CHART,
      "long/templates/a.yaml": `# {{ repeat 5000000 "x" }}\n${SETTINGS}`,
      "huge/Chart.yaml": CHART,
      "huge/templates/a.yaml": '{{ repeat 3000000000 "x" }}',
    });
    expect(await node.sync("long")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("printed more than 4MiB"),
    });
    expect(await node.sync("huge")).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/^error: [^\n]*memory[^\n]*\n$/),
    });
  });
});

describe.concurrent("k3s and Flux", () => {
  const flux = (group, kind, name, spec) => ({
    apiVersion: `${group}.toolkit.fluxcd.io/v1`,
    kind,
    metadata: { name, namespace: "shop" },
    spec,
  });

  /** Serves the chart `shop` from a repository on loopback that wants a login. */
  function chartRepository(node) {
    node.writeAll({ "../chart/Chart.yaml": CHART, "../chart/templates/a.yaml": SETTINGS });
    node.run(["helm", "package", "chart", "--destination", "served"]);
    node.run(["helm", "repo", "index", "served"]);
    const fetch = ({ url, headers }) =>
      headers.get("authorization") === `Basic ${btoa("ann:open-sesame")}`
        ? new Response(Bun.file(join(node.dir, "served", new URL(url).pathname)))
        : new Response("", { status: 401 });
    return Bun.serve({ hostname: "127.0.0.1", port: 0, fetch });
  }
  const login = secret("login", { username: "ann", password: "open-sesame" });

  test("a HelmChart is fetched and rendered, kept when its repository is away, and pruned when it is removed", async () => {
    await using node = renderingNode();
    await using server = chartRepository(node);
    const k3s = (kind, spec) => ({ apiVersion: "helm.cattle.io/v1", kind, metadata: { name: "one" }, spec });
    const chart = {
      repo: server.url.href,
      chart: "shop",
      version: "1.x",
      targetNamespace: "shop",
      authSecret: { name: "login" },
    };
    node.writeAll({
      "chart.yaml": k3s("HelmChart", chart),
      "config.yaml": k3s("HelmChartConfig", { valuesContent: "color: green" }),
      "login.yaml": login,
    });
    expect(await node.sync(".")).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("app one is at revision 1"),
    });
    expect(node.dataOf("one-settings").color).toBe("green");
    await server.stop(true);
    expect(await node.sync("--prune", ".")).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(
        /chart\.yaml:1: HelmChart default\/one: the chart shop cannot be fetched: .*connection refused/,
      ),
    });
    node.remove("chart.yaml");
    expect((await node.sync("--prune", ".")).stdout).toContain("configmap/one-settings (namespace shop) deleted");
  });

  test("charts come from an OCI registry, and a dependency from a repository whose login Helm has", async () => {
    await using node = renderingNode();
    await using server = chartRepository(node);
    const registry = await startRegistry();
    await using _registry = { [Symbol.asyncDispose]: () => registry.dispose() };
    node.run(["helm", "push", "--plain-http", "served/shop-1.0.0.tgz", `oci://${registry.host}/charts`]);
    const add = ["repo", "add", "mine", server.url.href, "--username", "ann", "--password", "open-sesame"];
    expect((await node.spawn(add, { command: ["helm"], stdin: "" }).result).code).toBe(0);
    node.writeAll({
      "oci.yaml": [
        flux("source", "OCIRepository", "charts", {
          url: `oci://${registry.host}/charts/shop`,
          ref: { tag: "1.0.0" },
          insecure: true,
        }),
        flux("helm", "HelmRelease", "oci", { chartRef: { kind: "OCIRepository", name: "charts" } }),
      ],
      "wiki/Chart.yaml": `apiVersion: v2\nname: wiki\nversion: 1.0.0\ndependencies: [{name: shop, version: 1.x, repository: "${server.url}"}]`,
    });
    expect(planned(await node.sync("--dry-run", "-R", "."))).toEqual([
      "configmap/oci-settings (namespace shop)",
      "configmap/wiki-settings",
    ]);
  });

  test("a Flux Kustomization leads to a HelmRelease, with variables, values and a repository from other folders", async () => {
    await using node = renderingNode();
    await using server = chartRepository(node);
    mkdirSync(join(node.manifestsDir, ".git"));
    const sourceRef = { kind: "GitRepository", name: "flux-system" };
    const release = {
      chart: { spec: { chart: "shop", version: "1.0.0", sourceRef: { kind: "HelmRepository", name: "charts" } } },
      valuesFrom: [{ kind: "Secret", name: "values", valuesKey: "color", targetPath: "color" }],
    };
    const postBuild = { substitute: { SIZE: "large" } };
    node.writeAll({
      "cluster/apps.yaml": [
        flux("kustomize", "Kustomization", "apps", { path: "./apps", sourceRef, targetNamespace: "shop", postBuild }),
        flux("kustomize", "Kustomization", "far", { path: "./far", sourceRef: { kind: "OCIRepository", name: "far" } }),
      ],
      "apps/release.yaml": flux("helm", "HelmRelease", "two", release),
      "apps/more/sizes.yaml": configMap("sizes", { size: "${SIZE}", other: "${OTHER:=small}", kept: "$${SIZE}" }),
      "sources/charts.yaml": [
        flux("source", "HelmRepository", "charts", { url: server.url.href, secretRef: { name: "login" } }),
        login,
      ],
    });
    node.writeEncrypted("apps/values.yaml", secret("values", { color: "ultramarine" }), { onlyData: true });
    expect(await node.sync("-R", "cluster", "apps")).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("Kustomization shop/far is skipped"),
    });
    expect(node.dataOf("sizes")).toEqual({ size: "large", other: "small", kept: "${SIZE}" });
    expect(node.dataOf("two-settings").color).toBe("ultramarine");
    expect(filesWith("ultramarine", node.dir)).toEqual([]);

    node.write("apps/release.yaml", flux("helm", "HelmRelease", "two", { ...release, suspend: true, valuesFrom: [] }));
    expect((await node.sync("--prune", "cluster")).stdout).toContain(
      "configmap/two-settings (namespace shop) unchanged",
    );
  });
});

describe.concurrent("secrets", () => {
  rootTest("what sops decrypts reaches the pod, and no file on disk, output or command line", async () => {
    await using node = renderingNode();
    const values = ["in-a-secret", "in-a-generator", "in-a-config-map", "in-a-variable"];
    const main = idle("main", {
      envFrom: [{ secretRef: { name: "whole" } }, { secretRef: { name: "generated" } }],
      volumeMounts: [{ name: "config", mountPath: "/config" }],
    });
    const volumes = [{ name: "config", configMap: { name: "config" } }];
    node.writeAll({
      "app/kustomization.yaml":
        "resources: [pod.yaml, whole.yaml, config.yaml]\nsecretGenerator: [{name: generated, envs: [a.env]}]",
      "app/pod.yaml": pod("web", { containers: [main], volumes }),
      "chart/Chart.yaml": CHART,
      "chart/templates/pod.yaml": manifestText(
        pod("other", { containers: [idle("main", { env: [{ name: "D", value: "{{ .Values.d }}" }] })] }),
      ),
    });
    node.writeEncrypted("app/whole.yaml", secret("whole", { A: values[0] }));
    node.writeEncrypted("app/a.env", `B=${values[1]}\n`);
    node.writeEncrypted("app/config.yaml", configMap("config", { c: values[2] }), { onlyData: true });
    node.writeEncrypted("secrets.yaml", `d: ${values[3]}\n`);
    // Each tool is called through a script that notes its command line.
    const spies = join(node.dir, "spies");
    mkdirSync(spies);
    for (const tool of ["helm", "kustomize", "sops"])
      writeFileSync(
        join(spies, tool),
        `#!/bin/sh\necho "$@" >>${node.dir}/calls\nexec ${Bun.which(tool, node.env)} "$@"`,
        { mode: 0o755 },
      );
    node.env.PATH = `${spies}:${node.env.PATH}`;

    const synced = await node.sync("--log-level", "debug", "--values", "secrets.yaml", "app", "chart");
    expect(synced.code).toBe(0);
    expect(
      (await node.cli(["exec", "web", "--", "sh", "-c", "echo $A $B $(cat /config/c) $(stat -fc %T /config)"])).stdout,
    ).toBe(`${values.slice(0, 3).join(" ")} tmpfs\n`);
    expect((await node.cli(["exec", "other", "--", "sh", "-c", "echo $D"])).stdout).toBe(`${values[3]}\n`);
    const shown = synced.stdout + synced.stderr + (await node.cli(["status", "-o", "yaml"])).stdout;
    for (const value of values) {
      expect(shown).not.toContain(value);
      expect(filesWith(value, node.dir).filter((path) => !path.includes("/volumes/config/"))).toEqual([]);
    }

    node.write("chart/templates/pod.yaml", "{{ fail .Values.d }}");
    expect((await node.sync("--values", "secrets.yaml", "chart")).stderr).toMatch(/pod\.yaml:1:3\): \[hidden\]\n$/);
  });

  test("a plan ends with what stands in the way, until the Secret is supplied", async () => {
    await using node = renderingNode();
    const other = (apiVersion, kind, spec = {}) => ({ apiVersion, kind, metadata: { name: "db" }, spec });
    node.write("app/all.yaml", [
      pod("web", { containers: [idle("main", { envFrom: [{ secretRef: { name: "db" } }] })] }),
      other("bitnami.com/v1alpha1", "SealedSecret", { encryptedData: { password: "AgB" } }),
      other("postgresql.cnpg.io/v1", "Cluster"),
      other("monitoring.coreos.com/v1", "ServiceMonitor"),
    ]);
    const { code, stderr } = await node.sync("--dry-run", "app");
    expect(stderr).toContain(
      "kubectl create secret generic db --from-env-file=FILE -n default --dry-run=client -o yaml | podwright sync -",
    );
    expect([code, ...stderr.trim().split("\n").slice(-3)]).toEqual([
      0,
      "warning: 2 things would stand in the way:",
      "  - the SealedSecret cannot be opened here. Supply the Secret default/db with password",
      '  - the Cluster "db" needs its operator, and so a cluster',
    ]);

    node.writeEncrypted("app/secret.yaml", secret("db", { password: "correct-horse" }));
    expect((await node.sync("--dry-run", "app")).stderr).toContain("1 thing would stand in the way");
    node.env.SOPS_AGE_KEY_FILE = join(node.dir, "none");
    expect(await node.sync("--dry-run", "app")).toMatchObject({
      code: 2,
      stdout: expect.stringContaining("pod/web would be created"),
      stderr: expect.stringMatching(/3 things would stand in the way:\n {2}- \S+secret\.yaml: sops failed/),
    });
  });
});

describe.concurrent("a followed folder", () => {
  test("is rendered again when a base outside it changes, and keeps its pods while the tool fails or hangs", async () => {
    await using node = renderingNode();
    node.writeAll({
      "../base/kustomization.yaml": "resources: [web.yaml]",
      "../base/web.yaml": pod("web"),
      "app/kustomization.yaml": "resources: [../../base]\nnamePrefix: my-",
    });
    const [real, linked] = [Bun.which("kustomize", node.env), join(node.dir, "bin/kustomize")];
    mkdirSync(dirname(linked));
    symlinkSync(real, linked);
    node.env.PATH = `${dirname(linked)}:${node.env.PATH}`;
    await node.startAgent(["-R"]);
    await node.waitForPod("my-web", ({ status }) => isReady(status));
    node.write("../base/web.yaml", pod("web", { containers: [idle("second")] }));
    const { metadata } = await node.waitForPod(
      "my-web",
      ({ spec, status }) => spec.containers[0].name === "second" && isReady(status),
    );

    node.remove("../base/web.yaml");
    await eventually(async () => /kustomize failed: .*base\/web\.yaml/s.test(await node.problems()));
    node.remove(linked);
    writeFileSync(linked, `#!/bin/sh\ntouch ${node.dir}/hangs\nexec sleep 600`, { mode: 0o755 });
    node.write("../base/web.yaml", pod("web", { containers: [idle("third")] }));
    await eventually(() => readdirSync(node.dir).includes("hangs"));
    node.write("plain.yaml", pod("plain"));
    await node.waitForPod("plain", ({ status }) => isReady(status));
    expect((await node.pod("my-web")).metadata.uid).toBe(metadata.uid);
  });

  test("with a chart that differs each time is left alone when the agent starts again", async () => {
    await using node = renderingNode();
    const varying = SETTINGS.replace("{color", '{at: "{{ now | unixEpoch }}", random: {{ randAlpha 9 }}, color');
    node.writeAll({ "Chart.yaml": CHART, "templates/a.yaml": varying, "../mine.yaml": "color: red" });
    const flags = ["--release", "one", "--values", "mine.yaml"];
    const first = await node.startAgent(flags);
    const before = await eventually(() => node.dataOf("one-settings"));
    await first.stop("SIGKILL");
    await node.startAgent(flags);
    expect(await node.sync("--release", "one", "--values", "../mine.yaml", ".")).toMatchObject({
      code: 0,
      stdout: "configmap/one-settings unchanged\n",
    });
    expect(node.dataOf("one-settings")).toEqual({ ...before, upgrade: "false" });
    node.write("../mine.yaml", "color: blue");
    await eventually(() => node.dataOf("one-settings").color === "blue");
    expect(node.dataOf("one-settings")).toMatchObject({ random: before.random, upgrade: "true" });
  });
});

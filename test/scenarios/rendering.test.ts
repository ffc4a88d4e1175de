import { expect, test } from "bun:test";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { readManifest } from "../../core/manifests/read";
import { Surveyor } from "../../core/render/survey";
import { NOTHING_FOLLOWED } from "../../core/sources/sources";
import { manifestText, pod } from "../support/pods";
import { job } from "../support/workloads";
import { startWorld } from "../support/world";

const reader = (bytes, origin) => readManifest(bytes, { origin, namespace: "default", validate: "strict" });

/** The survey is the real one. In place of a tool, each kustomization gives what `tool.outputs` has for its folder. */
async function renderingWorld() {
  const world = await startWorld();
  const tool = { outputs: {}, gate: undefined, runs: 0 };
  const renderer = () => {
    const surveyor = new Surveyor();
    const render = async (origin, inputs) => {
      inputs.look(origin);
      tool.runs++;
      await tool.gate;
      const output = tool.outputs[dirname(origin).slice(world.folder.length + 1)];
      if (typeof output === "string")
        return { declarations: [], notes: [], errors: [], failures: [{ origin, message: output }] };
      const manifest = reader(Buffer.from(manifestText(output)), origin);
      const chart = origin.endsWith("Chart.yaml") && { release: "default/shop", inputs: readFileSync(origin, "utf8") };
      const more = { rendered: { file: origin, ...(chart && { chart }) }, ...(chart && { release: "shop" }) };
      return { ...manifest, declarations: manifest.declarations.map((one) => ({ ...one, ...more })), failures: [] };
    };
    return { survey: (files, inputs) => surveyor.survey(files, inputs), render };
  };
  const restart = () =>
    world.restart({ followed: { ...NOTHING_FOLLOWED, paths: [world.folder], recursive: true, reader, renderer } });
  const put = (file, content) => {
    mkdirSync(dirname(world.path(file)), { recursive: true });
    writeFileSync(world.path(file), manifestText(content));
  };
  await restart();
  return Object.assign(world, { tool, put, startAgain: restart });
}

async function withBase() {
  const world = await renderingWorld();
  world.tool.outputs = { base: [pod("web")], prod: [pod("web")], test: [pod("test-web")] };
  world.put("base/web.yaml", pod("web"));
  world.put("base/kustomization.yaml", "resources: [web.yaml]");
  return world;
}

test("a base's pods pass to a new overlay with no restart, however long it takes to render", async () => {
  await using world = await withBase();
  await world.settleFiles();
  const { promise, resolve } = Promise.withResolvers();
  world.tool.gate = promise;
  world.put("prod/kustomization.yaml", "resources: [../base]");
  await world.advance(MINUTE);
  expect([await world.names(), await world.problems()]).toEqual([["web"], []]);
  resolve();
  await world.settleFiles();
  expect([await world.names(), await world.problems(), world.count("signal")]).toEqual([["web"], [], 0]);
  expect((await world.agent.view.snapshot()).pods[0].source.origin).toEndWith("prod/kustomization.yaml");
});

test("a second overlay is a question, and the one that runs goes on", async () => {
  await using world = await withBase();
  world.put("prod/kustomization.yaml", "resources: [../base]");
  await world.settleFiles();
  world.put("test/kustomization.yaml", "resources: [../base]");
  await world.settleFiles();
  expect([await world.names(), await world.problems()]).toEqual([
    ["web"],
    [expect.stringMatching(/test\/kustomization.yaml: .*Which do you mean/)],
  ]);
  rmSync(world.path("test"), { recursive: true });
  await world.settleFiles();
  expect(await world.problems()).toEqual([]);
});

test("the base of an overlay that is broken does not run in its place, also after a restart", async () => {
  await using world = await withBase();
  world.tool.outputs.prod = [pod("prod-web")];
  world.put("prod/kustomization.yaml", "resources: [../base]");
  await world.settleFiles();
  world.tool.outputs.prod = "no such folder";
  world.put("prod/kustomization.yaml", "resources: [../bsae]");
  await world.advance(MINUTE);
  expect(await world.names()).toEqual(["prod-web"]);
  await world.startAgain();
  await world.advance(MINUTE);
  expect(await world.names()).toEqual(["prod-web"]);
});

test("a failed rendering is tried again, ever more rarely, and holds up no removal elsewhere", async () => {
  await using world = await withBase();
  world.tool.outputs.base = "the repository is away";
  await world.write("other.yaml", pod("other"));
  await world.advance(10 * MINUTE);
  expect(world.tool.runs).toBeWithin(5, 8);
  await world.remove("other.yaml");
  expect([await world.names(), await world.problems()]).toEqual([
    [],
    [expect.stringContaining("the repository is away")],
  ]);
  world.tool.outputs.base = [pod("web")];
  await world.advance(5 * MINUTE + 5 * SECOND);
  expect([await world.names(), await world.problems()]).toEqual([["web"], []]);
});

test("an install that the agent's restart interrupts still runs its last hook", async () => {
  await using world = await renderingWorld();
  const hook = (name, event) => ({ ...job(name), metadata: { name, annotations: { "helm.sh/hook": event } } });
  world.tool.outputs.shop = [hook("before", "pre-install"), pod("web"), hook("after", "post-install")];
  world.put("shop/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0");
  await world.write("other.yaml", pod("other"));
  expect(await world.names()).toEqual(["before-0", "other"]);
  const { promise, resolve } = Promise.withResolvers();
  world.tool.gate = promise;
  await world.startAgain();
  await world.exit("before-0", "main", 0);
  resolve();
  await world.advance(MINUTE);
  expect(await world.names()).toEqual(["after-0", "before-0", "other", "web"]);
});

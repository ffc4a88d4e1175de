import { describe, expect, test } from "bun:test";
import type { AgentOptions } from "../../core/agent/options";
import { ImageCollector } from "../../core/images/collector";
import { ImageFetcher } from "../../core/images/fetcher";
import { PulledImages } from "../../core/images/pulled-images";
import { MINUTE } from "../../core/lib/clock";
import type { Container } from "../../core/model/pod";
import type { Settings, Store } from "../../core/model/store";
import { idle, pod } from "../support/pods";
import { replicated } from "../support/workloads";
import { World } from "../support/world";

const podOf = (image: string, more: Partial<Container> = {}, spec = {}) =>
  pod(image.replace(/\W/g, "-"), { containers: [idle("main", { image, ...more })], ...spec });

/** Each image takes a tenth of the disk, and the node starts with one. */
class Node extends World {
  otherPercent = 0;
  readonly #settings: Partial<Settings> = {};

  async begin(collects = true, more: Partial<AgentOptions> = {}) {
    const { runtime, clock } = this;
    const note = (message: string) => void this.log.push(message);
    const logger = { info: note, warn: note };
    const store: Pick<Store, "setting" | "putSetting"> = {
      setting: (name) => structuredClone(this.#settings[name]),
      putSetting: (name, value) => {
        if (this.diskFull) throw new Error("disk is full");
        this.#settings[name] = structuredClone(value);
      },
    };
    const pulled = new PulledImages({ runtime, store, clock, logger });
    const usedPercent = () => this.otherPercent + 10 * runtime.images.ids().length;
    const limits = { highPercent: 85, lowPercent: 70, minimumAgeMs: 2 * MINUTE };
    await this.restart({
      images: new ImageFetcher({ runtime: pulled, clock, env: { DOCKER_CONFIG: this.dir } }),
      imageCollector: collects
        ? new ImageCollector({ ...limits, pulled, runtime, clock, logger, usedPercent })
        : undefined,
      ...more,
    });
    return this;
  }

  async use(image: string, more: Partial<Container> = {}) {
    this.runtime.images.pullable.add(image);
    await this.sync(podOf(image, more));
    expect(this.running()).toContain("main");
    await this.advance(1000);
    await this.delete(podOf(image, more));
  }

  async fill(otherPercent = 100) {
    this.otherPercent = otherPercent;
    await this.advance(4 * MINUTE);
  }

  has(...images: string[]) {
    return images.filter((image) => this.runtime.images.get(image));
  }
}

describe("image collection", () => {
  test("begins at the high threshold, takes the least recently used, and stops at the low one", async () => {
    await using node = await new Node().begin();
    for (const image of ["a:1", "b:1", "c:1", "d:1", "a:1"]) await node.use(image);
    await node.fill(34);
    expect(node.count("removeImage")).toBe(0);
    await node.fill(35);
    expect(node.has("a:1", "b:1", "c:1", "d:1")).toEqual(["a:1", "d:1"]);
  });

  test("comes before an eviction, which follows only if the images did not make room", async () => {
    await using node = new Node();
    const eviction = { hard: { "imagefs.available": { percent: 30 } }, transitionMs: 0 };
    const readGauges = () => {
      const available = 100 - node.otherPercent - 10 * node.runtime.images.ids().length;
      return { "imagefs.available": { available, capacity: 100, disk: { folder: "/images", device: 1 } } };
    };
    await node.begin(true, { readGauges, policy: { ...node.policy, eviction, lowDiskBytes: 0 } });
    await node.use("a:1");
    await node.sync(replicated("Deployment", "web", 1));
    await node.fill(0);
    await node.fill(55);
    expect([node.has("a:1"), node.running()]).toEqual([[], expect.arrayContaining(["main"])]);
    expect(node.log.join()).not.toContain("low on resource");
    await node.fill(65);
    expect(node.log.join()).toContain("low on resource");
  });

  test("is off unless asked for, but remembers the pulls of that time", async () => {
    await using node = await new Node().begin(false);
    await node.use("a:1");
    await node.fill();
    expect(node.has("a:1")).toEqual(["a:1"]);
    await node.begin();
    await node.fill();
    expect(node.has("a:1")).toEqual([]);
  });

  test("keeps an image while a pod runs or waits for it, and for the minimum age after", async () => {
    await using node = await new Node().begin();
    await node.use("waits:1");
    node.runtime.images.pullable.add("runs:1");
    const pods = [podOf("runs:1"), podOf("waits:1", {}, { nodeSelector: { absent: "label" } })];
    await node.sync(pods);
    await node.fill();
    await node.delete(pods);
    await node.advance(MINUTE);
    expect(node.has("runs:1", "waits:1")).toHaveLength(2);
    expect(node.log.filter((line) => line.includes("over 85% full"))).toHaveLength(1);
    await node.advance(2 * MINUTE);
    expect(node.has("runs:1", "waits:1")).toEqual([]);
  });

  test("keeps the images of an app's revisions, until those are dropped", async () => {
    await using node = await new Node().begin();
    const deploy = async (image) => {
      node.runtime.images.pullable.add(image);
      await node.sync(replicated("Deployment", "web", {}, { containers: [idle("main", { image })] }), { app: "shop" });
      await node.advance(MINUTE);
    };
    const images = Array.from({ length: 11 }, (_, index) => `shop:${index}`);
    for (const image of images) await deploy(image);
    await node.fill();
    expect(node.has(...images)).toEqual(images.slice(1));
  });

  test("never takes an image that was there before its pull, under that name or another", async () => {
    await using node = await new Node().begin();
    const { images } = node.runtime;
    images.add("same:1", { fromRegistry: true });
    const { id } = images.add("untagged:1");
    images.remove("untagged:1");
    images.add(id, { id });
    await node.use("same:1", { imagePullPolicy: "Always" });
    await node.use("untagged:1");
    await node.fill();
    expect(node.count("removeImage")).toBe(0);
  });

  test("never takes a tag that the user had, has added or has moved", async () => {
    await using node = await new Node().begin();
    const { images } = node.runtime;
    images.add("had:1", { id: "sha256:old", fromRegistry: true });
    const undo = node.runtime.intercept(({ method }, phase) => {
      if (method === "pull" && phase === "after") images.add("had:1", { id: "sha256:new", fromRegistry: true });
    });
    await node.use("had:1", { imagePullPolicy: "Always" });
    undo();
    for (const image of ["added:1", "moved:1"]) await node.use(image);
    images.add("mine:1", images.get("added:1"));
    images.add("moved:1", { id: "sha256:built" });
    await node.fill();
    expect(node.has("had:1", "added:1", "mine:1", "moved:1")).toHaveLength(4);
  });

  test("pulls although the engine's images cannot be listed, and then does not call the image its own", async () => {
    await using node = await new Node().begin();
    node.runtime.failNext("listImages");
    await node.use("a:1");
    await node.fill();
    expect(node.has("a:1")).toEqual(["a:1"]);
  });

  test("forgets an image that went, so that the user's own copy is safe", async () => {
    await using node = await new Node().begin();
    await node.use("a:1");
    node.runtime.images.remove("a:1");
    await node.advance(MINUTE);
    node.runtime.images.add("a:1");
    await node.fill();
    expect(node.has("a:1")).toEqual(["a:1"]);
  });

  test("goes on past a failed removal, an absent engine and a store that cannot be written", async () => {
    await using node = await new Node().begin();
    for (const image of ["a:1", "b:1"]) await node.use(image);
    node.runtime.setAway(true);
    await node.fill();
    node.runtime.setAway(false);
    node.diskFull = true;
    node.runtime.failNext("removeImage");
    await node.advance(MINUTE);
    expect(node.has("a:1", "b:1")).toEqual(["a:1"]);
    expect(node.log).toContain("Cannot remove the image a:1: removeImage failed");
    await node.advance(MINUTE);
    expect(node.has("a:1")).toEqual([]);
  });
});

test("a latest that podwright pulled is pulled again, on an engine that cannot tell where an image came from", async () => {
  await using node = await new Node().begin(false);
  const { images } = node.runtime;
  node.runtime.intercept(async ({ method }, phase) => {
    if (method === "pull" && phase === "after") images.add("app:latest", { fromRegistry: false });
  });
  await node.use("app:latest");
  await node.sync(pod("second", { containers: [idle("main", { image: "app:latest" })] }));
  expect(node.log.filter((line) => line.includes("Pulling image"))).toHaveLength(2);
});

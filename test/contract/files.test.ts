import { afterAll, describe, expect, test } from "bun:test";
import { systemClock } from "../../core/lib/clock";
import { BUSYBOX } from "../support/engine";
import { FakeRuntime } from "../support/fake-runtime";
import { IDLE, never, newOwner, realRuntime, removeAll, startPod } from "./bench";

const ABSENT_IMAGE = `sha256:${"0".repeat(64)}`;

function fakeRuntime() {
  const fake = new FakeRuntime(systemClock);
  fake.images.add(BUSYBOX);
  return fake;
}

describe.each([
  ["the fake runtime", fakeRuntime],
  ["the real runtime", () => realRuntime(newOwner())],
])("%s", (_, create) => {
  const runtime = create();
  afterAll(() => removeAll(runtime));

  test("tells a missing file from a missing image", async () => {
    const { id } = await runtime.image(BUSYBOX);
    expect(await runtime.readImageFiles(id, ["/no/such/file"])).toEqual([undefined]);
    await expect(runtime.readImageFiles(ABSENT_IMAGE, ["/etc/group"])).rejects.toMatchObject({ kind: "not-found" });
    const copy = { image: ABSENT_IMAGE, folder: "/www", volume: "/nowhere", into: "" };
    await expect(runtime.copyFromImage(copy)).rejects.toMatchObject({ kind: "not-found" });
  });

  test("opens the files of a container that has not started, and refuses paths that it lacks", async () => {
    const config = (await startPod(runtime, "copying")).configOf("app", IDLE, { workingDir: "/work" });
    const id = await runtime.createContainer({ ...config, security: { ...config.security, user: "12:34" } });
    const files = await runtime.files(id);
    expect(await files.stat("/")).toEqual({ path: "/", kind: "folder" });
    expect(await files.stat("absent")).toEqual({ path: "/work/absent", kind: "absent" });
    expect(await files.owner()).toEqual({ uid: 12, gid: 34 });
    await expect(files.read("/absent", never)).rejects.toMatchObject({ kind: "not-found" });
    await expect(files.write("/absent", [Buffer.alloc(1024)], never)).rejects.toMatchObject({ kind: "failed" });
  });

  test("lists what a container mounts while it runs", async () => {
    const pod = await startPod(runtime, "mounting");
    expect(await runtime.readFile(pod.sandbox, "/no/such/file")).toBeUndefined();
    const mounts = [{ hostPath: import.meta.dir, containerPath: "/m", readOnly: true }];
    const id = await runtime.createContainer({ ...pod.configOf("app", IDLE), mounts });
    const inUse = async () => (await runtime.mountsInUse()).filter(({ identity }) => identity?.podUid === pod.uid);
    expect(await inUse()).toEqual([]);
    await runtime.start(id);
    expect(await inUse()).toMatchObject([{ hostPath: import.meta.dir, identity: { container: "app" } }]);
    await runtime.remove(id);
    await expect(runtime.readFile(id, "/etc/hosts")).rejects.toMatchObject({ kind: "not-found" });
  });
});

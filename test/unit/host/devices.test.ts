import { afterEach, beforeEach, expect, test } from "bun:test";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { readDevices } from "../../../core/host/devices";

let root: string;
beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), "pw-devices-"));
});
afterEach(() => rmSync(root, { recursive: true }));

function put(path: string, text = "") {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), text);
}

function addRenderNode(name: string, address: string, vendor: string, driver: string) {
  put(`sys/devices/${address}/vendor`, `${vendor}\n`);
  for (const path of [`sys/drivers/${driver}/bind`, `sys/class/drm/${name}/dev`, `dev/dri/${name}`]) put(path);
  symlinkSync(`../../drivers/${driver}`, join(root, `sys/devices/${address}/driver`));
  symlinkSync(`../../../devices/${address}`, join(root, `sys/class/drm/${name}/device`));
}

function spec(kind: string, paths: Record<string, string>) {
  const devices = Object.entries(paths).map(([name, path]) => ({ name, containerEdits: { deviceNodes: [{ path }] } }));
  return JSON.stringify({ cdiVersion: "0.6.0", kind, devices });
}

const read = (engine = {}) => readDevices({ local: true, cdiFolders: [join(root, "cdi")], ...engine }, root);
const granted = (engine = {}) =>
  Object.fromEntries(
    [...read(engine).resources].map(([resource, devices]) => [
      resource,
      devices.map(({ id, grants }) => [id, ...grants.map(({ name }) => name)].join(" ")),
    ]),
  );

test("GPUs are found by vendor, and NVIDIA's driver goes before its CDI spec", () => {
  addRenderNode("renderD128", "0000:03:00.0", "0x1002", "amdgpu");
  addRenderNode("renderD129", "0000:00:02.0", "0x8086", "i915");
  addRenderNode("renderD130", "0000:01:00.0", "0x10de", "nvidia");
  addRenderNode("card0", "0000:00:03.0", "0x8086", "i915");
  put("dev/kfd");
  put("proc/driver/nvidia/gpus/0000:01:00.0/information", "Model: \t\t Some\nGPU UUID: \t GPU-0a-1b\n");
  put("proc/driver/nvidia/gpus/0000:02:00.0/information", "GPU UUID: \t GPU-????????-????\n");
  put("cdi/nvidia.json", spec("nvidia.com/gpu", { all: "/dev/nvidia0" }));
  expect(granted()).toEqual({
    "amd.com/gpu": ["0000:03:00.0 /dev/dri/renderD128 /dev/kfd"],
    "gpu.intel.com/i915": ["0000:00:02.0 /dev/dri/renderD129"],
    "nvidia.com/gpu": ["0000:01:00.0 GPU-0a-1b", "0000:02:00.0 1"],
  });
});

test("a CDI device counts once under all its names, and a broken spec hides no other", () => {
  put("cdi/a.json", spec("example.com/key", { k0: "/dev/a", alias: "/dev/a", k1: "/dev/b", all: "/dev/c" }));
  put("cdi/b.yaml", spec("example.com/tun", { all: "/dev/net/tun" }));
  put("cdi/broken.yaml", "kind: [");
  put("cdi/empty.json");
  expect(granted()).toEqual({
    "example.com/key": ["k0 example.com/key=k0", "k1 example.com/key=k1"],
    "example.com/tun": ["all example.com/tun=all"],
  });
  expect(read().cdiNames).toContain("example.com/key=alias");
  expect(read().badSpecs).toEqual(["broken.yaml", "empty.json"].map((name) => join(root, "cdi", name)));
  expect(granted({ whyNoCdi: "too old" })).toEqual({});
  expect(granted({ local: false })).toEqual({});
});

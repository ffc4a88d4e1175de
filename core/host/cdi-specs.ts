import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { quietly } from "../lib/errors";
import { type Device, isCdiName } from "../model/devices";

/** Docker, containerd and podman all look here, unless they are told otherwise. */
export const DEFAULT_CDI_FOLDERS = ["/etc/cdi", "/var/run/cdi"];

interface CdiDevice {
  kind: string;
  name: string;
  /** Two names with the same edits are one device. */
  edits: string;
}

export interface CdiSpecs {
  names: Set<string>;
  /** These are the devices that can be counted, by kind. */
  kinds: Map<string, Device[]>;
  badSpecs: string[];
}

/** Reads the names of the devices in the specs. The engine reads the specs too, and applies them. */
export function readCdiSpecs(folders: string[]): CdiSpecs {
  const files = folders.flatMap((folder) =>
    (quietly(() => readdirSync(folder)) ?? [])
      .filter((name) => /\.(json|yaml)$/.test(name))
      .sort()
      .map((name) => join(folder, name)),
  );
  const specs = files.map((file) => quietly(() => devicesIn(readFileSync(file, "utf8"))));
  // As in the engine, a later folder's device replaces an earlier one of the same name.
  const byName = new Map(specs.flatMap((devices = []) => devices.map((one) => [fullNameOf(one), one] as const)));
  const byKind = Map.groupBy(byName.values(), ({ kind }) => kind);
  return {
    names: new Set(byName.keys()),
    kinds: new Map([...byKind].map(([kind, devices]) => [kind, countable(devices)])),
    badSpecs: files.filter((_, index) => !specs[index]),
  };
}

function fullNameOf({ kind, name }: CdiDevice): string {
  return `${kind}=${name}`;
}

function devicesIn(text: string): CdiDevice[] | undefined {
  const spec: { cdiVersion?: unknown; kind?: unknown; devices: { name?: unknown; containerEdits?: unknown }[] } = parse(
    text,
    { logLevel: "error" },
  );
  const devices = spec.devices.map(({ name = "", containerEdits }) => ({
    kind: String(spec.kind),
    name: String(name),
    edits: JSON.stringify(containerEdits),
  }));
  return spec.cdiVersion && devices.every((one) => one.edits && isCdiName(fullNameOf(one))) ? devices : undefined;
}

/** Vendors' tools list a device under its index and its UUID, and add one named `all`. Each device counts once. */
function countable(devices: CdiDevice[]): Device[] {
  const single = devices.length > 1 ? devices.filter(({ name }) => name !== "all") : devices;
  return single
    .filter((device) => single.find(({ edits }) => edits === device.edits) === device)
    .map((device) => ({ id: device.name, grants: [{ by: "cdi", name: fullNameOf(device) }] }));
}

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import programs from "../../core/engine/sandbox/programs.generated.json";
import { tar } from "../../core/engine/sandbox/tar";
import { digest } from "../../core/lib/digest";
import { archiveBusybox, TEST_IMAGE } from "./busybox";

/** It has podwright's own sandbox program, so that every contender's sandbox weighs the same. */
export const PAUSE_IMAGE = "localhost/pause:1";

/** A second name of the test image, for a pod to be updated to. */
export const OTHER_IMAGE = "localhost/busybox:2";

const architecture = process.arch === "arm64" ? "arm64" : "amd64";

/** Writes an image as `docker save` would, which every runtime can load, and returns the path. */
export function writeImage(path: string, tags: string[], layer: Buffer, config: object): string {
  const json = (value: object): Buffer => Buffer.from(JSON.stringify(value));
  const rootfs = { type: "layers", diff_ids: [`sha256:${digest(layer)}`] };
  const files = {
    "manifest.json": json([{ Config: "config.json", RepoTags: tags, Layers: ["layer.tar"] }]),
    "config.json": json({ architecture, os: "linux", config, rootfs }),
    "layer.tar": layer,
  };
  writeFileSync(path, tar(files));
  return path;
}

export function writePauseImage(folder: string): string {
  const pause = tar({ pause: Buffer.from(programs[architecture], "base64") });
  return writeImage(join(folder, "pause.tar"), [PAUSE_IMAGE], pause, { Entrypoint: ["/pause"] });
}

/** Writes the sandbox's image and the test image into a new folder, and returns the paths. */
export async function writeImages(folder: string): Promise<string[]> {
  mkdirSync(folder);
  const busybox = readFileSync(await archiveBusybox(folder));
  const config = { Env: ["PATH=/bin"], Cmd: ["/bin/sh"] };
  return [writePauseImage(folder), writeImage(join(folder, "busybox.tar"), [TEST_IMAGE, OTHER_IMAGE], busybox, config)];
}

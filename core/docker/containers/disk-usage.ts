import { join } from "node:path";
import type { ContainerInspectOptions } from "dockerode";
import { readFolderUsage } from "../../host/disk-usage";
import { MINUTE } from "../../lib/clock";
import type { ContainerDiskUsage, DiskUsage } from "../../model/disk-usage";
import type { EngineClient } from "../api/client";
import { factsOf } from "../api/info";
import type { Inspection } from "./inspection";

const SIZE_TIMEOUT_MS = 2 * MINUTE;

/**
 * Measures the files directly if they are visible, because the engine counts no inodes and takes a sparse file for a
 * full one.
 */
export async function readDiskUsage(engine: EngineClient, inspection: Inspection): Promise<ContainerDiskUsage> {
  const { local, dataRoot } = (await factsOf(engine)).info;
  const upper = (inspection.GraphDriver?.Data as { UpperDir?: string } | null)?.UpperDir;
  const rootfs = (local && upper && (await readFolderUsage(upper))) || (await askEngine(engine, inspection.Id));
  // The container's folder holds its log, the rotated logs and only a few small files.
  const logs = local ? await readFolderUsage(join(dataRoot, "containers", inspection.Id)) : undefined;
  return { rootfs, logs };
}

async function askEngine(engine: EngineClient, id: string): Promise<DiskUsage> {
  const call = { what: "measuring a container's files", timeoutMs: SIZE_TIMEOUT_MS };
  const { SizeRw = 0 } = (await engine.withDockerode(call, (docker, abortSignal) =>
    docker.getContainer(id).inspect({ size: true, abortSignal } as ContainerInspectOptions),
  )) as { SizeRw?: number };
  // The engine reports -1 when it could not count.
  return { usedBytes: Math.max(0, SizeRw) };
}

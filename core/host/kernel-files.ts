import { readFileSync } from "node:fs";
import { quietly } from "../lib/errors";

/** Reads a file of /proc or of a cgroup, and returns "" if it is gone or hidden. */
export function readKernelFile(path: string): string {
  return quietly(() => readFileSync(path, "utf8")) ?? "";
}

/** `mountinfo` writes spaces and the like in octal. */
export function unescapeMountPath(path: string): string {
  return path.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
}

/** Returns the mount points of this process's mount namespace. There are none on systems other than Linux. */
export function mountPoints(): string[] {
  const lines = readKernelFile("/proc/self/mountinfo").split("\n");
  return lines.flatMap((line) => line.split(" ")[4] ?? []).map(unescapeMountPath);
}

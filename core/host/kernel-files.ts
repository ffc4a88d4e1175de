import { readFileSync } from "node:fs";

/** Empty for a file of /proc or of a cgroup that is gone or hidden. */
export function readKernelFile(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

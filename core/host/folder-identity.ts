import { statSync } from "node:fs";

/**
 * A folder's identity is the same after a rename and by any path. A copy, or something mounted over it, has another.
 */
export function folderIdentity(path: string): string {
  const { dev, ino } = statSync(path, { bigint: true });
  return `${dev}:${ino}`;
}

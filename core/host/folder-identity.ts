import { statSync } from "node:fs";

/** The same through a rename and by any path, and another for a copy or for what is mounted over it. */
export function folderIdentity(path: string): string {
  const { dev, ino } = statSync(path, { bigint: true });
  return `${dev}:${ino}`;
}

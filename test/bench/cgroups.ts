import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isolatedCgroup } from "../../scripts/lab/isolation";

const CGROUPS = "/sys/fs/cgroup";

export function cgroupVersion(): 1 | 2 {
  return existsSync(join(CGROUPS, "cgroup.controllers")) ? 2 : 1;
}

/** Version 2 has one tree, and version 1 has one for each controller. */
export function cgroupTrees(): string[] {
  if (cgroupVersion() === 2) return [CGROUPS];
  const folders = readdirSync(CGROUPS, { withFileTypes: true }).filter((entry) => entry.isDirectory());
  return folders.map(({ name }) => join(CGROUPS, name));
}

/** Makes a cgroup with every controller, below the one that goes when the run ends. Returns its path in a tree. */
export function makeCgroup(name: string): string {
  const path = [isolatedCgroup() ?? "", name];
  for (let parent of cgroupTrees()) {
    for (const part of path) {
      const child = join(parent, part);
      mkdirSync(child, { recursive: true });
      if (cgroupVersion() === 2) {
        const controllers = readFileSync(join(child, "cgroup.controllers"), "utf8");
        writeFileSync(join(child, "cgroup.subtree_control"), controllers.replace(/\S+/g, "+$&"));
      } else if (existsSync(join(parent, "cpuset.cpus"))) {
        for (const file of ["cpuset.cpus", "cpuset.mems"]) {
          writeFileSync(join(child, file), readFileSync(join(parent, file)));
        }
      }
      parent = child;
    }
  }
  return `/${path.join("/")}`;
}

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/**
 * The tests' kernel may have no NFS, so this mount.nfs binds the export's path on this machine. It fails in the real
 * one's words, and is refused while the file `down` exists. `test/guest/nfs.guest.ts` has a real server.
 */
export function nfsStandIn(dir: string) {
  const [bin, exported, down, calls] = [join(dir, "bin"), join(dir, "export"), join(dir, "down"), join(dir, "calls")];
  for (const folder of [bin, exported]) mkdirSync(folder);
  writeFileSync(calls, "");
  const script = `#!/bin/sh
echo "$1 $3 $4" >> ${calls}
if [ -e ${down} ]; then echo "mount.nfs: Connection refused for $1 on $2" >&2; exit 32; fi
exec mount --bind "\${1#*:}" "$2"
`;
  writeFileSync(join(bin, "mount.nfs"), script, { mode: 0o755 });
  return {
    exported,
    down,
    env: { PATH: `${bin}:${process.env.PATH}` },
    calls: () => readFileSync(calls, "utf8").split("\n").slice(0, -1),
  };
}

import { cpSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { importDebianImage, SERVERS } from "../../scripts/lab/debian-image";
import { ROOT } from "../../scripts/tool";
import { TestProcess } from "./process";

export const GUIDE_FIXTURES = join(ROOT, "test/fixtures/guide");

/** What each image that the guide names adds to Debian's programs. */
const IMAGES = {
  "postgres:15": 'VOLUME /var/lib/postgresql/data\nSTOPSIGNAL SIGINT\nCMD ["start-postgres"]',
  "redis:7": 'CMD ["redis-server", "--protected-mode", "no"]',
  ...Object.fromEntries(
    [1, 2, 3].map((version) => [`example/shop:${version}`, `ENV VERSION=${version}\nCMD ["shop"]`]),
  ),
};

/** Gives an engine the guide's images. They stay, so it must be a private one. */
export async function importShopImages(host: string) {
  const files = {
    "/etc/passwd": "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\npostgres:x:999:999::/:/bin/sh\n",
    "/etc/group": "root:x:0:\nnogroup:x:65534:\npostgres:x:999:\n",
  };
  await importDebianImage(host, { ...SERVERS, files }, async (root) => {
    cpSync(join(GUIDE_FIXTURES, "bin"), join(root, "usr/local/bin"), { recursive: true });
    const programs = `/usr/lib/postgresql/${readdirSync(join(root, "usr/lib/postgresql"))[0]}/bin`;
    for (const name of ["psql", "pg_dump", "pg_restore", "pg_isready"])
      symlinkSync(join(programs, name), join(root, "usr/local/bin", name));
  });
  await Promise.all(
    Object.entries(IMAGES).map(async ([tag, lines]) => {
      const stdin = `FROM ${SERVERS.reference}\n${lines}\n`;
      const { code, stderr } = await new TestProcess(["docker", "--host", host, "build", "-t", tag, "-"], { stdin })
        .result;
      if (code !== 0) throw new Error(`${tag} was not built: ${stderr}`);
    }),
  );
}

import { cpSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { importDebianImage, SERVERS } from "../../../scripts/lab/debian-image";
import { ROOT } from "../../../scripts/tool";
import { docker, dockerHost } from "../engine";
import { type App, BASE_IMAGE, webImageOf } from "./manifests";

/** appImages gives the engine BASE_IMAGE, and builds the apps' web images from it. `cleanUp` removes them all. */
export async function appImages(cleanUp: AsyncDisposableStack) {
  const base = await importDebianImage(dockerHost, { ...SERVERS, reference: BASE_IMAGE }, async (root) => {
    cpSync(join(ROOT, "test/fixtures/three-apps"), join(root, "usr/local/bin"), { recursive: true });
    const programs = `/usr/lib/postgresql/${readdirSync(join(root, "usr/lib/postgresql"))[0]}/bin`;
    for (const name of ["psql", "pg_isready"]) symlinkSync(join(programs, name), join(root, "usr/local/bin", name));
  });
  cleanUp.use(base);
  const source = await docker.createContainer({ Image: BASE_IMAGE, Env: ["PGUSER=postgres"] });
  cleanUp.defer(() => source.remove());
  const ids = new Map<string, string>();
  cleanUp.defer(async () => {
    for (const id of ids.values()) await docker.getImage(id).remove({ force: true });
  });
  return {
    /** Moves the app's tag to a new image. As after `docker build`, the old image stays with no name. */
    async build(app: App, build: number) {
      const [repo, tag] = webImageOf(app).split(":");
      const { Id } = await source.commit({ repo, tag, changes: `ENV BUILD=${build} BUILT_FOR=${app.name}` });
      ids.set(`${app.name} ${build}`, Id);
    },
    idOf: (app: App, build: number) => ids.get(`${app.name} ${build}`),
  };
}

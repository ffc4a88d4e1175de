import { SECOND } from "../../core/lib/clock";
import { idle } from "../support/pods";
import { replicated } from "../support/workloads";
import { workloadWorld } from "./workload-world";

export const claim = (name: string) => ({ apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name } });
export const service = (name: string) => ({
  apiVersion: "v1",
  kind: "Service",
  metadata: { name },
  spec: { selector: { app: name }, ports: [{ port: 80 }] },
});
export const web = (version: string, spec = {}, container = {}) =>
  replicated("Deployment", "web", spec, { containers: [idle(version, container)] });

export function writer(name: string, claimName = "data", kind = "Deployment") {
  const containers = [idle("main", { volumeMounts: [{ name: "data", mountPath: "/data" }] })];
  return replicated(kind, name, {}, { containers, volumes: [{ name: "data", persistentVolumeClaim: { claimName } }] });
}

export const inNamespace = (namespace: string, objects: { metadata: object }[]) =>
  objects.map((object) => ({ ...object, metadata: { ...object.metadata, namespace } }));

/** Lists what a result does to objects, without their pods: `delete service/web`. */
export const actionsOf = ({ changes }) =>
  changes
    .filter(({ workload, action }) => !workload && action !== "unchanged")
    .map(({ action, kind, name }) => `${action} ${kind.toLowerCase()}/${name}`);

/** A world whose syncs come from projects. `deploy("shop", ...)` is `podwright sync /srv/shop/k8s`. */
export async function appWorld() {
  const world = await workloadWorld();
  const settled = async (result) => {
    await world.advance(10 * SECOND);
    return result;
  };
  return Object.assign(world, {
    async deploy(app: string, content, options = {}) {
      const folder = `/srv/${app}`;
      const folders = [{ path: `${folder}/k8s`, recursive: false }];
      const from = { origin: `${folder}/k8s/app.yaml`, project: { name: app, folder }, folders };
      return settled(await world.sync(content, { ...from, ...options }));
    },
    /** `podwright sync -`, typed in `/srv/FOLDER`. */
    async pipe(folder: string, content, options = {}, hasManifests = true) {
      const project = { name: folder || "default", folder: `/srv/${folder}`, piped: true, hasManifests };
      return settled(await world.sync(content, { origin: "stdin", project, ...options }));
    },
    async rollback(app: string, options = {}) {
      return settled(await world.agent.control.sync({ files: [], mode: "rollback", dryRun: false, app, ...options }));
    },
    async deleteApp(app: string, options = {}) {
      return settled(await world.agent.control.sync({ files: [], mode: "delete", dryRun: false, app, ...options }));
    },
  });
}

import { basename, dirname, join, resolve } from "node:path";
import { isWithin } from "../admission/one-writer";
import { checkoutAround, repositoryName } from "../apps/project";
import { type Node, nodeAt, textAt } from "../manifests/yaml/tree";
import { documentsIn, FLUX_SOURCE_GROUP, isOn, itemsOf, plainValue, textsOf } from "./documents";
import { folderNamedBy, resourcesIn } from "./flux-paths";
import { kustomizeWith } from "./kustomize";
import type { Neighbours, ObjectWanted } from "./neighbours";
import type { Output } from "./places";
import { dataOf, secretValuesIn } from "./sops";
import { type Place, RenderFailure, type Workspace } from "./workspace";

const NO_SUBSTITUTION = /^\s+kustomize\.toolkit\.fluxcd\.io\/substitute: ["']?disabled/m;

/** Naming is an object that names a chart or a path, with what is needed to follow it. */
export interface Naming {
  node: Node;
  namespace: string;
  place: Place;
  work: Workspace;
  neighbours: Neighbours;
}

/** A Skip is thrown for an object that cannot be rendered here by design. The rest of its file still counts. */
export class Skip extends Error {}

/** Returns the object that a `sourceRef` or its like names. */
export function referenceAt({ namespace }: Naming, reference: Node | undefined, group?: string): ObjectWanted {
  const text = (key: string): string | undefined => reference && textAt(reference, key);
  return {
    kind: `${text("kind") ?? "Secret"}${group ? `.${group}` : ""}`,
    name: text("name") ?? "",
    namespace: text("namespace") ?? namespace,
    optional: reference && isOn(reference, "optional"),
  };
}

/** Returns the data of a ConfigMap or a Secret, or nothing if it is optional and not there. */
export async function dataAt(naming: Naming, wanted: ObjectWanted): Promise<Map<string, string> | undefined> {
  const object = await naming.neighbours.need(wanted, naming.place.origin);
  for (const value of object ? secretValuesIn(object) : []) naming.work.secrets.add(value);
  return object && dataOf(object);
}

/** Returns the folder that an object names in a GitRepository. podwright clones nothing, so that must be this checkout. */
export async function folderInGit(naming: Naming, sourceRef: Node | undefined): Promise<string> {
  const { node, place, work, neighbours } = naming;
  const wanted = referenceAt(naming, sourceRef, FLUX_SOURCE_GROUP);
  const folder = folderNamedBy(node, place.origin, work.inputs);
  const source = wanted.kind.startsWith("GitRepository") ? await neighbours.find(wanted, place.origin) : undefined;
  const theirs = repositoryName(source && textAt(source, "spec", "url"));
  const ours = checkoutAround(dirname(place.origin))?.repository;
  // A fork or a mirror has another owner, and the same name.
  const isOurs = theirs && ours ? basename(theirs) === basename(ours) : undefined;
  const isThere = folder !== undefined && work.inputs.look(folder) === "folder";
  if (folder && isThere && isOurs !== false) return folder;
  if (folder && (isOurs || wanted.name === "flux-system"))
    throw new RenderFailure(`names ${folder}, which is not there. Correct the path`);
  const kind = wanted.kind.split(".")[0];
  throw new Skip(
    `its source, the ${kind} ${wanted.name}, is not this checkout. Fetch that yourself, and sync its folder`,
  );
}

/** buildFluxPath builds the path of a Flux Kustomization, with its namespace, patches and variables. */
export async function buildFluxPath(naming: Naming): Promise<Output> {
  const { node, place, work } = naming;
  const setting = (...keys: string[]): unknown => plainValue(nodeAt(node, "spec", ...keys));
  const folder = await folderInGit(naming, nodeAt(node, "spec", "sourceRef"));
  const resources = resourcesIn(folder, work.inputs);
  if (resources.some((one) => isWithin(place.origin, one))) throw new Skip("it names the folder that it is in");
  const fromRoot = (path: string): string => join("..", path);
  const labels = setting("commonMetadata", "labels");
  const kustomization = {
    resources: resources.map(fromRoot),
    components: itemsOf(nodeAt(node, "spec", "components")).map((one) => fromRoot(resolve(folder, textAt(one) ?? ""))),
    namespace: setting("targetNamespace"),
    namePrefix: setting("namePrefix"),
    nameSuffix: setting("nameSuffix"),
    patches: setting("patches"),
    images: setting("images"),
    labels: labels && [{ pairs: labels }],
  };
  return withVariables(await kustomizeWith(work, kustomization, place), await variablesOf(naming));
}

async function variablesOf(naming: Naming): Promise<Map<string, string>> {
  const postBuild = nodeAt(naming.node, "spec", "postBuild");
  const variables: [string, string][] = [];
  for (const reference of itemsOf(nodeAt(postBuild, "substituteFrom")))
    variables.push(...((await dataAt(naming, referenceAt(naming, reference))) ?? []));
  return new Map([...variables, ...textsOf(nodeAt(postBuild, "substitute"))]);
}

/** Fills in `${NAME}` and `${NAME:=DEFAULT}`. As in Flux, a name with no value gives nothing, and `$${NAME}` is left as `${NAME}`. */
function withVariables(output: Output, variables: Map<string, string>): Output {
  if (variables.size === 0) return output;
  let line = 1;
  const fill = (object: string): string =>
    object.replace(/\$\$|\$\{([^}\n]*)\}/g, (_, inner: string | undefined, at: number) => {
      if (inner === undefined) return "$";
      const [, name, fallback = ""] = /^(\w+)(?::?[=-]([^$]*))?$/.exec(inner) ?? [];
      // A line break would move all later lines, and Flux drops it too.
      if (name) return variables.get(name)?.replaceAll("\n", "") || fallback;
      const place = output.placeOf(line + object.slice(0, at).split("\n").length - 1);
      const wayOut = `Only \${NAME} and \${NAME:=DEFAULT} are filled in. To keep it as text, double the $`;
      throw new RenderFailure(`has a variable that cannot be filled in. ${wayOut}`, place);
    });
  const objects = Buffer.from(output.bytes)
    .toString()
    .split(/(?<=^---\n)/m)
    .map((object) => {
      const filled = NO_SUBSTITUTION.test(object) ? object : fill(object);
      line += object.split("\n").length - 1;
      return filled;
    });
  const bytes = Buffer.from(objects.join(""));
  return { ...output, bytes, documents: documentsIn(bytes) ?? [] };
}

import { join } from "node:path";
import { type Node, nodeAt, textAt } from "../manifests/yaml/tree";
import type { HookEvent } from "../model/app";
import type { RemoteChart } from "./chart-repository";
import { FLUX_SOURCE_GROUP, HELM_CHART_CONFIG, isOn, itemsOf, nameOf, plainValue } from "./documents";
import { dataAt, folderInGit, type Naming, referenceAt, Skip } from "./flux";
import { folderNamedBy, pathInCheckout } from "./flux-paths";
import type { ChartRequest, ChartSource } from "./helm";
import { readInput } from "./sops";
import { RenderFailure } from "./workspace";

const EVENTS: HookEvent[] = ["install", "upgrade"];

/** Reads k3s's HelmChart, together with the HelmChartConfig of its name. */
export async function readHelmChart(naming: Naming): Promise<ChartRequest> {
  const { node, namespace, place, neighbours } = naming;
  const name = nameOf(node);
  const config = await neighbours.find({ kind: HELM_CHART_CONFIG, name, namespace }, place.origin);
  const values: string[] = [];
  for (const spec of [node, config].flatMap((one) => nodeAt(one, "spec") ?? [])) {
    values.push(textAt(spec, "valuesContent") ?? "", inlineValues(spec));
    for (const reference of itemsOf(nodeAt(spec, "valuesSecrets"))) {
      const wanted = { ...referenceAt(naming, reference), optional: isOn(reference, "ignoreUpdates") };
      const data = await dataAt(naming, wanted);
      values.push(...itemsOf(nodeAt(reference, "keys")).map((key) => data?.get(textAt(key) ?? "") ?? ""));
    }
  }
  const set = Object.entries(plainValue(nodeAt(node, "spec", "set")) ?? {}).map(
    ([path, value]): NonNullable<ChartRequest["set"]>[number] => [
      path,
      /^(true|false|null)$/.test(value) ? JSON.parse(value) : value,
    ],
  );
  const target = textAt(node, "spec", "targetNamespace") ?? namespace;
  return { release: name, namespace: target, chart: await sourceOfHelmChart(naming), values, set, place };
}

async function sourceOfHelmChart(naming: Naming): Promise<ChartSource> {
  const { node, place, work } = naming;
  const text = (key: string): string | undefined => textAt(node, "spec", key);
  const [content, name] = [text("chartContent"), text("chart")];
  if (content) return { archive: Buffer.from(content, "base64") };
  if (!name) throw new RenderFailure("spec.chart is required");
  if (name.includes("%{KUBERNETES_API}%")) throw new Skip("its chart is served by k3s itself");
  const folder = folderNamedBy(node, place.origin, work.inputs);
  if (folder) return { folder };
  return {
    name,
    repository: text("repo"),
    version: text("version"),
    authority: text("repoCA"),
    plainHttp: isOn(node, "spec", "plainHTTP"),
    skipsTlsCheck: isOn(node, "spec", "insecureSkipTLSVerify"),
    ...(await loginAt(naming, nodeAt(node, "spec", "authSecret") ?? nodeAt(node, "spec", "dockerRegistrySecret"))),
  };
}

/** Reads Flux's HelmRelease. */
export async function readHelmRelease(naming: Naming): Promise<ChartRequest> {
  const { node, namespace, place } = naming;
  const spec = nodeAt(node, "spec") ?? node;
  if (itemsOf(nodeAt(spec, "postRenderers")).length > 0)
    throw new Skip("postRenderers are not supported. Pipe `helm template` through kustomize to `podwright sync -`");
  const chart = await sourceOfHelmRelease(naming, spec);
  const values: ChartRequest["values"] = await valuesFiles(naming, spec, chart);
  const set: ChartRequest["set"] = [];
  for (const reference of itemsOf(nodeAt(spec, "valuesFrom"))) {
    const wanted = referenceAt(naming, reference);
    const [key = "values.yaml", path] = [textAt(reference, "valuesKey"), textAt(reference, "targetPath")];
    const data = await dataAt(naming, wanted);
    const value = data?.get(key);
    if (data && value === undefined) throw new RenderFailure(`the ${wanted.kind} ${wanted.name} has no key ${key}`);
    if (value !== undefined && path) set.push([path, /^(true|false)$/.test(value) ? value === "true" : value]);
    else if (value !== undefined) values.push(value);
  }
  const target = textAt(spec, "targetNamespace");
  return {
    release: textAt(spec, "releaseName") ?? (target ? `${target}-${nameOf(node)}` : nameOf(node)),
    namespace: target ?? namespace,
    chart,
    values: [...values, inlineValues(spec)],
    set,
    withoutHooks: EVENTS.filter((event) => isOn(spec, event, "disableHooks")),
    place,
  };
}

async function sourceOfHelmRelease(naming: Naming, spec: Node): Promise<ChartSource> {
  const template = nodeAt(spec, "chart", "spec");
  const reference = nodeAt(spec, "chartRef") ?? nodeAt(template, "sourceRef");
  if (!reference) throw new RenderFailure("spec.chart.spec.sourceRef or spec.chartRef is required");
  const kind = textAt(reference, "kind");
  if (kind !== "HelmRepository" && kind !== "OCIRepository") return { folder: await folderInGit(naming, reference) };

  const wanted = referenceAt(naming, reference, FLUX_SOURCE_GROUP);
  const source = nodeAt(await naming.neighbours.need(wanted, naming.place.origin), "spec") ?? reference;
  const ofSource = { ...naming, namespace: wanted.namespace };
  const certificates = nodeAt(source, "certSecretRef");
  const access = {
    plainHttp: isOn(source, "insecure"),
    authority: certificates && (await dataAt(ofSource, referenceAt(ofSource, certificates)))?.get("ca.crt"),
    ...(await loginAt(ofSource, nodeAt(source, "secretRef"))),
  };
  const url = textAt(source, "url") ?? "";
  if (kind === "HelmRepository") {
    const [name = "", version] = ["chart", "version"].map((key) => template && textAt(template, key));
    return { ...access, name, repository: url, version };
  }
  const [digest, range, tag] = ["digest", "semver", "tag"].map((key) => textAt(source, "ref", key));
  return digest ? { ...access, name: `${url}@${digest}` } : { ...access, name: url, version: range ?? tag };
}

/** In a GitRepository, these paths begin at the top of the repository. */
async function valuesFiles({ work, place }: Naming, spec: Node, chart: ChartSource): Promise<Uint8Array[]> {
  const paths = itemsOf(nodeAt(spec, "chart", "spec", "valuesFiles")).map((one) => textAt(one) ?? "");
  if (!("folder" in chart)) {
    if (paths.every((path) => path === "values.yaml")) return [];
    throw new Skip("valuesFiles are not supported for a chart from a repository. Put their content in spec.values");
  }
  const files: Uint8Array[] = [];
  for (const path of paths)
    files.push(
      (await readInput(work, pathInCheckout(path, place.origin, work.inputs) ?? join(chart.folder, path))).bytes,
    );
  return files;
}

/** The Secret may have been made by hand in the cluster. Without it, Helm uses any login that the user has given it. */
async function loginAt(naming: Naming, reference: Node | undefined): Promise<Partial<RemoteChart>> {
  const data = reference && (await dataAt(naming, { ...referenceAt(naming, reference), optional: true }));
  const [username, password] = [data?.get("username"), data?.get("password")];
  return {
    registryConfig: data?.get(".dockerconfigjson"),
    ...(username && password && { login: { username, password } }),
  };
}

function inlineValues(spec: Node): string {
  return JSON.stringify(plainValue(nodeAt(spec, "values")) ?? {});
}
